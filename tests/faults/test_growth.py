"""Odd replies and requests, whose work must grow no faster than their size.

Each is so large that quadratic work would take minutes, and pass the client's time-out.
"""

import json

import pytest

from respgate.core.limits import MIB
from respgate.responses import carrier
from tests.fakes.base import sse
from tests.faults.process import Process
from tests.faults.servers import Canned, http
from tests.harness.gateway import AS_CODEX
from tests.harness.stream import Stream

pytestmark = pytest.mark.slow
TEXT = {"type": "string"}
DONE = [{"content": "Done."}]
HI = {"role": "user", "content": "Hi"}


def function(name="f", **schema):
    return {"type": "function", "name": name, "parameters": {"type": "object", **schema}}


def piece(index, arguments, name="f"):
    call = {"index": index, "id": f"c{index}", "function": {"name": name, "arguments": arguments}}
    return {"tool_calls": [call]}


def chat(deltas):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    return b"".join(sse({"choices": [one]}) for one in choices)


def answered(reply, **request):
    with (
        Canned(lambda _: http(200, reply, connection="close")) as provider,
        Process(provider, memory=1024 * MIB) as gateway,
    ):
        return gateway.post(**{"input": "Hi", "store": False} | request)


def text_between_calls():
    return [one for n in range(50_000) for one in ({"content": "Next."}, piece(n, "{}"))], {}


def misspelt_calls():
    tools = [function(f"mcp__docs__tool_{n}") for n in range(2_000)]
    return [piece(n, "{}", "mcp.docs.Tool_7") for n in range(30_000)], {"tools": tools}


def braces_in_arguments_under_a_repeated_name():
    code = [piece(0, part) for _ in range(100_000) for part in ("{ x; ", "y; }")]
    return [piece(0, '{"a": "'), *code, piece(0, '"}')], {}


def one_call_under_ever_new_indexes():
    deltas = [piece(n, text) for n, text in enumerate(['{"a": "', *["word "] * 200_000, '"}'])]
    for delta in deltas:
        delta["tool_calls"][0]["id"] = "same"
    return deltas, {}


def thoughts_in_one_delta():
    return [{"content": "<thinking> </thinking>" * 400_000 + "Done."}], {"headers": AS_CODEX}


def values_of_nested_unions():
    unions = {f"u{n}": {"anyOf": [{"$ref": f"#/$defs/u{n + 1}"}] * 16} for n in range(3)}
    properties = {"a": {"type": "array", "items": {"$ref": "#/$defs/u0"}}}
    tool = function(properties=properties, **{"$defs": unions | {"u3": TEXT}})
    return [piece(0, json.dumps({"a": ["x"] * 50_000}))], {"tools": [tool]}


def unknown_keys():
    keys = range(15_000)
    tool = function(properties={f"key_{n}": TEXT for n in keys}, additionalProperties=False)
    return [piece(0, json.dumps({f"other_{n}": "x" for n in keys}))], {"tools": [tool]}


def allowed_tools_without_their_namespace():
    space = {"type": "namespace", "name": "n", "tools": [function(f"f{n}") for n in range(2_000)]}
    allowed = [{"type": "function", "name": f"f{n % 2_000}"} for n in range(300_000)]
    return DONE, {"tools": [space], "tool_choice": {"type": "allowed_tools", "tools": allowed}}


def summaries_after_instructions():
    summary = carrier.pack(carrier.Summary("So far.", standalone=True))
    instructions = [{"role": "developer", "content": f"Rule {n}."} for n in range(30_000)]
    items = [{"type": "compaction", "encrypted_content": summary}] * 30_000
    return DONE, {"input": [*instructions, *items, HI]}


@pytest.mark.parametrize(
    "case",
    [
        text_between_calls,
        misspelt_calls,
        braces_in_arguments_under_a_repeated_name,
        one_call_under_ever_new_indexes,
        thoughts_in_one_delta,
        values_of_nested_unions,
        unknown_keys,
        allowed_tools_without_their_namespace,
        summaries_after_instructions,
    ],
)
def test_it_is_answered(case):
    deltas, request = case()
    assert answered(chat(deltas), **request).json()["status"] == "completed"


def test_a_description_full_of_unfinished_declarations_is_read():
    tool = {
        "type": "custom",
        "name": "exec",
        "description": "declare const tools: { a(x\n" * 50_000,
    }
    reply = answered(chat(DONE), tools=[tool], stream=True, headers=AS_CODEX)
    assert Stream(reply.text).text == "Done."


@pytest.mark.parametrize(
    "comments", [b": ping\r\n\r\n" * 100, b":" + b" " * 60_000 + b"x\n\n"], ids=["pings", "spaces"]
)
def test_a_stream_of_nothing_but_comments_fails(comments):
    assert "before it was whole" in answered(comments).json()["error"]["message"]
