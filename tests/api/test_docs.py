import re
import runpy
import subprocess
import sys

import pytest

from respgate.core.errors import ErrorKind, GatewayError
from respgate.responses.errors import as_http
from tests.api.samples import guide_example, point_sdks_at
from tests.harness.docs import PAGES
from tests.harness.machine import clean_environment

PAGE = PAGES["docs/reference/failures.md"]


def test_the_example_runs(upstream, serve, monkeypatch, capsys, tmp_path):
    anthropic = upstream("messages")
    anthropic.fake.script("Cold and dark.", '{"city": "Oslo", "coat": true}')
    point_sdks_at(serve(anthropic), monkeypatch)
    (tmp_path / "example.py").write_text(guide_example("The openai SDK"))
    runpy.run_path(tmp_path / "example.py")["client"].close()
    assert capsys.readouterr().out == "Cold and dark.\n city='Oslo' coat=True\n"
    assert "Cold and dark." in anthropic.fake.requests[1].texts


@pytest.mark.slow
def test_the_agents_example_runs(upstream, serve):
    anthropic = upstream("messages")
    anthropic.fake.script("Cold.")
    gateway = serve(anthropic)
    env = clean_environment(OPENAI_BASE_URL=gateway.url, OPENAI_API_KEY=gateway.token)
    command = [sys.executable, "-c", guide_example("The OpenAI Agents SDK")]
    assert subprocess.check_output(command, env=env, text=True, timeout=120) == "Cold.\n"


def test_every_error_code_is_listed_under_its_status():
    for kind in ErrorKind:
        status, _, body = as_http(GatewayError(kind, ""), codex=False)
        assert re.search(rf"\| {status} \| `{body['error']['code']}`", PAGE), kind
