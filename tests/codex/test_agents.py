"""Sub-agents, each on another provider than its parent."""

import json

import pytest

from tests.codex.kit import NEIGHBOURS, said
from tests.fakes import Call, Reply
from tests.harness.codex import shell

TASK = "Write the word naïve to child.txt."
PAIRS = pytest.mark.parametrize(("parent_name", "child_name"), NEIGHBOURS)


@pytest.fixture
def family(parent_name, child_name, upstream, serve, codex):
    parent, child = upstream(parent_name), upstream(child_name)
    gateway = serve(parent, child, toml=f'[aliases]\nchild = "{child.model}"')
    child.fake.script(Reply("", "Easy.", [shell("echo naïve > child.txt")]), "I wrote it.")
    return codex(gateway, parent.model), parent.fake, child.fake


def check(agent, parent, child):
    assert TASK in said(child.requests[0])
    assert (agent.workspace / "child.txt").read_text() == "naïve\n"
    assert "I wrote it." in said(parent.requests[-1]) + parent.requests[-1].results[-1]
    assert not parent.refusals + child.refusals


@pytest.mark.slow
@PAIRS
def test_version_1(family):
    agent, parent, _ = family

    # Codex also tells the parent of the child's end, at a moment of its own. If that is during
    # the last reply, it asks the model once more.
    def respond(seen):
        if "I wrote it." in seen.results[-1]:
            return "Done."
        targets = [json.loads(seen.results[0])["agent_id"]]
        return Reply(calls=[Call("multi_agent_v1__wait_agent", {"targets": targets})])

    spawn = Call("multi_agent_v1__spawn_agent", {"message": TASK, "model": "child"})
    parent.script(Reply("", "Delegate.", [spawn]))
    parent.respond = respond

    assert agent.exec("Use a sub-agent.").answer == "Done."
    check(*family)


@PAIRS
def test_version_2(family):
    agent, parent, _ = family
    task = {"task_name": "writer", "message": TASK, "model": "child", "fork_turns": "none"}
    wait = Reply(calls=[Call("collaboration__wait_agent", {"timeout_ms": 60_000})])
    parent.script(Reply("", "Delegate.", [Call("collaboration__spawn_agent", task)]))
    parent.respond = lambda seen: "Done." if "I wrote it." in said(seen) else wait

    assert agent.exec("--enable", "multi_agent_v2", "Use a sub-agent.").answer == "Done."
    check(*family)
    assert b'"encrypted"' not in parent.requests[0].raw
