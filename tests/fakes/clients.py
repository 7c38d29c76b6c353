"""Each official client behind one shape: `turn()` gives (text, call arguments, token counts)."""

import json

import anthropic
import boto3
import botocore.config
import botocore.exceptions
import openai
from google import genai

from tests.fakes import (
    BedrockFake,
    ChatFake,
    GeminiFake,
    MessagesFake,
    ResponsesFake,
)

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
ASK = {"role": "user", "content": "Hi"}


class OpenAI:
    error = openai.OpenAIError

    def __init__(self, fake, key=None):
        self.fake, self.history = fake, [ASK]
        self.client = openai.OpenAI(base_url=fake.url, api_key=key or fake.key, max_retries=0)

    def models(self):
        return [model.id for model in self.client.models.list()]


class Chat(OpenAI):
    format, make = "chat", ChatFake

    def turn(self):
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        with self.client.chat.completions.stream(
            model=self.fake.model,
            messages=self.history,
            tools=tools,
            stream_options={"include_usage": True},
        ) as stream:
            final = stream.get_final_completion()
        message, usage = final.choices[0].message, final.usage
        arguments = None
        for call in message.tool_calls or ():
            arguments = json.loads(call.function.arguments)
            function = {"name": call.function.name, "arguments": call.function.arguments}
            asked = {"id": call.id, "type": "function", "function": function}
            self.history += [
                {"role": "assistant", "content": message.content, "tool_calls": [asked]},
                {"role": "tool", "tool_call_id": call.id, "content": "ok"},
            ]
        return message.content, arguments, (usage.prompt_tokens, usage.completion_tokens)


class Responses(OpenAI):
    format, make = "responses", ResponsesFake

    def turn(self, search=False, tools=()):
        tools = [
            {"type": "function", "name": "read", "parameters": SCHEMA, "strict": False},
            *tools,
        ]
        tools += [{"type": "web_search"}] * search
        events = list(
            self.client.responses.create(
                model=self.fake.model, input=self.history, tools=tools, stream=True
            )
        )
        self.final = final = events[-1].response
        if final.error:
            raise openai.OpenAIError(final.error.message)
        for event in events:
            type(event).model_validate(event.to_dict())
        self.history += [item.to_dict() for item in final.output]
        arguments = None
        for call in (item for item in final.output if item.type == "function_call"):
            arguments = json.loads(call.arguments)
            result = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
            self.history.append(result)
        text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
        return text, arguments, (final.usage.input_tokens, final.usage.output_tokens)


class Messages:
    format, make, error = "messages", MessagesFake, anthropic.APIError

    def __init__(self, fake, key=None):
        self.fake, self.history = fake, [ASK]
        self.client = anthropic.Anthropic(base_url=fake.url, api_key=key or fake.key, max_retries=0)

    def models(self):
        return [model.id for model in self.client.models.list()]

    def turn(self, search=False):
        tools = [{"name": "read", "input_schema": SCHEMA}]
        tools += [{"name": "web_search", "type": "web_search_20250305"}] * search
        with self.client.messages.stream(
            model=self.fake.model, max_tokens=99, messages=self.history, tools=tools
        ) as stream:
            self.final = final = stream.get_final_message()
        anthropic.types.Message.model_validate(final.to_dict())
        self.history.append({"role": "assistant", "content": final.content})
        arguments = None
        for call in (block for block in final.content if block.type == "tool_use"):
            arguments = call.input
            result = {"type": "tool_result", "tool_use_id": call.id, "content": "ok"}
            self.history.append({"role": "user", "content": [result]})
        usage = final.usage
        read = (
            usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        )
        text = "".join(block.text for block in final.content if block.type == "text")
        return text, arguments, (read, usage.output_tokens)


class Gemini:
    format, make, error = "gemini", GeminiFake, genai.errors.APIError

    def __init__(self, fake, key=None):
        self.fake, self.history = fake, [{"role": "user", "parts": [{"text": "Hi"}]}]
        options = {"base_url": fake.url, "retry_options": {"attempts": 1}}
        self.client = genai.Client(api_key=key or fake.key, http_options=options)

    def models(self):
        return [model.name.removeprefix("models/") for model in self.client.models.list()]

    def turn(self, search=False):
        tools = [{"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}]
        config = {
            "tools": tools + [{"google_search": {}}] * search,
            "tool_config": {"include_server_side_tool_invocations": search},
            "thinking_config": {"include_thoughts": True, "thinking_level": "HIGH"},
        }
        chunks = list(
            self.client.models.generate_content_stream(
                model=self.fake.model, contents=self.history, config=config
            )
        )
        self.final, usage = chunks[-1].candidates[0], chunks[-1].usage_metadata
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        self.history.append({"role": "model", "parts": parts})
        arguments = None
        for call in (part.function_call for part in parts if part.function_call):
            arguments = call.args
            result = {"id": call.id, "name": call.name, "response": {"output": "ok"}}
            self.history.append({"role": "user", "parts": [{"function_response": result}]})
        text = "".join(part.text or "" for part in parts if not part.thought)
        output = usage.candidates_token_count + (usage.thoughts_token_count or 0)
        return text, arguments, (usage.prompt_token_count, output)


class Converse:
    format, make, error = "converse", BedrockFake, botocore.exceptions.ClientError

    def __init__(self, fake, key=None):
        self.fake, self.history = fake, [{"role": "user", "content": [{"text": "Hi"}]}]
        self.session = boto3.Session(fake.access_key, key or fake.secret_key, None, fake.region)
        self.client = self.connect("bedrock-runtime")

    def connect(self, service):
        config = botocore.config.Config(retries={"total_max_attempts": 1})
        return self.session.client(service, endpoint_url=self.fake.url, config=config)

    def models(self):
        pages = self.connect("bedrock").get_paginator("list_inference_profiles").paginate()
        return [
            p["inferenceProfileId"] for page in pages for p in page["inferenceProfileSummaries"]
        ]

    def turn(self):
        tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]}
        answer = self.client.converse_stream(
            modelId=self.fake.model, messages=self.history, toolConfig=tools
        )
        events = list(answer["stream"])
        deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]

        def joined(kind, field):
            return "".join(delta.get(kind, {}).get(field, "") for delta in deltas)

        text, arguments = "".join(delta.get("text", "") for delta in deltas), None
        for start in (e["contentBlockStart"] for e in events if "contentBlockStart" in e):
            call, arguments = start["start"]["toolUse"], json.loads(joined("toolUse", "input"))
            thought = {field: joined("reasoningContent", field) for field in ("text", "signature")}
            said = [{"reasoningContent": {"reasoningText": thought}}, {"text": text}]
            result = {"toolUseId": call["toolUseId"], "content": [{"text": "ok"}]}
            self.history += [
                {"role": "assistant", "content": [*said, {"toolUse": call | {"input": arguments}}]},
                {"role": "user", "content": [{"toolResult": result}]},
            ]
        usage = events[-1]["metadata"]["usage"]
        read = usage["inputTokens"] + usage["cacheReadInputTokens"] + usage["cacheWriteInputTokens"]
        return text, arguments, (read, usage["outputTokens"])
