"""Structured output and `tool_choice`, on every adapter and Chat dialect."""

import json
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

from respgate.transforms.structured_output import TOOL
from tests.api.samples import BUSY, CLOCK, IN_OSLO, WEATHER, calls, creator, results
from tests.fakes import Call, Reply, Stall, Status
from tests.faults.pace import stream_held
from tests.harness.upstreams import DIALECTS, FORMATS


class Day(BaseModel):
    sky: Literal["clear", "cloudy"]
    degrees: int = Field(ge=-90, le=60)


class Forecast(BaseModel):
    city: str
    today: Day = Field(description="From now until midnight.")
    later: list[Day]
    warning: str | None


class Place(BaseModel):
    name: str
    within: list["Place"]


FORECAST = Forecast(city="Tromsø", today=Day(sky="clear", degrees=-3), later=[], warning=None)
PLACE = Place(name="Norway", within=[Place(name="Oslo", within=[])])
ONCE = "limits.retries = 0"


@pytest.fixture(params=[*FORMATS, *(name for name in DIALECTS if name != "openrouter")])
def every(request, upstream):
    return upstream(request.param)


def answering(value):
    """A model that gives the answer only if the schema has reached it."""

    def respond(seen):
        if TOOL in seen.tools:
            return Reply("Here it is.", "Hm.", [Call(TOOL, value.model_dump())])
        return Reply(value.model_dump_json(), "Hm.") if seen.schema else "No schema came."

    return respond


def without_schemas(provider, more=ONCE):
    return f'{more}\n[models."{provider.model}"]\nstructured = "none"'


def test_structured_output(every, serve):
    responses, fake = serve(every, toml=ONCE).openai.responses, every.fake
    ask = {"model": every.model, "text_format": Forecast}
    fake.respond = answering(FORECAST)
    assert responses.parse(input="Weather?", **ask).output_parsed == FORECAST

    fake.script(BUSY)  # Its words beside the calls are not JSON, and would make `parse` raise.
    first = responses.parse(input="Weather?", tools=[WEATHER], **ask)
    assert [call.parsed_arguments["city"] for call in calls(first)] == ["Oslo", "Tromsø"]
    follow_up = {"input": results(first, "-3", "-9"), "previous_response_id": first.id}
    with responses.stream(tools=[WEATHER], **follow_up, **ask) as stream:
        second = stream.get_final_response()
    assert (second.output_parsed, calls(second)) == (FORECAST, [])
    assert "weather" in fake.requests[-1].tools
    third = responses.parse(input="Again.", previous_response_id=second.id, tools=[WEATHER], **ask)
    assert third.output_parsed == FORECAST

    fake.respond = answering(PLACE)
    assert responses.parse(model=every.model, input="?", text_format=Place).output_parsed == PLACE

    for tools in ([], [WEATHER]):
        fake.script('```json\n{"a": 1}\n```')
        text = {"format": {"type": "json_object"}}
        response = responses.create(model=every.model, input="Hi", text=text, tools=tools)
        assert json.loads(response.output_text) == {"a": 1}
        assert "JSON" in fake.requests[-1].system
    assert not fake.refusals


def test_structured_output_beside_tools_on_an_older_gemini(upstream, serve):
    provider = upstream("gemini", model="gemini-2.5-flash")
    test_structured_output(provider, serve)
    assert any(TOOL in seen.tools for seen in provider.fake.requests)


def test_every_form_of_tool_choice(every, serve):
    create, fake = creator(serve(every, toml=ONCE), input="Hi", tools=[WEATHER, CLOCK]), every.fake
    named = {"type": "function", "name": "weather"}
    allowed = {"type": "allowed_tools", "tools": [named]}

    def ask(choice, reply, **more):
        fake.script(reply)
        response = create(tool_choice=choice, **more)
        assert response.to_dict()["tool_choice"] == choice
        return [call.name for call in calls(response)], fake.requests[-1]

    names, free = ask("auto", Reply(calls=[IN_OSLO]))
    assert (names, [*free.tools]) == (["weather"], ["weather", "clock"])
    names, seen = ask("none", "No.")
    assert names == []
    assert seen.body != free.body
    for choice in ("required", named, allowed | {"mode": "required"}):
        for more in ({}, {"reasoning": {"effort": "high"}}):
            names, seen = ask(choice, Reply(calls=[IN_OSLO]), **more)
            assert names == ["weather"]
        assert ask(choice, Reply(calls=[IN_OSLO]))[1].body != free.body
    names, seen = ask(allowed | {"mode": "auto"}, "No.")
    assert (names, [*seen.tools]) == ([], ["weather"])
    assert ask("auto", BUSY, parallel_tool_calls=False)[0] == ["weather"]

    fake.script(Reply(calls=[Call("note", {"input": "Buy milk."})]))
    custom = {"type": "custom", "name": "note"}
    assert create(tools=[custom], tool_choice=custom).output[-1].input == "Buy milk."
    assert not fake.refusals


NAMED = {"type": "function", "name": "weather"}
THE_TIME = Call("clock", {"city": "Oslo"})


@pytest.mark.parametrize(
    ("choice", "reply"),
    [
        ("required", "I would rather not."),
        (NAMED, Reply(calls=[THE_TIME])),
        ("none", Reply(calls=[THE_TIME])),
        ({"type": "allowed_tools", "mode": "auto", "tools": [NAMED]}, Reply(calls=[THE_TIME])),
    ],
)
def test_a_model_that_ignores_tool_choice_fails_the_turn(choice, reply, chat, serve):
    chat.fake.script(reply)
    with pytest.raises(openai.InternalServerError, match="The model"):
        creator(serve(chat, toml=ONCE))(input="Hi", tools=[WEATHER, CLOCK], tool_choice=choice)


def test_a_call_beside_the_chosen_one_is_dropped(chat, gateway):
    chat.fake.script(Reply(calls=[THE_TIME, IN_OSLO]))
    response = creator(gateway)(input="Hi", tools=[WEATHER, CLOCK], tool_choice=NAMED)
    assert [call.name for call in calls(response)] == ["weather"]


def test_a_tool_in_a_namespace_can_be_chosen(chat, gateway):
    chat.fake.script(Reply(calls=[Call("sky__weather", {"city": "Oslo"})]))
    tools = [{"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]}]
    [call] = calls(creator(gateway)(input="Hi", tools=tools, tool_choice=NAMED))
    assert (call.namespace, call.name) == ("sky", "weather")


def test_the_answer_tool_does_not_defeat_tool_choice(chat, serve):
    gateway = serve(chat, toml=without_schemas(chat))
    ask = {"model": chat.model, "input": "Hi", "text_format": Forecast, "tools": [WEATHER]}
    chat.fake.script(Reply(calls=[IN_OSLO]))
    chat.fake.respond = answering(FORECAST)
    assert calls(gateway.openai.responses.parse(tool_choice="required", **ask))
    assert gateway.openai.responses.parse(tool_choice="none", **ask).output_parsed == FORECAST
    assert [[*seen.tools] for seen in chat.fake.requests] == [["weather"], [TOOL]]


@pytest.mark.parametrize("wrong", ["It is cold.", Reply(calls=[Call(TOOL, {"city": 5})])])
def test_an_answer_that_breaks_the_schema_is_asked_for_again(wrong, chat, serve):
    responses = serve(chat, toml=without_schemas(chat, "limits.retries = 1")).openai.responses
    ask = {"model": chat.model, "input": "Hi", "text_format": Forecast}
    chat.fake.respond = answering(FORECAST)
    chat.fake.script(wrong)
    assert responses.parse(**ask).output_parsed == FORECAST
    chat.fake.script(wrong, wrong)
    with pytest.raises(openai.InternalServerError, match="The model"):
        responses.parse(**ask)


def test_a_server_that_cannot_be_forced_to_answer_is_asked(upstream, serve):
    provider = upstream("vllm")
    provider.fake.script(Status(400, "tool_choice required is not supported"))
    provider.fake.respond = answering(FORECAST)
    responses = serve(provider, toml=without_schemas(provider)).openai.responses
    response = responses.parse(model=provider.model, input="Hi", text_format=Forecast)
    assert response.output_parsed == FORECAST
    assert [seen.body.get("tool_choice") for seen in provider.fake.requests] == ["required", None]


def test_a_schema_that_refers_to_itself_forever_is_survived(chat, serve):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/properties/a"}}, "$ref": "#"}
    chat.fake.script('{"a": 1}')
    form = {"type": "json_schema", "name": "a", "schema": schema, "strict": True}
    create = creator(serve(chat, toml=without_schemas(chat)))
    assert create(input="Hi", text={"format": form}).output_text == '{"a": 1}'


def test_an_enforced_answer_streams(chat, gateway, monkeypatch):
    chat.fake.script(Reply(FORECAST.model_dump_json(), fault=Stall(2)))
    form = {"type": "json_schema", "name": "a", "schema": Forecast.model_json_schema()}
    stream = stream_held(monkeypatch, gateway, "output_text.delta", 1, text={"format": form})
    assert len(stream.of("output_text.delta")) > 1
    assert stream.text == FORECAST.model_dump_json()


def test_a_cut_off_answer_is_incomplete(chat, serve):
    chat.fake.script(Reply(calls=[Call(TOOL, FORECAST.model_dump())], stop="length"))
    form = {"type": "json_schema", "name": "a", "schema": {"type": "object"}}
    response = creator(serve(chat, toml=without_schemas(chat)))(input="Hi", text={"format": form})
    assert response.status == "incomplete"
    assert response.output_text.startswith('{"city"')


def test_limits_that_claude_cannot_enforce_are_checked(upstream, serve):
    claude = upstream("messages")
    claude.fake.script('{"sky": "clear", "degrees": 250}', '{"sky": "clear", "degrees": 25}')

    parse = serve(claude).openai.responses.parse
    assert parse(model=claude.model, input="Now?", text_format=Day).output_parsed.degrees == 25
    assert not claude.fake.requests[0].tools
