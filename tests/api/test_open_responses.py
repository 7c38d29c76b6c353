"""Replies against the Open Responses OpenAPI file, which RESPGATE_TEST_OPENRESPONSES names."""

import json
import os
from pathlib import Path

import jsonschema_rs
import pytest

from tests.api.samples import BUSY, WEATHER, image, user
from tests.fakes import Cut, Reply

PATH = os.environ.get("RESPGATE_TEST_OPENRESPONSES")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PATH, reason="RESPGATE_TEST_OPENRESPONSES is not set"),
]
NAMED = {"type": "function", "name": "weather"}
FORMAT = {"type": "json_schema", "name": "a", "schema": WEATHER["parameters"]}


@pytest.fixture(scope="module")
def validate():
    document = json.loads(Path(PATH).read_bytes())
    # The file allows only null here. The SDK requires the schema, and the SDK wins.
    echoed = document["components"]["schemas"]["JsonSchemaResponseFormat"]["properties"]
    echoed["schema"] = {"type": "object"}
    validators = {
        (path, media_type): jsonschema_rs.Draft202012Validator(
            content["schema"] | {"components": document["components"]}, offline=True
        )
        for path, route in document["paths"].items()
        for media_type, content in route["post"]["responses"]["200"]["content"].items()
    }
    assert not any(validator.is_valid({}) for validator in validators.values())
    return lambda value, path="/responses", media_type="application/json": validators[
        path, media_type
    ].validate(value)


def test_responses_and_events_are_valid(each, serve, validate):
    gateway = serve(each)

    def check(reply, input="Hi", **fields):
        each.fake.script(reply, reply)
        for event in gateway.stream(input, **fields).events:
            validate(event, media_type="text/event-stream")
        response = gateway.post(input, **fields).json()
        validate(response)
        return response

    check("Plain.")
    check(Reply("Thought.", "Hm."), reasoning={"effort": "high", "summary": "auto"})
    check("Yes.", [{"role": "system", "content": "Be brief."}, user("Hi")], instructions="Obey.")
    check("A dot.", [user("See.", image())])
    check("Ann.", [user("I am Ann."), {"role": "assistant", "content": "Hi."}, user("Who?")])
    check(Reply("Hal", stop="length"), max_output_tokens=16)
    check('{"city": "Oslo"}', text={"format": FORMAT})
    check('{"city": "Oslo"}', text={"format": {"type": "json_object"}})
    check(BUSY, tools=[WEATHER], tool_choice={"type": "allowed_tools", "tools": [NAMED]})
    check(BUSY, tools=[NAMED], tool_choice=NAMED)
    first = check(BUSY, tools=[WEATHER])
    outputs = [
        {"type": "function_call_output", "call_id": item["call_id"], "output": "-3"}
        for item in first["output"]
        if item["type"] == "function_call"
    ]
    last = check("Cold.", outputs, tools=[WEATHER], previous_response_id=first["id"])
    validate(gateway.http.get(f"/responses/{last['id']}").json())
    path = "/responses/compact"
    validate(gateway.post(path=path, previous_response_id=last["id"]).json(), path)


def test_a_failed_stream_is_valid(chat, gateway, validate):
    chat.fake.script(Reply("Half of it.", gap=0.01, fault=Cut(3)))
    stream = gateway.stream()
    assert stream.status == "failed"
    for event in stream.events:
        validate(event, media_type="text/event-stream")
