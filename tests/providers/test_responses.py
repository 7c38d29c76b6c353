"""Responses upstreams through the gateway, with the official client, against the strict fake."""

import pytest

from tests.fakes import Call, Reply, ResponsesFake, Search, Usage, sdk_types

EMPTY = {"type": "object", "properties": {}}
GRAMMAR = {"type": "grammar", "syntax": "regex", "definition": ".*"}
RUN = {"type": "custom", "name": "run", "description": "Runs.", "format": GRAMMAR}
FIND = {"type": "function", "name": "find", "parameters": EMPTY, "strict": False}
DOCS = {"type": "namespace", "name": "docs", "description": "Docs.", "tools": [FIND]}
SEARCH = {"type": "tool_search", "execution": "client", "description": "S.", "parameters": EMPTY}
CACHED = {"type": "web_search", "external_web_access": False, "search_context_size": "low"}
ASK = {"role": "user", "content": "Look."}


@pytest.fixture
def connect(stack, serve):
    """Gives a fake of that dialect, and the client of a gateway whose model `m` leads to it."""

    def start(dialect, model=None):
        fake = stack.enter_context(ResponsesFake(dialect))
        url = fake.url.removesuffix("/v1") if dialect == "azure" else fake.url
        toml = (
            f'aliases.m = "up/{model or fake.model}"\n[providers.up]\nbase_url = "{url}"\n'
            f'dialect = "{"responses" if dialect == "plain" else dialect}"\nkey_env = "UP_KEY"'
        )
        return fake, serve(env={"UP_KEY": fake.key}, toml=toml).openai

    return start


def output(call, kind="function_call"):
    return {"type": f"{kind}_output", "call_id": call.call_id, "output": "ok"}


@pytest.mark.parametrize("dialect", ["openai", "azure"])
def test_openai_keeps_its_own_tools_reasoning_and_searches(connect, dialect):
    fake, client = connect(dialect)
    calls = [Call("run", 'say "é"\n'), Call("find", {"q": 1}, namespace="docs")]
    search = Search("q", "https://example.com", "T")
    usage = Usage(input=90, output=9, cache_read=50, cache_write=30, reasoning=4)
    fake.script(Reply("Found it.", "Think.", calls, search=search, usage=usage))
    fields = {"model": "m", "tools": [RUN, DOCS, CACHED], "prompt_cache_key": "thread"}
    fields |= {"text": {"verbosity": "low"}, "reasoning": {"summary": "auto"}}
    first = client.responses.create(input=[ASK], **fields)
    *_, run, find = first.output
    assert (run.type, run.input) == ("custom_tool_call", 'say "é"\n')
    assert (find.namespace, find.name) == ("docs", "find")
    message = next(item for item in first.output if item.type == "message")
    assert (message.phase, message.content[0].annotations[0].url) == ("commentary", search.url)
    cache = first.usage.input_tokens_details
    assert (first.usage.total_tokens, cache.cached_tokens, cache.cache_write_tokens) == (99, 50, 30)

    answers = [output(run, "custom_tool_call"), output(find)]
    client.responses.create(input=[ASK, *first.output, *answers], **fields)
    seen = fake.requests[1]
    assert [item["type"] for item in seen.body["input"]] == [
        *("message", "reasoning", "web_search_call", "message"),
        *("custom_tool_call", "function_call", "custom_tool_call_output", "function_call_output"),
    ]
    assert seen.body["input"][3]["phase"] == "commentary"
    assert len(seen.states) == 1
    assert seen.body.items() >= (fields | {"model": fake.model, "store": False}).items()
    assert not any(item.id.encode() in seen.raw for item in first.output)
    sdk_types.validate("responses", seen.body)
    assert not fake.refusals


@pytest.mark.parametrize(("dialect", "model"), [("openai", None), ("plain", "gpt-6.2-sol")])
def test_instructions_are_read_from_the_cache(connect, dialect, model):
    fake, client = connect(dialect, model)
    fields = {"model": "m", "instructions": "Be brief. " * 600}
    first = client.responses.create(input=[ASK], **fields)
    second = client.responses.create(input=[ASK, *first.output, ASK], **fields)
    assert second.usage.input_tokens_details.cached_tokens == first.usage.input_tokens
    sdk_types.validate("responses", fake.requests[1].body)


def test_a_tool_found_mid_thread_can_be_called(connect):
    fake, client = connect("openai")
    fake.script(
        Reply(calls=[Call("tool_search", {"query": "docs"})]),
        Reply(calls=[Call("find", {}, namespace="docs")]),
    )
    (search,) = client.responses.create(model="m", input=[ASK], tools=[SEARCH]).output
    assert (search.type, search.arguments) == ("tool_search_call", {"query": "docs"})
    loaded = DOCS | {"tools": [FIND | {"defer_loading": True}]}
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [loaded]}
    (call,) = client.responses.create(model="m", input=[ASK, search, found], tools=[SEARCH]).output
    assert (call.namespace, call.name) == ("docs", "find")
    assert fake.requests[1].body["tools"] == [SEARCH, DOCS]
    assert not fake.refusals


def test_other_servers_get_plain_functions_and_their_reasoning_back(connect):
    fake, client = connect("plain")
    fake.script(Reply("", "Think.", [Call("run", {"input": "x"}), Call("docs__find", {})]))
    fields = {"model": "m", "tools": [RUN, DOCS, SEARCH, CACHED]}
    first = client.responses.create(input=[ASK], **fields)
    _, run, find = first.output
    assert (run.input, find.namespace, find.name) == ("x", "docs", "find")
    answers = [output(run, "custom_tool_call"), output(find)]
    client.responses.create(input=[ASK, *first.output, *answers], **fields)
    seen = fake.requests[1]
    assert (len(seen.tools), len(seen.states), seen.search) == (3, 1, False)
    assert not fake.refusals


@pytest.mark.parametrize(
    ("model", "lowest", "window", "kinds"),
    [
        ("gpt-6.3-astra", "low", 922_000, ["custom", "namespace"]),
        ("gpt-7", "low", 922_000, ["custom", "namespace"]),
        ("my-deployment", "low", None, ["custom", "namespace"]),
        ("gpt-6-luna", "none", 922_000, ["custom", "namespace"]),
        ("gpt-5.4-mini", "none", 272_000, ["custom", "namespace"]),
        ("gpt-5.1", "none", 272_000, ["custom", "function"]),
    ],
)
def test_each_family_gets_a_request_that_it_takes(connect, model, lowest, window, kinds):
    fake, client = connect("openai", model)
    fields = {"reasoning": {"effort": "none"}, "temperature": 0.2, "tools": [RUN, DOCS]}
    client.responses.create(model="m", input="Hello.", **fields)
    (seen,) = fake.requests
    assert seen.body["reasoning"] == {"effort": lowest}
    assert [tool["type"] for tool in seen.body["tools"]] == kinds
    assert client.models.retrieve("m").context_window == window


@pytest.mark.parametrize(("dialect", "asked"), [("openai", 1), ("azure", 0)])
def test_tokens_are_counted_upstream_where_that_is_offered(connect, dialect, asked):
    fake, client = connect(dialect)
    count = client.responses.input_tokens.count(model="m", input="Hello.", tools=[RUN])
    lookups = [seen for seen in fake.lookups if seen.method == "POST"]
    assert [seen.prompt.tokens for seen in lookups] == [count.input_tokens] * asked
