"""Keys stay out of errors, and prompts out of logs."""

import asyncio
import io
import json
import logging

import httpx2
import pytest

from respgate.cli.log import log_to
from respgate.responses.emitter import Emitter
from tests.fakes import Cut, Garbage, Reply, Stall, Status
from tests.faults.parts import TOOLS, WORK, limits, send_raw, wait_until
from tests.faults.process import Process
from tests.faults.servers import Canned, http
from tests.harness.gateway import AS_CODEX

PRIVATE = "PRIVATE-words"


@pytest.mark.parametrize("name", ["chat", "messages", "gemini", "converse", "responses"])
def test_a_providers_message_is_kept_but_for_its_key(upstream, serve, name):
    provider = upstream(name, key="plain0123456789key")
    provider.fake.script(Status(400, "Used plain0123456789key, or sk-ant-abc***wxyz12, in vain."))
    message = serve(provider).post().json()["error"]["message"]
    assert "Used [key], or [key], in vain." in message


def test_a_session_token_and_a_secret_header_are_scrubbed(serve):
    def quote(_):
        return http(403, json.dumps({"message": server.posts[-1].decode()}).encode())

    env = {"AWS_ACCESS_KEY_ID": "AKIDUMMY", "AWS_SECRET_ACCESS_KEY": "dummy"}
    with Canned(quote) as server:
        toml = (
            f'[providers.bedrock]\nbase_url = "{server.url}"\nregion = "us-east-1"\n'
            f'headers = {{ x-portal = "Bearer {PRIVATE}-header" }}'
        )
        gateway = serve(env=env | {"AWS_SESSION_TOKEN": f"{PRIVATE}-session"}, toml=toml)
        message = gateway.post(model="bedrock/amazon.nova-pro-v1:0").json()["error"]["message"]
    assert message.count("[key]") == 2
    assert PRIVATE not in message


def test_serve_logs_one_record_a_turn_and_nothing_private(upstream):
    chat = upstream()
    metadata = {"x-codex-turn-metadata": json.dumps({"cwd": PRIVATE})}
    said = Reply(PRIVATE, PRIVATE)
    faults = [Status(400, PRIVATE), Status(500, PRIVATE), Reply(PRIVATE, fault=Garbage(2))]
    chat.fake.script(said, *faults, Reply(PRIVATE, fault=Cut(3)), Stall())
    with Process(chat, toml=limits(retries=0)) as gateway:
        fields = {"instructions": PRIVATE, "client_metadata": metadata, "metadata": {"a": PRIVATE}}
        ask = {"stream": True, "headers": AS_CODEX | metadata, **fields}
        replies = [gateway.post(PRIVATE, **ask) for _ in range(5)]
        replies.append(gateway.post([{"role": PRIVATE}], **ask))
        with send_raw(gateway, input=PRIVATE) as client:
            wait_until(lambda: len(chat.fake.requests) == 6)
            client.sendall(f"\0{PRIVATE} is not HTTP\r\n\r\n".encode())
        gateway.http.get(f"/{PRIVATE}?key={PRIVATE}")
        wait_until(lambda: len(gateway.turns) == 7)
        gateway.process.terminate()
        gateway.process.wait(20)

        for secret in (PRIVATE, chat.fake.key, gateway.token, "Traceback"):
            assert secret not in gateway.log
        turns = gateway.turns
    assert [turn["outcome"] for turn in turns] == ["completed", *["failed"] * 5, "abandoned"]
    assert [turn["request_id"] for turn in turns[:6]] == [
        r.headers["x-request-id"] for r in replies
    ]
    first, usage = turns[0], chat.fake.requests[0].usage
    assert (first["model"], first["attempts"]) == (chat.model, 1)
    assert (first["input_tokens"], first["output_tokens"]) == (usage.input, usage.output)
    assert 0 <= first["first_token_ms"] <= first["duration_ms"]
    assert not any(PRIVATE in str(seen.headers) for seen in chat.fake.requests)


def test_a_bug_after_the_headers_cuts_the_stream_short(upstream, serve, monkeypatch, caplog):
    def fail(*_):
        raise ValueError(PRIVATE)

    chat = upstream()
    chat.fake.script(WORK)
    gateway, received = serve(chat), []
    body = {"model": chat.model, "input": "Hi", "tools": TOOLS, "stream": True}
    with monkeypatch.context() as patch, pytest.raises(httpx2.RemoteProtocolError):
        patch.setattr(Emitter, "complete", fail)
        with gateway.http.stream("POST", "/responses", json=body) as reply:
            received.extend(reply.iter_lines())
    assert "event: response.created" in received
    assert not any(PRIVATE in line or "arguments.done" in line for line in received)
    assert [r.cause for r in caplog.records if r.msg == "internal error"] == ["ValueError"]
    assert gateway.stream().status == "completed"


def test_the_logs_of_libraries_quote_nothing(monkeypatch):
    for name in ("respgate", "uvicorn", "asyncio"):
        for setting in ("handlers", "propagate", "level"):
            logger = logging.getLogger(name)
            monkeypatch.setattr(logger, setting, getattr(logger, setting))
    log_to(written := io.StringIO())

    async def fail():
        raise ValueError(PRIVATE)

    async def forget():
        await asyncio.wait([asyncio.create_task(fail())])

    asyncio.run(forget())
    logging.getLogger("uvicorn.error").error("Bad: %s", PRIVATE, exc_info=KeyError(PRIVATE))
    lines = [json.loads(line) for line in written.getvalue().splitlines()]
    assert [line["cause"] for line in lines] == ["ValueError", "KeyError"]
    assert PRIVATE not in written.getvalue()


@pytest.mark.parametrize("start", [1_985, 1_995])
def test_a_key_that_straddles_the_cut_of_a_long_error_does_not_leak(upstream, serve, start):
    chat = upstream(key="QZXJ0123456789plainkey")
    chat.fake.script(Status(400, "." * start + chat.fake.key + "." * 100))
    message = serve(chat).post().json()["error"]["message"]
    assert "QZXJ" not in message
    assert "[key]" in message
    assert len(message) < 2_100
