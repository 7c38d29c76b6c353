"""Gemini through the gateway, with the official client, against the strict fake."""

import pytest

from tests.fakes import Call, Reply, Search, Usage, sdk_types

LS = {"type": "function", "name": "ls", "parameters": {"type": "object", "properties": {}}}
ASK = {"role": "user", "content": "Look."}


def results(response):
    calls = [item for item in response.output if item.type == "function_call"]
    return [{"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls]


def test_signatures_return_through_a_client_that_stores_nothing(upstream, serve):
    gemini = upstream("gemini")
    calls = [Call("ls", {"n": 1}, id="a.1"), Call("ls", {"n": 2})]
    gemini.fake.script(Reply("Looking.", "Think.", calls), Reply("Done.", "Enough."))
    create = serve(gemini).openai.responses.create
    fields = {"model": gemini.model, "tools": [LS], "store": False}
    first = create(input=[ASK], **fields)
    history = [ASK, *first.output, *results(first)]
    second = create(input=history, **fields)
    create(input=[*history, *second.output, ASK], **fields)
    assert first.output[0].summary[0].text == "Think."
    assert second.output_text == "Done."
    assert [len(seen.states) for seen in gemini.fake.requests] == [0, 1, 2]
    body = gemini.fake.requests[-1].body
    assert body["contents"][1]["parts"][1]["functionCall"]["id"] == "a.1"
    sdk_types.validate("gemini", body)
    assert not gemini.fake.refusals


def test_a_long_reply_goes_on_in_a_second_request_as_one_message(upstream, serve):
    gemini = upstream("gemini")
    gemini.fake.script(
        Reply("One, ", stop="continue", usage=Usage(input=100, output=7)),
        Reply("two.", usage=Usage(input=107, output=3)),
    )
    stream = serve(gemini).stream()
    assert (stream.status, stream.text, len(stream.items)) == ("completed", "One, two.", 1)
    first, second = (seen.body for seen in gemini.fake.requests)
    assert second.pop("continuationToken")
    assert second == first
    usage = stream.response["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (100, 10)


@pytest.mark.parametrize("functions", [[], [LS]], ids=["alone", "beside functions"])
def test_search_is_shown_cited_and_replayed(upstream, serve, functions):
    gemini, text = upstream("gemini"), "Café ☕ 日本 is open."
    search = Search("café hours", "https://example.com/c", "Café")
    gemini.fake.script(Reply(text, "Search.", search=search))
    create = serve(gemini).openai.responses.create
    fields = {"model": gemini.model, "tools": [*functions, {"type": "web_search"}]}
    first = create(input=[ASK], **fields)
    create(input=[ASK, *first.output, ASK], **fields)
    assert [i.action.query for i in first.output if i.type == "web_search_call"] == ["café hours"]
    (note,) = next(i for i in first.output if i.type == "message").content[0].annotations
    assert (note.url, note.start_index, note.end_index) == (search.url, len(text) // 2, len(text))
    assert len(gemini.fake.requests[1].states) == (3 if functions else 1)
    assert not gemini.fake.refusals


def test_cached_only_search_never_becomes_live(upstream, serve):
    gemini = upstream("gemini")
    serve(gemini).stream(tools=[{"type": "web_search", "external_web_access": False}])
    assert not gemini.fake.requests[0].search


@pytest.mark.parametrize(
    ("model", "lowest", "highest"),
    [
        ("gemini-4-neon", "LOW", "XHIGH"),
        ("gemini-9-future", "LOW", "XHIGH"),
        ("gemini-helium", "MINIMAL", "XHIGH"),
        ("gemini-4-carbon", "LOW", "HIGH"),
        ("gemini-3.8-flash", "LOW", "HIGH"),
        ("gemini-3.1-pro-preview", "LOW", "HIGH"),
        ("gemini-3.5-flash-lite", "MINIMAL", "HIGH"),
        ("gemini-3-flash-preview", "MINIMAL", "HIGH"),
        ("gemini-flash-latest", "LOW", "HIGH"),
        ("gemini-2.5-pro", 1024, 24576),
    ],
)
def test_each_family_gets_a_request_that_it_takes(upstream, serve, model, lowest, highest):
    gemini = upstream("gemini", model=model)
    gemini.fake.script("{}", "{}")
    gateway = serve(gemini)
    shape = {"format": {"type": "json_schema", "name": "a", "schema": LS["parameters"]}}
    for effort in ("none", "max"):
        gateway.stream(reasoning={"effort": effort}, tools=[LS, {"type": "web_search"}], text=shape)
    configs = [seen.body["generationConfig"]["thinkingConfig"] for seen in gemini.fake.requests]
    assert [c.get("thinkingLevel") or c["thinkingBudget"] for c in configs] == [lowest, highest]
    assert not gemini.fake.refusals


def test_listing_and_counting(upstream, serve):
    gemini = upstream("gemini", models=["gemini-3.5-flash", "gemini-4-neon"], window=5000)
    gemini.fake.page_size = 1
    client = serve(gemini).openai
    listed = [(model.id, model.context_window) for model in client.models.list()]
    assert listed[:2] == [("gemini/gemini-4-neon", 5000), ("gemini/gemini-3.5-flash", 5000)]
    count = client.responses.input_tokens.count(model=gemini.model, input="Hello.", tools=[LS])
    assert count.input_tokens == gemini.fake.lookups[-1].prompt.tokens > 0
