"""What clients other than Codex get, and where a loop begins."""

import json

import pytest

from tests.codex.kit import said
from tests.fakes import Call, Reply
from tests.harness.gateway import AS_CODEX
from tests.replies.samples import forms
from tests.tools.kit import facts

PARAMETERS = {"type": "object", "properties": {"cmd": {"type": "string"}}}
TOOLS = [{"type": "function", "name": "exec_command", "parameters": PARAMETERS}]
SUPERVISED = {"x-respgate-supervise": "true"}


@pytest.fixture
def provider(upstream):
    return upstream("deepseek")


@pytest.fixture
def gateway(provider, serve):
    return serve(provider)


def history(*calls):
    """Each call is a tool's name, a command and a result."""
    items = [{"role": "user", "content": "Work."}]
    for number, (name, command, result) in enumerate(calls):
        call = {"call_id": f"c{number}", "name": name, "arguments": json.dumps({"cmd": command})}
        output = {"type": "function_call_output", "call_id": f"c{number}", "output": result}
        items += [{"type": "function_call", **call}, output]
    return items


def test_the_sdk_gets_a_call_that_was_left_in_text_on_every_format(each, serve):
    each.fake.script("I will look.\n" + forms("ls")["qwen-coder"])
    gateway = serve(each)

    with gateway.openai.responses.stream(model=each.model, input="Go.", tools=TOOLS) as stream:
        response = stream.get_final_response()

    assert response.output_text == "I will look.\n"
    assert (response.output[-1].name, response.output[-1].arguments) == (
        "exec_command",
        '{"cmd":"ls"}',
    )


def test_doubtful_markup_is_asked_for_again_in_the_same_response(provider, gateway):
    provider.fake.script('<tool_call>{"name": "invented"}</tool_call>', forms("ls")["hermes"])

    assert [item["type"] for item in gateway.stream(tools=TOOLS).items] == ["function_call"]


@pytest.mark.parametrize("headers", [None, AS_CODEX])
def test_text_beside_a_call_is_commentary_and_an_answer_is_final(each, serve, headers):
    each.fake.script(Reply("Looking.", calls=[Call("exec_command", {"cmd": "ls"})]), "Done.")
    gateway = serve(each)

    items = [item for _ in "12" for item in gateway.stream(tools=TOOLS, headers=headers).items]

    phases = [item["phase"] for item in items if item["type"] == "message"]
    assert phases == ["commentary", "final_answer"]


@pytest.mark.parametrize(
    ("fields", "ends_turn"),
    [
        ({}, True),
        ({"headers": SUPERVISED}, False),
        ({"headers": SUPERVISED, "max_output_tokens": 99}, True),
    ],
)
def test_a_cut_off_reply_says_so_and_goes_on_only_on_request(provider, gateway, fields, ends_turn):
    provider.fake.script(Reply("Hal", stop="length"))

    response = gateway.stream(tools=TOOLS, **fields).response

    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert response.get("end_turn", True) is ends_turn


def test_there_is_no_nudge_or_loop_stop_unless_the_client_asks(provider, gateway):
    provider.fake.respond = lambda seen: "Now I will write the file:"
    looping = history(*[("exec_command", "ls", "a")] * 40)

    assert "end_turn" not in gateway.post(looping, tools=TOOLS).json()

    for first, reminder in ((looping, "You keep making"), ("Work.", "named a next step")):
        asked = gateway.post(first, tools=TOOLS, headers=SUPERVISED).json()
        assert asked["end_turn"] is False
        gateway.post([], previous_response_id=asked["id"], tools=TOOLS, headers=SUPERVISED)
        assert reminder in said(provider.fake.requests[-1])


RUN = "exec_command"


@pytest.mark.parametrize(
    ("calls", "is_loop"),
    [
        ([(RUN, "ls", "a")] * 4, True),
        ([(RUN, "ls", "a")] * 3, False),
        ([(RUN, "ls", "a"), (RUN, "cat a", "b")] * 4, True),
        ([(RUN, "ls", str(n)) for n in range(9)], False),
        ([call for n in range(9) for call in ((RUN, f"edit {n}", ""), (RUN, "test", "no"))], False),
        ([(RUN, "sleep 30; gh run view", "queued")] * 9, False),
        ([("list_agents", "", "busy"), ("wait_agent", "", '{"timed_out":true}')] * 9, False),
        ([("write_stdin", "", "Process running with session ID 7")] * 9, False),
        ([("write_stdin", "", "Unknown process id 7")] * 9, True),
    ],
)
def test_what_is_a_loop(provider, gateway, calls, is_loop):
    response = gateway.post(history(*calls), tools=TOOLS, headers=AS_CODEX).json()

    assert (response.get("end_turn") is False) == is_loop
    assert len(provider.fake.requests) == (not is_loop)


@pytest.mark.parametrize(("path", "is_loop"), [("{}.txt", False), ("same.txt", True)])
def test_calls_to_a_built_in_tool_are_told_apart(gateway, path, is_loop):
    items = history()
    for number in range(4):
        call = {"call_id": f"c{number}", "status": "completed"}
        operation = {"type": "delete_file", "path": path.format(number)}
        items.append({"type": "apply_patch_call", "operation": operation, **call})
        items.append({"type": "apply_patch_call_output", **call})

    response = gateway.post(items, tools=[{"type": "apply_patch"}], headers=SUPERVISED).json()

    assert (response["status"], "end_turn" in response) == ("completed", is_loop)


def test_a_fact_turns_the_loop_stop_off(provider, serve):
    gateway = serve(provider, toml=facts(provider, stop_loops="false"))

    response = gateway.post(history(*[(RUN, "ls", "a")] * 9), tools=TOOLS, headers=AS_CODEX).json()

    assert ("end_turn" in response, len(provider.fake.requests)) == (False, 1)


@pytest.mark.parametrize("name", ["messages", "gemini", "responses", "deepseek", "ollama"])
def test_bare_json_is_a_call_only_from_an_open_model(name, upstream, serve):
    provider, is_open = upstream(name), name in ("deepseek", "ollama")
    provider.fake.script(f"The payload is:\n{forms('ls')['json']}")

    assert bool(serve(provider).stream(tools=TOOLS).calls) == is_open
