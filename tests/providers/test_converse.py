"""Bedrock's other models through the gateway."""

import asyncio
import json

import pytest

from respgate.core.model import Provider
from respgate.providers.converse import ADAPTER
from tests.fakes import BedrockFake, Call, Reply, sdk_types
from tests.providers.thread import IMAGE, PDF, TOOL, TREE, Thread, as_json

LS = Call("ls", {"path": "."})
NOVA = BedrockFake.model
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
OSS = "openai.gpt-oss-120b-1:0"
GPT = "global.openai.gpt-6.3-astra"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
OTHERS = [
    *("global.amazon.ergo-1.0", "global.moonshotai.kimi-k3", "us.amazon.nova-micro-v1:0"),
    *("us.writer.palmyra-x5-v1:0", "us.mistral.pixtral-large-2502-v1:0", "acme.unheard-of-v9"),
]


@pytest.fixture
def start(upstream, serve):
    """Gives a fake and a thread on it. Every request must fit botocore's service model."""
    fakes = []

    def make(model=NOVA, **fields):
        provider = upstream("converse", model=model)
        fakes.append(provider.fake)
        return provider.fake, Thread(serve(provider), **fields)

    yield make
    for fake in fakes:
        assert not fake.refusals
        for seen in fake.requests:
            sdk_types.validate("converse", seen.body)


def kinds(message):
    return [next(iter(block)) for block in message["content"]]


@pytest.mark.parametrize("model", [NOVA, LLAMA, OSS, GPT, ARN, *OTHERS])
def test_every_family_takes_a_tool_loop_and_its_compaction(start, model):
    controls = {"reasoning": {"effort": "high"}, "temperature": 1.5, "top_p": 0.5}
    fake, thread = start(model, instructions="Be brief.", **controls)
    fake.script(Reply("Looking.", "Hm.", [LS, Call("ls", {})]), Reply(calls=[LS]))
    thread.say(tool_choice="required")
    thread.answer([{"type": "input_text", "text": "a.png"}, IMAGE], then="And hurry.")
    thread.answer("")
    assert fake.requests[-1].model == model
    assert [call.arguments for call in fake.requests[-1].calls] == [LS.arguments, {}, LS.arguments]
    assert thread.say("Summarise.", tools=[]).status == "completed"
    assert "toolConfig" not in fake.requests[-1].body


def test_an_unknown_model_is_not_left_with_bedrocks_small_default_limit(start):
    fake, thread = start(ARN)
    thread.say()
    assert fake.requests[0].body["inferenceConfig"]["maxTokens"] > 4_096


def test_every_kind_of_reasoning_returns_in_its_place(start):
    fake, thread = start()
    fake.script(Reply("Looking.", "Hé.", [LS], redacted=True), Reply(signed=True, calls=[LS]))
    assert thread.say().output[0].summary[0].text == "Hé."
    thread.answer()
    thread.answer()
    messages = fake.requests[-1].body["messages"]
    assert kinds(messages[1]) == ["reasoningContent", "reasoningContent", "text", "toolUse"]
    assert len(fake.requests[-1].states) == 3


def test_reasoning_is_only_shown_for_a_model_that_refuses_it_back(start):
    fake, thread = start("us.deepseek.r1-v1:0")
    fake.script(Reply("Yes.", "Hm."))
    assert thread.say().output[0].summary[0].text == "Hm."
    thread.say()
    assert not fake.requests[-1].states


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        (NOVA, "low", {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
        (NOVA, "none", None),
        (GPT, "high", {"reasoning": {"effort": "high"}}),
        (OSS, "xhigh", {"reasoning_effort": "high"}),
        (LLAMA, "high", None),
    ],
)
def test_effort_takes_each_family_s_own_form(start, model, effort, fields):
    fake, thread = start(model)
    thread.say(reasoning={"effort": effort})
    assert fake.requests[0].body.get("additionalModelRequestFields") == fields


def test_nova_reads_its_cache_and_gets_no_point_after_a_result(start):
    fake, thread = start(instructions="Work carefully. " * 500)
    fake.script(Reply(calls=[LS] * 30))
    first = thread.say().usage
    assert thread.answer().usage.input_tokens_details.cached_tokens == first.input_tokens
    assert "cachePoint" not in kinds(fake.requests[-1].body["messages"][-1])


def test_a_model_that_caches_everywhere_reads_the_whole_previous_prompt(upstream, serve):
    toml = '[providers.bedrock]\nfacts.cache_places = ["tools", "system", "messages", "results"]'
    provider = upstream("converse", model=ARN)
    provider.fake.respond = lambda seen: Reply(calls=[LS] * 30)
    thread = Thread(serve(provider, toml=toml), instructions="Work carefully. " * 500)
    thread.say()
    previous = thread.answer().usage
    assert thread.answer().usage.input_tokens_details.cached_tokens == previous.input_tokens


def test_media_beyond_one_message_s_limits_becomes_notes(start):
    fake, thread = start()
    thread.say([IMAGE] * 21 + [PDF] * 6)
    thread.say([PDF])
    seen = fake.requests[-1]
    assert (seen.images, seen.files) == (20, 6)
    assert sum("Left out" in text for text in seen.texts) == 2
    blocks = [block for message in seen.body["messages"] for block in message["content"]]
    assert len({block["document"]["name"] for block in blocks if "document" in block}) == 6


def test_an_output_schema_is_native_where_it_can_be_and_else_a_tool(start):
    fake, thread = start(OSS, tools=[])
    fake.script('{"path":"."}')
    assert thread.say(text=as_json(TOOL["parameters"])).output_text == '{"path":"."}'
    assert fake.requests[0].schema == TOOL["parameters"] | {"additionalProperties": False}
    fake.respond = lambda seen: Reply(calls=[Call(next(iter(seen.tools)), {"children": []})])
    assert json.loads(thread.say(text=as_json(TREE)).output_text) == {"children": []}


@pytest.mark.parametrize("host", ["converse", "bedrock-claude"])
def test_a_role_needs_no_key(upstream, serve, host):
    provider = upstream(host)
    fake = provider.fake
    fake.session_token = "dummy-session-token"
    del provider.env["AWS_BEARER_TOKEN_BEDROCK"]
    env = {
        "RESPGATE_BEDROCK": "true",
        "AWS_ACCESS_KEY_ID": fake.access_key,
        "AWS_SECRET_ACCESS_KEY": fake.secret_key,
        "AWS_SESSION_TOKEN": fake.session_token,
    }
    gateway = serve(provider, env=env)
    assert gateway.stream().status == "completed"
    assert provider.model in [model["id"] for model in gateway.http.get("/models").json()["data"]]
    for seen in fake.requests + fake.lookups:
        assert seen.headers["authorization"].startswith("AWS4-HMAC-SHA256")


def test_the_prompt_is_counted_for_the_model_behind_the_profile(upstream, serve):
    provider = upstream("converse")
    gateway = serve(provider)
    asked = {"model": gateway.model, "input": "Count me. " * 9, "tools": [TOOL]}
    counted = gateway.openai.responses.input_tokens.count(**asked).input_tokens
    assert provider.fake.lookups[-1].path == "/model/amazon.nova-2-lite-v1%3A0/count-tokens"
    assert counted == gateway.openai.responses.create(**asked).usage.input_tokens


def test_the_listing_holds_what_can_be_called_newest_first(upstream, serve):
    def released(day):
        return {"modelLifecycle": {"status": "ACTIVE", "startOfLifeTime": f"{day}T00:00:00Z"}}

    models = [
        {"id": NOVA, **released("2025-12-02")},
        {"id": "global.amazon.nova-canvas-v1:0", "outputModalities": ["IMAGE"]},
        {"id": GPT, "inputModalities": ["TEXT"], **released("2026-11-01")},
    ]
    provider = upstream("converse", model=GPT, models=models)
    provider.fake.page_size = 1
    gateway = serve(provider)
    names = [model["id"] for model in gateway.http.get("/models").json()["data"]]
    assert names[:-1] == [f"bedrock/{GPT}", f"bedrock/{NOVA}"]
    Thread(gateway).say([IMAGE])
    assert provider.fake.requests[0].images == 0


@pytest.mark.parametrize(
    ("runtime", "control"),
    [
        ("bedrock-runtime.eu-west-1.amazonaws.com", "bedrock.eu-west-1.amazonaws.com"),
        ("bedrock-runtime-fips.us-east-1.amazonaws.com", "bedrock-fips.us-east-1.amazonaws.com"),
        ("bedrock-runtime.proxy.test", "bedrock-runtime.proxy.test"),
    ],
)
def test_the_listing_comes_from_the_control_plane(runtime, control):
    asked = []

    async def fetch(call):
        asked.append(call.url.split("/")[2])
        return {}

    provider = Provider(
        name="b", dialect="bedrock", format="converse", base_url=f"https://{runtime}"
    )
    assert asyncio.run(ADAPTER.list_models(provider, fetch)) == {}
    assert asked == [control, control]
