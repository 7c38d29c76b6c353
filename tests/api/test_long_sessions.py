"""A program's thread that outgrows a window, or outlasts an outage."""

from itertools import count

import pytest

from tests.codex.kit import said
from tests.fakes import Call, Reply, Status

TASK = {"role": "user", "content": "Survey every city."}
TOOLS = [{"type": "function", "name": "look", "parameters": {"type": "object"}}]


def steps(number, words):
    for n in range(number):
        yield {"type": "function_call", "call_id": f"c{n}", "name": "look", "arguments": "{}"}
        yield {"type": "function_call_output", "call_id": f"c{n}", "output": "word " * words}


def test_a_summary_is_shortened_until_a_much_smaller_window_holds_it(upstream, serve):
    chat = upstream("chat", window=20_000)

    reply = serve(chat).post([TASK, *steps(60, 8_000)], path="/responses/compact")

    assert reply.status_code == 200
    assert TASK["content"] in said(chat.fake.requests[-1])


def test_a_thread_of_text_that_overflows_can_still_be_compacted(upstream, serve):
    chat = upstream("chat", window=8_000)
    thread = [TASK, {"role": "assistant", "content": "word " * 3_000}] * 4

    assert serve(chat).post(thread, path="/responses/compact").status_code == 200


def test_a_program_s_summary_reads_claude_s_cache(upstream, serve):
    claude = upstream("messages")
    gateway, thread = serve(claude), [TASK, *steps(4, 4_000)]
    gateway.post(thread, tools=TOOLS)

    gateway.post(thread, tools=TOOLS, path="/responses/compact")
    gateway.post(thread, path="/responses/compact")

    turn, with_tools, without_tools = (seen.usage for seen in claude.fake.requests)
    assert with_tools.cache_read > 0.7 * turn.input
    assert without_tools.cache_write == 0


def test_truncation_keeps_the_task_and_seldom_moves_its_cut(upstream, serve):
    chat, numbers = upstream("chat", window=20_000), count()
    chat.fake.respond = lambda seen: Reply(calls=[Call("look", {"city": next(numbers)})])
    gateway, thread = serve(chat), [TASK]
    for _ in range(50):
        *_, call = gateway.post(thread, tools=TOOLS, truncation="auto").json()["output"]
        result = {"type": "function_call_output", "call_id": call["call_id"]}
        thread += call, result | {"output": "word " * 800}

    answered = [seen for seen in chat.fake.requests if seen.usage]
    assert all(TASK["content"] in said(seen) for seen in answered)
    assert len(answered[-1].calls) < 25
    assert len({str(seen.calls[0]) for seen in answered[1:]}) <= 8


@pytest.mark.parametrize("is_back", [True, False])
def test_what_a_thread_s_fallback_cannot_take_goes_to_the_first_model(upstream, serve, is_back):
    first, small = upstream("messages"), upstream("deepseek", window=5_000)
    gateway = serve(first, small, toml=f"aliases.best = {[first.model, small.model]}")
    first.fake.script(*[Status(529, retry_after=0)] * (2 if is_back else 9))
    begun = gateway.post(model="best").json()
    assert begun["model"] == small.model

    then = gateway.post("word " * 6_000, model="best", previous_response_id=begun["id"]).json()

    if is_back:
        assert then["model"] == first.model
    else:
        assert then["error"]["code"] == "context_length_exceeded"
