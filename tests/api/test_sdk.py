"""The official SDK, validating strictly, on every adapter."""

import asyncio
import json

import openai
import pytest
from openai.types.responses import ResponseError

from respgate.core.errors import ErrorKind, GatewayError
from respgate.responses.errors import as_event
from tests.api.samples import BUSY, WEATHER, calls, creator, results
from tests.fakes import Cut, Reply, Search, Usage


def plain(client, request):
    return client.responses.create(**request)


def streamed(client, request):
    return list(client.responses.create(**request, stream=True))[-1].response


def with_helper(client, request):
    with client.responses.stream(**request) as stream:
        snapshots = [e.snapshot for e in stream if e.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert snapshots[-1] == response.output_text
    return response


async def async_plain(client, request):
    return await client.responses.create(**request)


async def async_streamed(client, request):
    return [e async for e in await client.responses.create(**request, stream=True)][-1].response


async def async_with_helper(client, request):
    async with client.responses.stream(**request) as stream:
        return await stream.get_final_response()


def tool_loop(fake, model, ask, *, store):
    """Thinks, speaks and calls twice, then answers: by a chain, or by replaying the output."""
    usage = Usage(input=120, output=30, cache_read=0)
    fake.script(BUSY, Reply("Cold ☃", usage=usage))
    question = [{"role": "user", "content": "Weather?"}]
    common = {"model": model, "tools": [WEATHER], "store": store, "instructions": "Be brief."}
    first = ask({"input": question, **common})
    assert (first.status, first.model, first.output_text) == ("completed", model, "Looking.")
    assert [json.loads(call.arguments)["city"] for call in calls(first)] == ["Oslo", "Tromsø"]
    outputs = results(first, "-3", "-9")
    if store:
        second = ask({"input": outputs, "previous_response_id": first.id, **common})
    else:
        second = ask({"input": [*question, *first.output, *outputs], **common})
    assert second.output_text == "Cold ☃"
    assert (second.usage.input_tokens, second.usage.total_tokens) == (120, 150)
    seen = fake.requests[-1]
    assert (seen.system, seen.results, len(seen.calls)) == ("Be brief.", ["-3", "-9"], 2)
    assert not fake.refusals


def test_a_tool_loop_in_every_way_of_calling(each, serve):
    gateway = serve(each)
    with asyncio.Runner() as runner:
        client = openai.AsyncOpenAI(
            base_url=gateway.url,
            api_key=gateway.token,
            max_retries=0,
            _strict_response_validation=True,
        )
        ways = [
            *(lambda r, way=way: way(gateway.openai, r) for way in (plain, streamed, with_helper)),
            *(
                lambda r, way=way: runner.run(way(client, r))
                for way in (async_plain, async_streamed, async_with_helper)
            ),
        ]
        for number, ask in enumerate(ways):
            tool_loop(each.fake, each.model, ask, store=number % 2 == 0)
        runner.run(client.close())


def test_max_output_tokens_ends_a_reply_without_its_calls(each, serve):
    gateway = serve(each)
    each.fake.respond = lambda seen: Reply("Looking.", calls=BUSY.calls, stop="length")
    request = {"model": each.model, "input": "Hi", "tools": [WEATHER], "max_output_tokens": 77}
    for ask in (plain, streamed):
        response = ask(gateway.openai, request)
        assert (response.status, response.max_output_tokens) == ("incomplete", 77)
        assert response.incomplete_details.reason == "max_output_tokens"
        assert (response.output_text, calls(response)) == ("Looking.", [])
        assert b":77" in each.fake.requests[-1].raw
    each.fake.script("More.")
    assert creator(gateway)(input="Go on.", previous_response_id=response.id).output_text == "More."
    assert "Looking." in each.fake.requests[-1].texts


def test_a_stream_that_breaks_raises_and_is_a_failed_response(each, serve):
    gateway = serve(each)
    whole = len(each.fake.frames(Reply("Half of it."), model=each.model.partition("/")[2]))
    each.fake.respond = lambda seen: Reply("Half of it.", gap=0.005, fault=Cut(whole // 2 + 1))
    with pytest.raises(openai.APIError) as raised:
        streamed(gateway.openai, {"model": each.model, "input": "Hi"})
    assert raised.value.code == "provider_failed"

    stream = gateway.stream()
    assert (stream.status, stream.error["code"]) == ("failed", "server_error")
    with pytest.raises(openai.NotFoundError):
        gateway.openai.responses.retrieve(stream.response["id"])


def test_any_late_error_is_one_that_the_sdk_knows():
    for kind in ErrorKind:
        error = as_event(GatewayError(kind, "It broke.", retry_after=1), codex=False)
        assert ResponseError.model_validate(error).message.startswith("It broke.")


def test_a_filtered_reply_is_incomplete(chat, gateway):
    chat.fake.script(Reply("I", stop="filter"))
    assert creator(gateway)(input="Hi").incomplete_details.reason == "content_filter"


@pytest.mark.parametrize("name", ["chat", "messages", "gemini", "responses"])
def test_web_search_gives_citations(name, upstream, serve):
    provider = upstream(name)
    provider.fake.script(Reply("It is cold.", search=Search("oslo", "https://example.com/", "Yr")))
    request = {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}
    events = list(creator(serve(provider))(input="Weather?", stream=True, **request))
    messages = [item for item in events[-1].response.output if item.type == "message"]
    assert [a.url for m in messages for a in m.content[0].annotations] == ["https://example.com/"]


def test_a_response_repeats_the_request(gateway):
    fields = {
        "instructions": "Be brief.",
        "metadata": {"ticket": "7"},
        "temperature": 0.0,
        "top_p": 0.5,
        "truncation": "auto",
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "prompt_cache_key": "thread",
        "safety_identifier": "someone",
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": {"type": "text"}, "verbosity": "low"},
    }
    response = creator(gateway)(input="Hi", **fields)
    assert fields.items() <= response.to_dict().items()
    assert gateway.openai.responses.retrieve(response.id) == response
