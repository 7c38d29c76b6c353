"""Threads that another service left broken, or that a failed reply did."""

import json

import pytest

from tests.codex.kit import in_place_of_the_gateway, on_every, on_main, said
from tests.fakes import Cut, Reply
from tests.harness.codex import shell


def text(words):
    content = [{"type": "output_text", "text": words}]
    return {"type": "message", "role": "assistant", "content": content}


def call(call_id, arguments, name="exec_command"):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


FOREIGN = {"type": "reasoning", "summary": [], "encrypted_content": "gAAAAA" + "x" * 80}
BROKEN_REPLIES = [
    [FOREIGN, text(""), call("same", '{"cmd": "echo first"}'), call("same", '{"cmd": "echo 2nd"}')],
    [
        call("same", '{"cmd": "cut of'),
        call("odd id|" * 20, "[]", "no.such tool"),
        call("e", "", ""),
    ],
    [{"type": "function_call_output", "call_id": "nobody", "output": "orphan"}, text(" "), FOREIGN],
]


def as_stream(items):
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    events.append({"type": "response.completed", "response": {"id": "r"}})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


@on_every
def test_a_broken_thread_resumes(name, start):
    fake, agent = start(name)
    replies = iter(BROKEN_REPLIES)
    with in_place_of_the_gateway(lambda *_: (200, as_stream(next(replies)))) as elsewhere:
        agent.exec(*elsewhere, "Begin.")
    fake.script(Reply("", "Carry on.", [shell("touch mended")]), "Done.")

    assert agent.exec("resume", "--last", "Go on.").answer == "Done."

    resumed = fake.requests[0]
    assert len(resumed.calls) == len(resumed.results) == 5
    assert "first" in resumed.results[0]
    assert "2nd" in resumed.results[1]
    assert resumed.calls[2].arguments == {"malformed_arguments": '{"cmd": "cut of'}
    assert b"gAAAAA" not in resumed.raw
    assert (agent.workspace / "mended").exists()
    assert not fake.refusals


@pytest.mark.slow
@on_main
def test_a_retry_may_end_on_the_assistant_or_on_lone_reasoning(name, start):
    fake, agent = start(name, config='model_reasoning_effort = "high"')
    after_text = Reply("I will run it.", "Plan.", [shell("touch too-early")] * 2)
    after_reasoning = Reply("Never finished, this.", "Plan again.")

    def cut_near_its_end(reply):
        return Reply(
            reply.text, reply.reasoning, reply.calls, fault=Cut(-1 if name == "gemini" else -3)
        )

    fake.script(cut_near_its_end(after_text), cut_near_its_end(after_reasoning), "Done.")

    assert agent.exec("Go.").answer == "Done."

    _, second, third = fake.requests
    assert not (agent.workspace / "too-early").exists()
    assert second.texts[-2:] == ["I will run it.", "Continue."]
    assert said(third) == said(second)
    assert not fake.refusals
