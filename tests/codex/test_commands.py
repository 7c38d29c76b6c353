"""`--output-schema`, `resume`, `fork` and `review`."""

import json
import subprocess

import pytest

from tests.codex.kit import MAIN, NEIGHBOURS, on_main, said
from tests.fakes import Call, Reply
from tests.harness.codex import shell

SCHEMA = {
    "type": "object",
    "properties": {"files": {"type": "integer"}},
    "required": ["files"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("name", [*MAIN, pytest.param("converse", marks=pytest.mark.slow)])
def test_output_schema(name, start, tmp_path):
    fake, agent = start(name)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    by_tool = Reply(calls=[Call("respgate_final_answer", {"files": 1})])
    fake.script(Reply(calls=[shell("touch one")]), '{"files": 1}' if name in MAIN else by_tool)

    agent.exec("--output-schema", tmp_path / "schema.json", "-o", "answer.json", "Count.")

    last = fake.requests[-1]
    assert json.loads((agent.workspace / "answer.json").read_text()) == {"files": 1}
    assert (last.schema or last.tools["respgate_final_answer"]["schema"]) == SCHEMA
    assert "exec_command" in last.tools
    assert not fake.refusals


@pytest.mark.slow
@pytest.mark.parametrize(("name", "next_name"), NEIGHBOURS)
def test_fork_and_resume_with_another_effort_and_model(name, next_name, upstream, serve, codex):
    provider, other = upstream(name), upstream(next_name)
    gateway = serve(provider, other, toml=f'[aliases]\nother = "{other.model}"')
    agent = codex(gateway, provider.model, config='model_reasoning_effort = "high"')
    provider.fake.script(Reply("", "Begin.", [shell("echo 1 >> log")]), "One.", "Forked.")
    other.fake.script(Reply("", "Go on.", [shell("echo 2 >> log")]), "Two.")

    thread = agent.exec("Start.").events[0]["thread_id"]
    forked = agent.exec("-c", "model_reasoning_effort=low", "fork", thread, "Branch off.")
    resumed = agent.exec("-m", "other", "resume", thread, "Carry on.")

    assert (forked.answer, resumed.answer) == ("Forked.", "Two.")
    assert (agent.workspace / "log").read_text() == "1\n2\n"
    _, original, fork = provider.fake.requests
    assert fork.states[: len(original.states)] == original.states != []
    assert b'"low"' not in original.raw.lower()
    assert b'"low"' in fork.raw.lower()
    moved = other.fake.requests[0]
    assert moved.calls == original.calls
    assert "One." in moved.texts
    assert "Branch off." not in said(moved)
    assert not set(original.states) & set(moved.states)
    assert not provider.fake.refusals + other.fake.refusals


@pytest.mark.slow
@on_main
def test_review_uses_the_chosen_model(name, start):
    fake, agent = start(name)
    subprocess.run(["git", "init", "-q"], cwd=agent.workspace, check=True)
    (agent.workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    verdict = {
        "findings": [],
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "It subtracts.",
        "overall_confidence_score": 0.9,
    }
    fake.script(Reply("", "Read it.", [shell("cat calc.py")]), json.dumps(verdict))

    assert agent.exec("review", "--uncommitted").answer.strip() == "It subtracts."

    assert "return a - b" in fake.requests[1].results[0]
    assert {seen.model for seen in fake.requests} == {fake.model}
    assert not fake.refusals


def test_an_answer_past_a_limit_that_claude_cannot_enforce_is_bought_once(start, tmp_path):
    fake, agent = start("messages")
    title = {"title": {"type": "string", "maxLength": 5}}
    schema = {"type": "object", "properties": title, "required": ["title"]}
    (tmp_path / "schema").write_text(json.dumps(schema | {"additionalProperties": False}))
    fake.respond = lambda seen: Reply('{"title": "A little too long"}', gap=0.01)

    run = agent.exec("--output-schema", str(tmp_path / "schema"), "Name it.")

    assert (json.loads(run.answer), len(fake.requests)) == ({"title": "A little too long"}, 1)
