"""Each row makes one change to a good request, and names the refusal that it earns."""

import copy
import json
import re

import pytest

from tests.fakes import (
    BedrockFake,
    ChatFake,
    GeminiFake,
    MessagesFake,
    OllamaFake,
    Refusal,
    Reply,
    ResponsesFake,
)

GONE = object()
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}}
ASK = {"role": "user", "content": "Hi"}
MARK = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
HOUR = MARK | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
ID = "abcdefghi"


def edited(body, changes):
    """Set dotted paths. An index one past a list's end appends."""
    body = copy.deepcopy(body)
    for path, value in changes.items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        node = body
        for step in steps:
            node = node[step] if isinstance(node, list) else node.setdefault(step, {})
        if value is GONE:
            del node[last]
        elif last == len(node):
            node.append(value)
        else:
            node[last] = value
    return body


def refuses(fake, good, changes, message):
    fake.check(good)
    changes = dict(changes)
    model = changes.pop("@model", None)
    with pytest.raises(Refusal, match=re.escape(message)):
        fake.check(edited(good, changes), model=model)


CHAT_CALL = {"id": ID, "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT = {
    "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
    "messages": [
        ASK,
        {"role": "assistant", "tool_calls": [CHAT_CALL]},
        {"role": "tool", "tool_call_id": ID, "content": "ok"},
    ],
}
SIGNED = {"type": "reasoning.text", "text": "x", "signature": "AAAA"}


@pytest.mark.parametrize(
    ("dialect", "changes", "message"),
    [
        ("openai", {"messages.2": ASK}, "must be followed by tool messages"),
        ("openai", {"messages.1": ASK}, "must be a response to"),
        ("openai", {"messages.1.tool_calls": []}, "empty array"),
        ("openai", {"messages.1.tool_calls": GONE}, "either content or tool_calls"),
        ("openai", {"messages.1.tool_calls.0.id": "x" * 41}, "Tool call id"),
        ("openai", {"messages.2.content": [{"type": "image_url"}]}, "not allowed for 'tool'"),
        ("openai", {"tools": []}, "empty array"),
        ("openai", {"tools": CHAT["tools"] * 129}, "too long"),
        ("openai", {"tools": GONE, "tool_choice": "auto"}, "only allowed when 'tools'"),
        ("openai", {"tools.0.function.name": "a.b"}, "does not match"),
        ("openai", {"tools.0.function.parameters.anyOf": []}, "at the top level"),
        ("openai", {"tools.0.function.strict": True}, "additionalProperties"),
        ("openai", {"stream_options": {}}, "only allowed when 'stream'"),
        ("openai", {"max_tokens": 9}, "max_completion_tokens"),
        ("openai", {"temperature": 0}, "'temperature'"),
        ("openai", {"reasoning_effort": None}, "null"),
        ("openai", {"model": "gpt-6-sol"}, "Function tools"),
        ("openrouter", {"reasoning.effort": "none"}, "Reasoning is mandatory"),
        ("openrouter", {"messages.0.content": [MARK] * 5}, "maximum of 4"),
        ("openrouter", {"messages.1.reasoning_details": [SIGNED]}, "Invalid `signature`"),
        ("deepseek", {"messages.1.reasoning_content": GONE}, "must be passed back"),
        ("deepseek", {"messages.0.role": "developer"}, "unknown variant"),
        ("deepseek", {"tools.0.type": "custom"}, "unknown variant"),
        ("deepseek", {"tool_choice": "required"}, "tool_choice"),
        ("deepseek", {"response_format.type": "json_schema"}, "unavailable"),
        ("kimi", {"messages.1.reasoning_content": ""}, "reasoning_content is missing"),
        ("kimi", {"temperature": 0.5}, "only 1"),
        ("kimi", {"thinking.type": "disabled"}, "cannot be disabled"),
        ("kimi", {"tool_choice.function.name": "f"}, "tool_choice"),
        ("glm", {"model": "glm-5.3", "reasoning_effort": "medium"}, "'medium'"),
        ("groq", {"messages.1.reasoning_content": "x"}, "'reasoning_content' is unsupported"),
        ("groq", {"response_format.type": "json_object"}, "cannot be combined"),
        ("mistral", {"seed": 1}, "Extra inputs"),
        ("mistral", {"messages.1.tool_calls.0.id": "call_1"}, "Tool call id"),
        ("vllm", {"messages.3": ASK | {"role": "system"}}, "must be at the beginning"),
        ("llamacpp", {"messages.1.tool_calls.0.function.arguments": "{"}, "invalid tool call"),
    ],
)
def test_chat(dialect, changes, message):
    fake = ChatFake(dialect)
    thought = {"messages.1.reasoning_content": "x"} if dialect in ("deepseek", "kimi") else {}
    refuses(fake, edited(CHAT, {"model": fake.model} | thought), changes, message)


RESULT = {"type": "tool_result", "tool_use_id": ID, "content": "ok"}
MESSAGES = {
    "model": "claude-sonnet-5-6",
    "max_tokens": 2000,
    "tools": [{"name": "f", "input_schema": SCHEMA}],
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": ID, "name": "f", "input": {}}],
        },
        {"role": "user", "content": [RESULT]},
    ],
}
HAIKU = {"model": "claude-haiku-4-5-20251001"}
BUDGET = HAIKU | {"thinking": {"type": "enabled", "budget_tokens": 1024}}
BITMAP = {"type": "image", "source": {"type": "base64", "media_type": "image/bmp", "data": "AAAA"}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_tokens": GONE}, "Field required"),
        (HAIKU | {"max_tokens": 64_001}, "maximum allowed"),
        ({"seed": 1}, "Extra inputs are not permitted"),
        ({"thinking": {"type": "adaptive", "block_binding": {}}}, "Extra inputs"),
        ({"thinking.type": "disabled"}, "is not supported for this model"),
        (HAIKU | {"thinking.type": "adaptive"}, "adaptive thinking is not supported"),
        (HAIKU | {"thinking": {"type": "disabled", "display": "summarized"}}, "display"),
        (HAIKU | {"output_config.effort": "low"}, "effort"),
        (HAIKU | {"temperature": 1, "top_p": 1}, "cannot both"),
        (BUDGET | {"max_tokens": 1024}, "must be greater"),
        (BUDGET | {"temperature": 0}, "only be set to 1"),
        (BUDGET | {"tool_choice.type": "any"}, "forces tool use"),
        ({"tool_choice.type": "any"}, "not supported"),
        ({"temperature": 1}, "not supported"),
        ({"messages.3": ASK | {"role": "assistant"}}, "assistant message prefill"),
        (HAIKU | {"messages.3": {"role": "assistant", "content": "x "}}, "trailing whitespace"),
        (HAIKU | {"messages.3": ASK | {"role": "system"}}, "Unexpected role"),
        ({"messages.2": ASK}, "ids were found without"),
        ({"messages.2.content": [MARK, RESULT]}, "ids were found without"),
        ({"messages.1": ASK}, "unexpected `tool_use_id`"),
        ({"messages": MESSAGES["messages"] * 2}, "must be unique"),
        ({"messages.1.content.0.id": "a:b"}, "should match"),
        ({"messages.1.content.0.input": "{}"}, "dictionary"),
        ({"messages.0.content": " "}, "text content blocks must be non-empty"),
        ({"messages.2.content.0.content": []}, "empty list"),
        ({"messages.0.content": [BITMAP]}, "media_type"),
        ({"tools": MESSAGES["tools"] * 2}, "must be unique"),
        ({"tools.0.input_schema.oneOf": []}, "at the top level"),
        ({"tools.0.strict": True}, "additionalProperties"),
        ({"tools.0.strict": True, "tools.0.input_schema.additionalProperties": False}, "minimum"),
        ({"system": [MARK] * 4, "cache_control.type": "ephemeral"}, "maximum of 4"),
        ({"system": [MARK, HOUR]}, "must not come after"),
    ],
)
def test_messages(changes, message):
    refuses(MessagesFake(), MESSAGES, changes, message)


def thread(fake, model):
    """Three assistant turns, each with a thinking block that the fake signed."""
    body = {"model": model, "max_tokens": 9, "system": "Be brief.", "messages": [ASK]}
    for _ in range(3):
        wire = b"".join(fake.frames(Reply(signed=True), body)).decode()
        signature = re.search(r'"signature":"([^"]+)"', wire)[1]
        thought = {"type": "thinking", "thinking": "", "signature": signature}
        turn = {"role": "assistant", "content": [thought, {"type": "text", "text": "Yes"}]}
        body["messages"] += [turn, ASK]
    return json.loads(json.dumps(body))


@pytest.mark.parametrize(
    "changes",
    [
        {"system": "Be long."},
        {"tools": MESSAGES["tools"]},
        {"messages.2.content": "Ho"},
        {"messages.3.content.0": GONE},
    ],
)
def test_only_bound_models_tie_thinking_to_its_prefix(changes):
    fake = MessagesFake()
    good = thread(fake, fake.model)
    refuses(fake, good, changes, "bound to a different conversation")
    assert fake.check(edited(thread(fake, "claude-opus-4-8"), changes)).states
    drop = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    assert len(fake.check(edited(good, changes | {"thinking": drop}), headers=beta).states) < 2


@pytest.mark.parametrize(
    ("changes", "states"),
    [
        ({"messages.1.content.0": GONE}, 2),
        ({"messages.5.content.0": GONE}, 2),
        ({"system": [MARK | {"text": "Be brief."}]}, 3),
    ],
)
def test_what_binding_allows(changes, states):
    fake = MessagesFake()
    assert len(fake.check(edited(thread(fake, fake.model), changes)).states) == states


def test_thinking_cannot_be_edited():
    fake = MessagesFake()
    changes = {"messages.1.content.0.thinking": "x"}
    refuses(fake, thread(fake, "claude-opus-4-8"), changes, "cannot be modified")


SKIP = {"thoughtSignature": "skip_thought_signature_validator"}
GEMINI = {
    "tools": [{"functionDeclarations": [{"name": "f"}]}],
    "contents": [
        {"role": "user", "parts": [{"text": "Hi"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}} | SKIP]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}}}]},
    ],
}
THINKING, DECLARED = "generationConfig.thinkingConfig", "tools.0.functionDeclarations.0"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stream": True}, "Unknown name"),
        ({"contents": []}, "not specified"),
        ({"contents.0.role": "system"}, "valid role"),
        ({"contents.0.parts.0.text": ""}, "empty text"),
        ({"contents.0": GONE}, "immediately after a user turn"),
        ({"contents.2.parts.0": {"text": "x"}}, "number of function response parts is equal to"),
        ({"contents.2.parts.1": {"text": "x"}}, "ending with a model turn"),
        ({"contents.3": {"role": "model", "parts": [{"text": "x"}]}}, "ending with a model turn"),
        ({"contents.2.parts.0.functionResponse.id": "x"}, "match name and id"),
        ({"contents.2.parts.0.functionResponse.response.a.$ref": "x"}, "$ref"),
        ({"contents.1.parts.0.thoughtSignature": GONE}, "missing a thought_signature"),
        ({"contents.1.parts.0.thoughtSignature": "AAAA"}, "Corrupted thought signature"),
        ({f"{DECLARED}.name": "1f"}, "Invalid function name"),
        ({f"{DECLARED}.parameters": {"const": 1}}, "Unknown name"),
        ({f"{DECLARED}.parametersJsonSchema.type": "array"}, "type object"),
        ({"tools": GONE, "toolConfig.functionCallingConfig.mode": "AUTO"}, "without function"),
        ({"tools.1": {"googleSearch": {}}}, "include_server_side_tool_invocations"),
        ({f"{THINKING}.thinkingLevel": "MINIMAL"}, "not supported"),
        ({f"{THINKING}.thinkingLevel": "LOW", "@model": "gemini-2.5-pro"}, "not supported"),
        ({THINKING: {"thinkingLevel": "LOW", "thinkingBudget": 9}}, "only one of"),
        ({"generationConfig.presencePenalty": 1}, "presencePenalty"),
    ],
)
def test_gemini(changes, message):
    refuses(GeminiFake(), GEMINI, changes, message)


CONVERSE = {
    "toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]},
    "messages": [
        {"role": "user", "content": [{"text": "Hi"}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": ID, "name": "f", "input": {}}}],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": ID, "content": [{"text": "k"}]}}],
        },
    ],
}
LLAMA = {"@model": "us.meta.llama4-scout"}
OUTPUT = "messages.2.content.0.toolResult.content"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"@model": "anthropic.claude-opus-5"}, "with on-demand throughput"),
        ({"toolConfig": GONE}, "toolConfig field must be defined"),
        ({"toolConfig.toolChoice.none": {}}, "extraneous key [none]"),
        ({"toolConfig.tools.0.toolSpec.description": ""}, "must not be empty"),
        ({"toolConfig.tools.0.toolSpec.name": "_f"}, "pattern"),
        ({"messages.0": GONE}, "must start with a user"),
        ({"messages.3": CONVERSE["messages"][0]}, "must alternate"),
        ({"messages.0.content.0.image": {}}, "exactly one"),
        ({"messages.1.content.0": {"text": "x"}}, "exceeds the number of toolUse blocks"),
        ({"messages.2.content.0": {"text": "x"}}, "Expected toolResult"),
        ({OUTPUT: []}, "is empty"),
        ({OUTPUT: [{"text": " "}]}, "is blank"),
        ({OUTPUT: [{"json": []}]}, "must be an object"),
        (LLAMA | {OUTPUT: [{"image": {}}]}, "image field"),
        (LLAMA | {"messages.1.content.1": {"text": "x"}}, "cannot be provided in the same turn"),
        (LLAMA | {"messages.2.content.1": {"text": "x"}}, "cannot be provided in the same turn"),
        (LLAMA | {"messages.2.content.1": {"cachePoint": {"type": "default"}}}, "prompt caching"),
        ({"inferenceConfig.temperature": 2}, "between 0 and 1"),
        ({"@model": BedrockFake.claude_model, "inferenceConfig.topP": 1}, "not supported"),
        ({"outputConfig.textFormat.structure.jsonSchema.schema": {}}, "must be a string"),
    ],
)
def test_converse(changes, message):
    refuses(BedrockFake(), CONVERSE, changes, message)


FUNCTION = {"type": "function", "name": "f", "parameters": SCHEMA}
RESPONSES = {
    "model": "gpt-6.3-astra",
    "tools": [FUNCTION],
    "input": [
        ASK,
        {"type": "function_call", "call_id": ID, "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": ID, "output": "ok"},
    ],
}
NAMESPACE = {"type": "namespace", "name": "n", "description": "N", "tools": [FUNCTION]}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


@pytest.mark.parametrize(
    ("dialect", "changes", "message"),
    [
        ("openai", {"input.2": GONE}, "No tool output found"),
        ("openai", {"input.1": GONE}, "No tool call found"),
        ("openai", {"input.1.id": "call_1"}, "begins with 'fc'"),
        ("openai", {"input.1.id": "fc_" * 22}, "too long"),
        ("openai", {"input.0": THOUGHT}, "not found"),
        ("openai", {"input.0": THOUGHT | {"encrypted_content": "x"}}, "could not be verified"),
        ("openai", {"tools": [NAMESPACE]}, "Missing namespace"),
        ("openai", {"reasoning.effort": "none"}, "not supported"),
        ("azure", {"context_management": []}, "Unknown parameter"),
        ("azure", {"input.0": {"type": "additional_tools", "tools": [NAMESPACE]}}, "namespace"),
        ("plain", {"tools.0.type": "custom"}, "unknown variant"),
        ("plain", {"input.1.type": "custom_tool_call"}, "Invalid value"),
        ("plain", {"tools": GONE, "tool_choice": "auto"}, "no tools"),
    ],
)
def test_responses(dialect, changes, message):
    refuses(ResponsesFake(dialect), RESPONSES, changes, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"think": True}, "does not support thinking"),
        ({"tools": CHAT["tools"]}, "does not support tools"),
        ({"tool_choice": "auto"}, "ignored"),
        ({"messages.0.images": ["data:image/png;base64,AAAA"]}, "illegal base64"),
        ({"messages.0.tool_calls": [CHAT_CALL]}, "invalid tool call arguments"),
        ({"messages.1": ASK | {"role": "system"}}, "must be at the beginning"),
    ],
)
def test_ollama(changes, message):
    fake = OllamaFake(models=[{"id": "m", "capabilities": ["completion"]}])
    refuses(fake, {"model": "m", "messages": [ASK]}, changes, message)
