"""Servers that we did not write. The model is tiny: it proves the wire formats, not the agent."""

import json

import httpx2
import openai
import pytest

pytestmark = pytest.mark.slow

QUESTION = "What is the capital of France? Answer in one word."
# Codex's opening prompt must fit the window, and be read in seconds on one core. It holds
# no date or scratch path, so that the tiny model gives the same reply on every run.
TRIMMED = """\
include_environment_context = false
include_permissions_instructions = false
skills.include_instructions = false
web_search = "disabled"
agents.enabled = false
features.goals = false
tools.experimental_request_user_input.enabled = false
"""


@pytest.fixture
def gateways(request, serve):
    """`gateways(route)` gives a gateway to a real engine, and the name of its model."""

    def start(route):
        url = request.getfixturevalue("ollama" if route == "ollama" else "llamacpp")
        env = {
            "chat": {"LLAMACPP_BASE_URL": f"{url}/v1"},
            "messages": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"},
            "ollama": {"OLLAMA_HOST": url},
        }[route]
        gateway = serve(env=env)
        provider = {"chat": "llamacpp", "messages": "anthropic", "ollama": "ollama"}[route]
        gateway.model = f"{provider}/smol"
        return gateway

    return start


@pytest.fixture(params=["chat", "messages", "ollama"])
def gateway(request, gateways):
    return gateways(request.param)


def test_the_sdk_streams_an_answer(gateway):
    with gateway.openai.responses.stream(model=gateway.model, input=QUESTION) as stream:
        deltas = [e.delta for e in stream if e.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert "Paris" in response.output_text == "".join(deltas)
    assert len(deltas) > 1
    assert 15 < response.usage.input_tokens < 40
    assert 0 < response.usage.output_tokens < 64


def test_the_output_limit_is_reported(gateway):
    response = gateway.stream("Tell a long story.", max_output_tokens=3).response
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert response["usage"]["output_tokens"] == 3


def test_a_history_with_tools_is_accepted(gateway):
    properties = {"city": {"oneOf": [{"type": "string"}, True]}, "anything": True}
    tool = {"type": "function", "name": "weather", "parameters": {"properties": properties}}
    history = [
        {"role": "user", "content": "What is the weather in Oslo?"},
        {
            "type": "function_call",
            "call_id": "a",
            "name": "weather",
            "arguments": '{"city":"Oslo"}',
        },
        {"type": "function_call_output", "call_id": "a", "output": "Snow. " * 50},
    ]
    response = gateway.stream(history, tools=[tool], max_output_tokens=3).response
    assert response["error"] is None
    assert response["usage"]["input_tokens"] > 100  # The result alone is that long.


def test_overflow_is_an_error(gateway):
    # One word to the gateway, so it is the engine that refuses.
    with pytest.raises(openai.BadRequestError) as raised:
        gateway.openai.responses.create(model=gateway.model, input="1" * 9000)
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize("route", ["chat", "ollama"])
def test_structured_output(gateways, route):
    gateway, city = gateways(route), {"enum": ["Paris", "Lyon"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    form = {"type": "json_schema", "name": "a", "schema": schema | {"additionalProperties": False}}
    assert json.loads(gateway.stream(QUESTION, text={"format": form}).text)["city"] in city["enum"]


@pytest.mark.parametrize(("route", "window"), [("chat", 4096), ("ollama", 8192)])
def test_the_true_window_is_listed(gateways, route, window):
    body = gateways(route).http.get("/models").json()
    assert body["data"][0]["context_window"] == body["models"][0]["context_window"] == window


def test_ollama_runs_with_the_listed_window_and_not_its_default(gateways, ollama):
    response = gateways("ollama").stream("1" * 600, max_output_tokens=1).response
    assert response["usage"]["input_tokens"] > 600
    assert httpx2.get(f"{ollama}/api/ps").json()["models"][0]["context_length"] == 8192


def test_codex_gets_an_answer_over_chat_completions(gateways, codex):
    gateway = gateways("chat")
    done = codex(gateway, gateway.model, config=TRIMMED).exec(QUESTION)
    assert done.answer.strip()  # Behind so long a prompt, it need not be right.
    assert not done.errors
    assert done.events[-1]["usage"]["input_tokens"] > 500
