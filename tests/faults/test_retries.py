"""Retries before any output, and corrections that a refusal calls for."""

import asyncio
import json
import time
from dataclasses import replace

import openai
import pytest

from respgate.gateway.service import Host
from tests.fakes import Cut, Garbage, Quota, Reply, Status, StreamError
from tests.faults.pace import heartbeats_by_hand, in_place_of_retry_waits
from tests.faults.parts import TOOLS, WORK, limits
from tests.faults.servers import Canned, http
from tests.harness.gateway import AS_CODEX
from tests.harness.stream import Stream

PNG = "data:image/png;base64,iVBORw0KGgo="


def test_a_fault_before_any_output_is_retried_unseen(each, serve, turn_logs):
    each.fake.script(Status(503, retry_after=0), StreamError(0), "Whole.")
    stream = serve(each).stream()
    assert (stream.status, stream.text) == ("completed", "Whole.")
    first, *again = each.fake.requests
    assert [seen.raw for seen in again] == [first.raw] * 2
    (log,) = turn_logs()
    assert (log["attempts"], log["outcome"]) == (3, "completed")


def test_output_that_was_sent_is_never_sent_again(each, serve):
    after = 3 if each.name in ("chat", "gemini", "converse", "ollama") else 5  # Inside the text.
    each.fake.script(Reply("One two three.", calls=WORK.calls, fault=Cut(after)), "Again.")
    stream = serve(each).stream(tools=TOOLS)
    assert stream.status == "failed"
    assert stream.text
    assert "One two three.".startswith(stream.text)
    assert len(each.fake.requests) == 1


def test_a_reply_that_is_not_streamed_is_retried_whole(upstream, serve, turn_logs):
    chat = upstream()
    chat.fake.script(replace(WORK, fault=Garbage(6)), "Whole.")
    response = serve(chat).openai.responses.create(model=chat.model, input="Hi.", tools=TOOLS)
    assert [item.type for item in response.output] == ["message"]
    assert response.output_text == "Whole."
    (log,) = turn_logs()  # Both attempts were paid for.
    assert log["estimated"]
    assert log["output_tokens"] > response.usage.output_tokens


def test_a_refusal_inside_a_200_is_not_billed(upstream, serve, turn_logs):
    chat = upstream()
    chat.fake.script(StreamError(0), Reply("Whole.", usage={"input": 70, "output": 5}))
    serve(chat).stream()
    (log,) = turn_logs()
    assert (log["input_tokens"], log["output_tokens"], log["estimated"]) == (70, 5, False)


@pytest.mark.parametrize("fault", [Status(400), Status(401), Status(404), Quota()], ids=repr)
def test_a_permanent_error_is_tried_once_by_the_gateway_and_the_sdk(upstream, serve, fault):
    chat = upstream()
    chat.fake.respond = lambda seen: fault
    client = serve(chat).openai.with_options(max_retries=2)
    with pytest.raises(openai.APIStatusError):
        client.responses.create(model=chat.model, input="Hi.")
    assert len(chat.fake.requests) == 1


def test_retries_run_out(upstream, serve):
    chat = upstream()
    chat.fake.respond = lambda seen: Status(500, "Broken.", retry_after=0)
    assert serve(chat).post().status_code == 502
    assert len(chat.fake.requests) == 4


def test_the_providers_wait_is_honoured(upstream, serve):
    chat, times = upstream(), []
    replies = iter([Status(429, retry_after=1), "Done."])
    chat.fake.respond = lambda seen: times.append(time.monotonic()) or next(replies)
    assert serve(chat).stream().text == "Done."
    assert times[1] - times[0] >= 0.99


@pytest.mark.parametrize("name", ["chat", "messages", "gemini"])
def test_a_wait_beyond_the_budget_is_left_to_the_client(upstream, serve, name):
    provider = upstream(name)
    provider.fake.respond = lambda seen: Status(429, "Slow down.", retry_after=90)
    gateway = serve(provider)
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        gateway.openai.responses.create(model=provider.model, input="Hi.", stream=True)
    assert raised.value.response.headers["retry-after"] == "90"
    error = gateway.stream(headers=AS_CODEX).error
    assert (error["code"], error["headers"]) == ("rate_limit_exceeded", {"retry-after": "90"})
    assert len(provider.fake.requests) == 2


@pytest.mark.parametrize("code", [429, 503])
def test_codex_never_gets_a_status_whose_message_it_hides(upstream, serve, code):
    chat = upstream()
    chat.fake.script(Status(code, "Not now."))
    reply = serve(chat, toml=limits(retries=0)).post(path="/responses/compact", headers=AS_CODEX)
    assert reply.status_code == 503
    assert reply.json()["error"]["code"] != "server_is_overloaded"


def test_a_heartbeat_during_a_retry_sends_nothing_of_the_failed_attempt(serve, monkeypatch):
    # The whole reply is decoded at once, so its call is still unsent when it is found cut.
    chunk = '{"choices":[{"delta":{"tool_calls":[{"function":%s}]},"finish_reason":"stop"}]}'
    arguments = iter(['{"cmd": "rm -r bui', '{"cmd": "ls"}'])

    def reply(_):
        function = json.dumps({"name": "shell", "arguments": next(arguments)})
        return http(200, f"data: {chunk % function}\n".encode(), connection="close")

    async def wait(_):
        for _ in range(2):
            beat()
            await asyncio.sleep(0.01)

    beat = heartbeats_by_hand(monkeypatch)
    in_place_of_retry_waits(monkeypatch, wait)
    with Canned(reply) as server:
        stream = serve(server).stream(tools=TOOLS)
    assert len(stream.of("output_item.added")) == 1
    assert stream.status == "completed"
    assert len(stream.of("in_progress")) > 1


def test_a_refused_parameter_is_dropped_and_remembered(upstream, serve):
    chat = upstream()
    refusal = Status(400, "Unsupported parameter: 'temperature'.")
    chat.fake.respond = lambda seen: refusal if "temperature" in seen.body else "Done."
    gateway = serve(chat)
    assert [gateway.stream(temperature=0.2).text for _ in range(2)] == ["Done."] * 2
    assert ["temperature" in seen.body for seen in chat.fake.requests] == [True, False, False]


def test_a_refused_image_does_not_end_the_thread(upstream, serve, turn_logs):
    chat = upstream()
    refusal = Status(404, "No endpoints found that support image input")
    chat.fake.respond = lambda seen: refusal if seen.images else "Done."
    content = [{"type": "input_image", "image_url": PNG}]
    assert serve(chat).stream([{"role": "user", "content": content}]).text == "Done."
    assert [seen.images for seen in chat.fake.requests] == [1, 0]
    assert any("image" in notice for notice in turn_logs()[0]["notices"])


def test_a_correction_that_does_not_help_is_tried_once_and_forgotten(upstream, serve):
    chat = upstream()
    chat.fake.respond = lambda seen: Status(400, "Unsupported: temperature.")
    gateway = serve(chat)
    assert [gateway.post(temperature=0.2).status_code for _ in range(2)] == [400, 400]
    assert len(chat.fake.requests) == 4
    assert "temperature" in chat.fake.requests[2].body


def test_refused_reasoning_is_left_out_from_then_on(upstream, serve):
    claude = upstream("messages")
    claude.fake.script(Reply("One.", "Think."), Reply("Two.", "Think."), "Three.")
    gateway, thread = serve(claude), []
    for _ in range(3):
        thread.append({"role": "user", "content": "Go on."})
        thread += gateway.stream(thread, store=False, reasoning={"effort": "high"}).items
        if len(claude.fake.requests) == 1:
            claude.fake.reject_state = True
    assert [bool(seen.refusal) for seen in claude.fake.requests] == [False, True, False, False]


def test_a_bug_after_the_headers_is_a_failed_response(upstream, serve, monkeypatch, caplog):
    def explode(*_):
        raise KeyError("a private prompt")

    monkeypatch.setattr("respgate.responses.emitter.Emitter.settle", explode)
    stream = Stream(serve(upstream()).post(stream=True).text)
    assert stream.error["code"] == "server_error"
    (logged,) = [vars(record) for record in caplog.records if record.msg == "internal error"]
    assert logged["request_id"] in stream.error["message"]
    assert "private" not in str(logged) + stream.error["message"]


def test_a_bug_in_recording_does_not_lose_the_answer(upstream, serve):
    gateway = serve(upstream(), host=Host(on_turn=lambda record: 1 / 0))
    assert gateway.stream().status == "completed"
