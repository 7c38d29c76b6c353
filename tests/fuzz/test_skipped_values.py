"""The parser skips fields that it does not know, so their faults show only when read again."""

import json

import pytest

from tests.fuzz.seeds import FILES, REQUEST

UNREADABLE = {"not UTF-8": b'"\xff"', "too large": b"1e999"}


def objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects(child)


def spoiled(request, value):
    """The request with `value` in a new field, once for each object in it."""
    request = json.loads(json.dumps(request))
    for each in list(objects(request)):
        each["future"] = "HERE"
        yield json.dumps(request).encode().replace(b'"HERE"', value)
        del each["future"]


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_value_is_the_clients_fault_or_does_no_harm(upstream, serve, name, store):
    gateway = serve(upstream())
    loaded = {"type": "tool_search_output", "call_id": "d", "tools": [FILES | {"name": "more"}]}
    request = REQUEST | {"model": gateway.model, "input": [*REQUEST["input"], loaded]}
    request |= {"text": None, "store": store}
    statuses = set()
    for body in spoiled(request, UNREADABLE[name]):
        reply = gateway.http.post("/responses", content=body)
        statuses.add(reply.status_code)
        assert reply.status_code in (200, 400), reply.text
        if store and reply.status_code == 200:
            id = reply.json()["id"]
            items = gateway.http.get(f"/responses/{id}/input_items", params={"limit": 100})
            assert items.json()["data"], body
            assert gateway.post(previous_response_id=id).status_code == 200, body
    assert statuses == {200, 400}
