"""Runs one adapter with no gateway and no network."""

import asyncio
import json

import msgspec

from respgate.core import events
from respgate.core.conversation import (
    Message,
    ProviderState,
    Request,
    Source,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from respgate.core.model import Model, Provider
from respgate.providers import adapter_for
from respgate.transforms.prepare import prepare_request

PNG = "data:image/png;base64,iVBORw0KGgo="
PDF = "data:application/pdf;base64,JVBERi0xLjc="
QUESTION = Message("user", (Text("Go on."),))
LS = Tool("ls", "Lists.", {"type": "object", "properties": {}}, Source("function", "ls"))


def sse(*values):
    return b"".join(b"data: " + json.dumps(value).encode() + b"\r\n\r\n" for value in values)


def only(kind, found):
    return [event for event in found if type(event) is kind]


class Offline:
    def __init__(self, wire_format, name="model", base_url="http://127.0.0.1:9", **facts):
        self.adapter = adapter_for(wire_format)
        provider = Provider(name="p", dialect="p", format=wire_format, base_url=base_url)
        facts = msgspec.convert(facts, self.adapter.profile_type)
        self.model = Model(provider, name, wire_format, facts)
        self.notices = set()

    def prepared(self, *messages, **fields):
        return prepare_request(
            Request(messages=messages or (QUESTION,), **fields), self.model, self.notices
        )

    def send(self, *messages, **fields):
        """The request, with its body as the provider would read it."""
        sent = self.adapter.encode(self.prepared(*messages, **fields), self.model, self.notices)
        return msgspec.structs.replace(sent, body=json.loads(msgspec.json.encode(sent.body)))

    def decoder(self, **fields):
        return self.adapter.decoder(self.prepared(**fields), self.model, self.send(**fields))

    def read(self, data, **fields):
        decoder = self.decoder(**fields)
        return [*decoder.feed(data), *decoder.end()]

    def state(self, data):
        return ProviderState(self.model.origin, json.loads(json.dumps(data)))

    def history(self, found):
        """The question, the reply as a client would return it, and a result for each call."""
        parts, is_open = [], False
        for event in found:
            match event:
                case events.TextDelta() if is_open:
                    parts[-1] = Text(parts[-1].text + event.text)
                case events.TextDelta():
                    parts.append(Text(event.text))
                case events.Carry():
                    parts.append(self.state(event.data))
                case events.CallStart():
                    pieces = [d.text for d in only(events.CallDelta, found) if d.key == event.key]
                    parts.append(ToolCall(event.id or f"c{event.key}", event.name, "".join(pieces)))
            if type(event) is not events.Cited:
                is_open = type(event) is events.TextDelta
        results = tuple(ToolResult(call.id, (Text("done"),)) for call in only(ToolCall, parts))
        return QUESTION, Message("assistant", tuple(parts)), Message("user", results)

    def list_models(self, fetch):
        return asyncio.run(self.adapter.list_models(self.model.provider, fetch))
