"""An /api/chat stream, one JSON object a line, as neutral events."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Event,
    Finish,
    ReasoningDelta,
    TextDelta,
)
from respgate.core.usage import Usage
from respgate.providers import errors
from respgate.providers.adapter import Decoder, bad_reply, clean_tool_name
from respgate.providers.ollama.profile import Thinking
from respgate.providers.payloads import Payloads, decoder_of
from respgate.providers.sse import Lines


class _Function(Struct):
    name: str
    arguments: Json | None = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(Struct, gc=False):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int = 0
    error: Any = None


_DECODER = decoder_of(_Line)


class OllamaDecoder(Decoder):
    def __init__(self) -> None:
        self._lines = Lines()
        self._thought: list[str] = []  # Not yet carried.
        self._payloads = Payloads(_DECODER)
        self._calls = 0
        self._finish: Finish | None = None

    def feed(self, data: bytes) -> Iterator[Event]:
        for raw in self._lines.feed(data):
            if self.is_over or not raw.strip() or (line := self._payloads.read(raw)) is None:
                continue
            if line.error:
                raise errors.from_payload(line.error)
            if line.message:
                yield from self._message(line.message)
            if line.done:
                if line.prompt_eval_count is not None:
                    self.usage = Usage(input=line.prompt_eval_count, output=line.eval_count)
                self.is_over = True
                cut = line.done_reason == "length"
                self._finish = Finish("length" if cut else "stop", self.usage)

    def end(self) -> Iterator[Event]:
        yield from self.feed(b"\n")
        if self._finish:
            yield from self._carry()
            yield self._finish

    def _message(self, message: _Message) -> Iterator[Event]:
        if message.thinking:
            self._thought.append(message.thinking)
            yield ReasoningDelta(message.thinking)
        if self._thought and (message.content or message.tool_calls):
            yield from self._carry()
        if message.content:
            yield TextDelta(message.content)
        for call in message.tool_calls or ():
            if not call.function.name:
                raise bad_reply("it made a call with no name")
            arguments = to_json(call.function.arguments or {}).decode()
            yield CallStart(self._calls, call.id or None, clean_tool_name(call.function.name))
            yield CallDelta(self._calls, arguments)
            self._calls += 1

    def _carry(self) -> Iterator[Event]:
        if self._thought:
            state, self._thought = Thinking("".join(self._thought)), []
            yield Carry(msgspec.to_builtins(state))
