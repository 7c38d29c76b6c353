"""Claude through the gateway, directly and on Bedrock."""

import json

import pytest

from respgate.providers.messages.decode import MAX_PAUSES
from tests.fakes import Call, Reply, Search, sdk_types
from tests.providers.thread import IMAGE, PDF, TOOL, TREE, Thread, as_json

LS = Call("ls", {"path": "."})
SEARCH = Search("tides", "https://tides.test/today", "Tides")
WEB = {"type": "web_search"}


@pytest.fixture
def start(upstream, serve):
    """Gives a fake and a thread on it. Every request must fit the SDK's own types."""
    fakes = []

    def make(host="messages", model=None, toml=None, **fields):
        provider = upstream(host, model=model)
        fakes.append(provider.fake)
        return provider.fake, Thread(serve(provider, toml=toml), **fields)

    yield make
    for seen in (seen for fake in fakes for seen in fake.requests):
        sdk_types.validate("messages", seen.body)


on_both_hosts = pytest.mark.parametrize("host", ["messages", "bedrock-claude"])


def kinds(message):
    return [block["type"] for block in message["content"]]


@on_both_hosts
def test_every_kind_of_thinking_returns_in_its_place(start, host):
    fake, thread = start(host)
    fake.script(
        Reply("Looking.", "Léts see. ", [LS, Call("ls", {})], redacted=True),
        Reply(signed=True, calls=[LS]),
    )
    first = thread.say()
    assert first.output[0].summary[0].text == "Léts see. "
    assert first.output[-1].arguments == "{}"
    thread.answer()
    thread.answer()
    messages = fake.requests[-1].body["messages"]
    assert kinds(messages[1]) == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert kinds(messages[3]) == ["thinking", "tool_use"]
    assert len(fake.requests[-1].states) == 3 and not fake.refusals


@on_both_hosts
@pytest.mark.parametrize("redacted", [False, True])
def test_a_changed_prefix_costs_one_refusal_and_later_thinking_is_kept(start, host, redacted):
    fake, thread = start(host, instructions="Be brief.")
    fake.respond = lambda seen: Reply("Yes.", "" if redacted else "Hm.", redacted=redacted)
    thread.say()
    for _ in range(3):
        assert thread.say(instructions="Be thorough.").output_text == "Yes."
    assert len(fake.refusals) == 1 and "bound to a different" in fake.refusals[0]
    assert [len(seen.states) for seen in fake.requests[2:]] == [0, 1, 2]


def test_a_changed_effort_keeps_bound_thinking(start):
    fake, thread = start()
    fake.script(Reply(reasoning="Hm.", calls=[LS]))
    thread.say(reasoning={"effort": "low"})
    thread.answer(reasoning={"effort": "high"})
    assert len(fake.requests[-1].states) == 1 and not fake.refusals


@on_both_hosts
def test_the_whole_previous_prompt_is_read_from_the_cache_after_many_calls(start, host):
    fake, thread = start(host, instructions="Work carefully. " * 500)
    fake.respond = lambda seen: Reply(reasoning="Hm.", calls=[LS] * 30)
    previous = thread.say().usage
    assert previous.input_tokens_details.cache_write_tokens == previous.input_tokens
    for _ in range(3):
        usage = thread.answer().usage
        assert usage.input_tokens_details.cached_tokens == previous.input_tokens
        previous = usage
    assert fake.requests[-1].raw.count(b"cache_control") == 4


def test_a_new_thread_reads_the_instructions_from_an_hour_s_cache(start):
    toml = '[providers.anthropic]\nfacts.cache_ttl = "1h"'
    fake, thread = start(toml=toml, instructions="Work carefully. " * 500)
    thread.say("One.")
    thread.items.clear()
    assert thread.say("Two.").usage.input_tokens_details.cached_tokens >= 2000
    assert {ttl for _, ttl in fake.requests[-1].prompt.marks} == {"1h"}


def test_a_search_is_one_cited_message_and_returns_block_for_block(start):
    place = {"type": "approximate", "city": "Leith", "region": None}
    web = WEB | {"filters": {"allowed_domains": ["tides.test"]}, "user_location": place}
    fake, thread = start(tools=[TOOL, web])
    fake.script(Reply("High is at 6:40.", "Hm.", search=SEARCH), Reply("Yes.", "Hm."))
    output = thread.say().output
    sent = fake.requests[0].body["tools"][-1]
    assert (sent["allowed_domains"], sent["user_location"]["city"]) == (["tides.test"], "Leith")
    [call] = [item for item in output if item.type == "web_search_call"]
    assert (call.action.query, call.action.sources[0].url) == (SEARCH.query, SEARCH.url)
    [[text]] = [item.content for item in output if item.type == "message"]
    [cited] = text.annotations
    assert (text.text[cited.start_index : cited.end_index], cited.url) == ("at 6:40.", SEARCH.url)
    thread.say()
    thread.say()
    reply = fake.requests[-1].body["messages"][1]
    assert kinds(reply) == ["thinking", "server_tool_use", "web_search_tool_result", "text", "text"]
    assert reply["content"][-1]["citations"][0]["url"] == SEARCH.url
    assert len(fake.requests[-1].states) == 2 and not fake.refusals


def test_a_search_is_replayed_when_search_is_no_longer_on(start):
    fake, thread = start(model="claude-sonnet-4-6")
    fake.script(Reply("High is at 6:40.", search=SEARCH))
    thread.say(tools=[WEB])
    thread.say(tools=[])
    assert "web_search_tool_result" in kinds(fake.requests[-1].body["messages"][1])
    assert not fake.requests[-1].search and not fake.refusals


def test_another_account_s_search_results_do_not_end_the_thread(start):
    fake, thread = start(tools=[WEB])
    fake.script(Reply("High is at 6:40.", search=SEARCH))
    thread.say()
    fake.reject_state = True
    assert thread.say().status == thread.say().status == "completed"
    assert len(fake.refusals) == 1 and "High is at 6:40." in fake.requests[-1].texts


def test_a_paused_turn_goes_on_as_one_reply(start):
    fake, thread = start(tools=[TOOL, WEB])
    fake.script(
        Reply("High is at 6:40.", "Hm.", search=SEARCH, stop="continue", usage={"output": 5}),
        Reply(" Low is", stop="continue", usage={"output": 6}),
        Reply(" at noon.", "Again.", [LS], usage={"output": 7}),
    )
    response = thread.say()
    assert (response.status, response.usage.output_tokens) == ("completed", 18)
    assert response.output_text == "High is at 6:40. Low is at noon."
    assert response.usage.input_tokens == fake.requests[0].usage.input
    thread.answer()
    paused, whole = (seen.body["messages"][1]["content"] for seen in fake.requests[2:])
    assert whole[: len(paused)] == paused
    assert len(fake.requests[-1].states) == 2 and not fake.refusals


def test_pauses_are_bounded(start):
    fake, thread = start(tools=[WEB])
    fake.respond = lambda seen: Reply("More.", stop="continue")
    assert thread.say().status == "incomplete"
    assert len(fake.requests) == MAX_PAUSES + 1


@on_both_hosts
def test_images_and_pdfs_arrive_as_such(start, host):
    fake, thread = start(host)
    fake.script(Reply(calls=[LS]))
    thread.say([IMAGE, PDF])
    thread.answer([IMAGE, PDF])
    seen = fake.requests[-1]
    assert (seen.images, seen.files) == (2, 2)
    assert "image" in kinds(seen.body["messages"][2]["content"][0])


def test_bedrock_gets_no_search_and_no_image_beyond_its_limit(start):
    fake, thread = start("bedrock-claude", tools=[WEB])
    thread.say([IMAGE | {"image_url": "data:image/png;base64," + "A" * (6 << 20)}])
    [seen] = fake.requests
    assert (seen.path, seen.search, seen.images) == ("/anthropic/v1/messages", False, 0)
    assert "too large" in seen.texts[0]
    assert seen.headers["x-api-key"] == fake.key and "authorization" not in seen.headers


def test_schemas_that_the_service_would_refuse_are_adapted(start):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    fake, thread = start(tools=[TOOL | {"strict": True}, TOOL | {"name": "pick", "strict": True}])
    thread.fields["tools"][1]["parameters"] = schema
    fake.script('{"n":1}')
    assert thread.say(text=as_json(schema)).output_text == '{"n":1}'
    [seen] = fake.requests
    assert seen.schema["additionalProperties"] is False
    assert [tool.get("strict") for tool in seen.body["tools"]] == [True, None]


@on_both_hosts
def test_a_recursive_schema_is_answered_through_a_tool(start, host):
    fake, thread = start(host, text=as_json(TREE))
    tree = {"children": [{"children": []}]}
    fake.respond = lambda seen: Reply("Here.", "Hm.", [Call(list(seen.tools)[-1], tree)])
    for _ in range(2):
        response = thread.say()
        assert json.loads(response.output_text) == tree and response.usage.output_tokens
    assert len(fake.requests[-1].states) == 1 and not fake.refusals


def test_a_schema_beside_search_is_answered_through_a_tool(start):
    fake, thread = start(tools=[WEB], text=as_json(TOOL["parameters"]))
    fake.respond = lambda seen: Reply("So.", calls=[Call(*seen.tools, LS.arguments)], search=SEARCH)
    for _ in range(2):
        assert json.loads(thread.say().output_text) == LS.arguments
    assert fake.requests[-1].search and not fake.refusals


@on_both_hosts
def test_the_provider_counts_the_prompt(upstream, serve, host):
    provider = upstream(host)
    gateway = serve(provider)
    asked = {"model": gateway.model, "input": "Count me. " * 9, "tools": [TOOL]}
    counted = gateway.openai.responses.input_tokens.count(**asked).input_tokens
    assert provider.fake.lookups[-1].path.endswith(("/count_tokens", "/count-tokens"))
    assert counted == gateway.openai.responses.create(**asked).usage.input_tokens


def test_every_page_of_the_listing_is_read_and_corrects_the_table(upstream, serve):
    small = {"id": "claude-saga-7", "max_tokens": 9_000}
    retired = {"id": "claude-opus-4-1", "lifecycle": "retired"}
    provider = upstream("messages", models=["claude-opus-5-6", retired, small])
    provider.fake.page_size = 1
    gateway = serve(provider)
    names = [model["id"] for model in gateway.http.get("/models").json()["data"]]
    assert names[:-1] == ["anthropic/claude-opus-5-6", "anthropic/claude-saga-7"]
    gateway.stream(model="anthropic/claude-saga-7")
    assert provider.fake.requests[0].body["max_tokens"] == 9_000
