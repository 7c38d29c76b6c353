"""The official clients read each fake's streams, tool loops, errors and listings."""

import json
import os
from contextlib import contextmanager
from dataclasses import replace

import anthropic
import botocore.eventstream
import pytest

from tests.fakes import (
    BedrockFake,
    Call,
    Garbage,
    Overflow,
    Quota,
    Refusal,
    Reply,
    Search,
    Status,
    StreamError,
    Usage,
)
from tests.fakes.chat_dialects import DIALECTS
from tests.fakes.clients import ASK, SCHEMA, Chat, Converse, Gemini, Messages, OpenAI, Responses
from tests.fakes.sdk_types import validate

ARGUMENTS = {"path": "é/☃.txt"}
USAGE = Usage(input=100, output=30, cache_read=60, cache_write=10, reasoning=20)
TURN = Reply("Olá ☃, one moment.", "Think first.", [Call("read", ARGUMENTS)], usage=USAGE)
SEARCH = Search("snow", "https://example.com/snow", "Snow")


@pytest.fixture(autouse=True)
def empty_environment(monkeypatch):
    quiet = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    monkeypatch.setattr(os, "environ", quiet | {"AWS_EC2_METADATA_DISABLED": "true"})


every_client = pytest.mark.parametrize("kind", [Chat, Responses, Messages, Gemini, Converse])


@contextmanager
def talking(kind, *replies, **options):
    with kind.make(**options) as fake:
        yield fake.script(*replies), kind(fake)


@every_client
def test_tool_loop(kind):
    with talking(kind, TURN, "Done.") as (fake, client):
        assert client.turn() == (TURN.text, ARGUMENTS, (100, 30))
        assert client.turn()[:2] == ("Done.", None)
        assert fake.connections == 1 or kind is Chat  # That client hangs up at [DONE].
    seen = fake.requests[1]
    assert (seen.model, seen.calls, seen.results) == (fake.model, [("read", ARGUMENTS)], ["ok"])
    assert "".join(seen.texts) == "Hi" + TURN.text
    assert seen.tools["read"]["schema"] == SCHEMA
    assert len(seen.states) == (kind is not Chat)
    validate(kind.format, seen.body)
    with pytest.raises(ValueError, match="surprise"):
        history = next(seen.body[k] for k in ("messages", "input", "contents") if k in seen.body)
        history[-1]["surprise"] = 1
        validate(kind.format, seen.body)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Responses, "could not be verified"),
        (Messages, "Invalid `signature`"),
        (Gemini, "Corrupted thought signature"),
        (Converse, "Invalid `signature`"),
    ],
)
def test_state_outlives_a_fake_but_not_a_model_or_account(kind, message):
    with talking(kind, TURN) as (_, first):
        first.turn()
    with talking(kind, TURN) as (fake, client):
        client.history = first.history
        client.turn()
        fake.model += "-other"
        with pytest.raises(kind.error, match=message):
            client.turn()
        fake.model, fake.reject_state = fake.model.removesuffix("-other"), True
        with pytest.raises(kind.error, match=message):
            client.turn()
        assert len(fake.refusals) == 2


@every_client
def test_errors(kind):
    faults = [Status(429, "Slow down", retry_after=2), Overflow(), Quota(), StreamError(2)]
    patterns = ["Slow down", "context|too long|exceeds", "quota|credit|per day", "verload|unable"]
    with talking(kind, *faults) as (fake, client):
        for pattern in patterns:
            with pytest.raises(kind.error, match=pattern):
                client.turn()
        with pytest.raises(kind.error, match=r"key|signature"):
            kind(fake, "wrong").turn()
        fake.window = 2
        with pytest.raises(kind.error, match=patterns[1]):
            client.turn()
        fake.window = None
        fake.script(Garbage(1))
        with pytest.raises((ValueError, botocore.eventstream.ChecksumMismatch)):
            client.turn()
        assert not fake.refusals


@every_client
def test_listing_is_paged(kind):
    with talking(kind, models=["us.a", "us.b", {"id": "us.c"}]) as (fake, client):
        fake.page_size = 2
        assert client.models() == ["us.a", "us.b", "us.c"]
        assert len(fake.lookups) == (1 if issubclass(kind, OpenAI) else 2)


def test_token_counts():
    with talking(Messages) as (_, c):
        assert c.client.messages.count_tokens(model="m", messages=c.history).input_tokens == 2
    with talking(Responses) as (_, c):
        assert c.client.responses.input_tokens.count(model="m", input=c.history).input_tokens == 2
    with talking(Gemini) as (_, c):
        assert c.client.models.count_tokens(model="m", contents=c.history).total_tokens == 2
    with talking(Converse) as (fake, c):
        asked = {"converse": {"messages": c.history}}
        assert c.client.count_tokens(modelId="m", input=asked)["inputTokens"] == 2
        with pytest.raises(c.error, match="counting"):
            c.client.count_tokens(modelId=fake.model, input=asked)


@pytest.mark.parametrize("kind", [Responses, Messages, Gemini])
def test_search_streams_only_when_enabled_and_replays(kind):
    reply = replace(TURN, search=SEARCH)
    with talking(kind, reply) as (fake, client):
        client.turn()
        assert SEARCH.url not in str(client.final)
    with talking(kind, reply) as (fake, client):
        assert client.turn(search=True)[0] == TURN.text
        assert SEARCH.url in str(client.final)
        if kind is Gemini:
            span = client.final.grounding_metadata.grounding_supports[0].segment
            assert TURN.text.encode()[span.start_index : span.end_index].decode() == span.text
        client.turn(search=True)
    if kind is not Responses:
        altered = fake.requests[1].raw.replace(b"snow", b"rain")
        with pytest.raises(Refusal, match=r"encrypted_content|Corrupted"):
            fake.check(altered)


def test_paused_turns_continue():
    with talking(Messages, Reply("One", stop="continue"), "Two") as (_, client):
        assert (client.turn()[0], client.final.stop_reason) == ("One", "pause_turn")
        assert client.turn()[0] == "Two"
        with pytest.raises(client.error, match="prefill"):
            client.turn()
    with talking(Gemini, Reply("One", stop="continue"), "Two") as (fake, client):
        assert client.turn()[0] == "OneTwo"
    with pytest.raises(Refusal, match="continuation token"):
        fake.check(fake.requests[1].raw.replace(b'"Hi"', b'"Ho"'))


def test_responses_streams_native_call_items():
    inner = {"type": "function", "name": "find"}
    tools = [
        {"type": "custom", "name": "patch"},
        {"type": "namespace", "name": "docs", "description": "Docs", "tools": [inner]},
        {"type": "tool_search", "execution": "client"},
    ]
    calls = [Call("patch", "*** x"), Call("find", {}, namespace="docs"), Call("tool_search", {})]
    with talking(Responses, Reply(calls=calls)) as (_, client):
        client.turn(tools=tools)
    custom, function, search = client.final.output
    assert (custom.input, function.namespace, search.type) == ("*** x", "docs", "tool_search_call")


def test_claude_on_bedrock_takes_sigv4_or_a_key():
    with BedrockFake() as fake:
        url = fake.url + "/anthropic"
        client = anthropic.Anthropic(base_url=url, api_key=fake.key)
        with client.messages.stream(model=fake.claude_model, max_tokens=9, messages=[ASK]) as s:
            assert s.get_final_text() == "Hello from the fake."
        with pytest.raises(anthropic.PermissionDeniedError):
            client.with_options(api_key="no").messages.create(model="m", max_tokens=9, messages=[])
        fake.model = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/x"
        converse = Converse(fake)
        converse.turn()
        assert fake.requests[-1].model == fake.model
        assert len(converse.connect("bedrock").list_foundation_models()["modelSummaries"]) == 2
        fake.region = "eu-west-1"
        with pytest.raises(converse.error, match="region"):
            converse.turn()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_chat_dialects(dialect):
    with talking(Chat, TURN, dialect=dialect) as (fake, chat):
        asked = {} if dialect == "mistral" else {"stream_options": {"include_usage": True}}
        stream = chat.client.chat.completions.create(
            model=fake.model, messages=[ASK], stream=True, **asked
        )
        chunks = [chunk.to_dict(warnings=False) for chunk in stream]
        assert chat.models() == [fake.model]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    assert json.loads("".join(call["arguments"] for call in calls)) == ARGUMENTS
    assert ("Thin" in str(deltas)) == (dialect != "openai")
    usage = chunks[-1].get("x_groq", chunks[-1])["usage"]
    assert usage["completion_tokens"] == (10 if dialect == "xai" else 30)


def test_redacted_and_empty_thinking_come_back():
    with talking(Messages, replace(TURN, reasoning="", signed=True, redacted=True)) as (fake, c):
        c.turn()
        empty, redacted = c.final.content[:2]
        c.turn()
    assert empty.thinking == ""
    assert fake.requests[1].states == [empty.signature, redacted.data]


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5.6", "google/gemini-4-neon"])
def test_openrouter_details_come_back_merged(model):
    with talking(Chat, replace(TURN, redacted=True), dialect="openrouter") as (fake, chat):
        details = {}
        for chunk in chat.client.chat.completions.create(model=model, messages=[ASK], stream=True):
            delta = chunk.choices[0].delta.to_dict() if chunk.choices else {}
            for piece in delta.get("reasoning_details", ()):
                merged = details.setdefault(piece["index"], {})
                text = merged.get("text", "") + piece.get("text", "")
                merged |= piece | ({"text": text} if text else {})
    said = {"role": "assistant", "content": "x", "reasoning_details": list(details.values())}
    body = {"model": model, "messages": [ASK, said, ASK]}
    assert fake.check(body).states[-1] == details[1]["data"]
    with pytest.raises(Refusal, match="signature"):
        fake.check(body | {"model": model + "-other"})
