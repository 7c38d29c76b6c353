"""The main job: real Codex fixes a failing test through each adapter and dialect."""

import pytest

from tests.harness.codex import CodingTask
from tests.harness.upstreams import DIALECTS, FORMATS


@pytest.mark.parametrize("name", [*FORMATS, *DIALECTS[1:]])
def test_codex_fixes_a_failing_test(name, upstream, serve, codex):
    provider = upstream(name)
    agent = codex(serve(provider), provider.model, config='model_reasoning_effort = "high"')
    task = CodingTask(agent.workspace, provider.fake)

    task.check(agent.exec(task.prompt))
