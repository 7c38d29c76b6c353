"""A Responses stream as neutral events, with calls in their lowered form."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from respgate.core.conversation import CUSTOM_INPUT
from respgate.core.encoding import to_json
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Cited,
    Event,
    Finish,
    NewMessage,
    ReasoningDelta,
    Searched,
    TextDelta,
)
from respgate.providers import errors
from respgate.providers.adapter import Decoder, bad_reply
from respgate.providers.payloads import Payloads, decoder_of
from respgate.providers.responses.items import CarriedItem, Reasoning, Search
from respgate.providers.responses.tools import Toolbox
from respgate.providers.responses.wire import Item, Response, StreamEvent
from respgate.providers.sse import SseData

# The type of item that each delta belongs to.
_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_DECODER, _ITEM = decoder_of(StreamEvent), decoder_of(Item)
_UNSTREAMED = decoder_of(Response)


class _Open(Struct):
    """An item that is streaming."""

    type: str
    key: int = 0  # Of a call.
    sent: int = 0  # Characters.
    section: int = 0  # Of a reasoning summary.


class ResponsesDecoder(Decoder):
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._sse = SseData()
        self._open: dict[int | None, _Open] = {}  # By output index.
        self._streamed = False  # An item has finished before the reply did.
        self._payloads = Payloads(_DECODER)
        self._looks_whole = False  # The latest finished item is one that can end a reply.
        self._reasoning: dict[str, str] = {}  # Encrypted content, by item id.
        self._calls = 0
        self._searches = 0
        self._ends_turn = True
        self._reason: Literal["stop", "length", "filter"] | None = None

    def feed(self, data: bytes) -> Iterator[Event]:
        return self._read(self._sse.feed(data))

    def end(self) -> Iterator[Event]:
        yield from self._read(self._sse.end())
        if not self._reason and self.is_over and self._looks_whole and not self._open:
            self.note("a reply with no finish reason was taken as whole")
            self._reason = "stop"
        if self._reason:
            yield Finish(self._reason, self.usage, ends_turn=self._ends_turn)

    def _read(self, payloads: list[bytes]) -> Iterator[Event]:
        for payload in payloads:
            if self.is_over:
                return
            if (event := self._payloads.read(payload)) is None:
                self.is_over = self._payloads.saw_done
                continue
            if kind := _DELTAS.get(event.type):
                if event.delta and type(event.delta) is str:
                    yield from self._delta(kind, event)
            elif event.type == "response.output_item.added" and event.item:
                yield from self._begin(event.output_index, event.item)
            elif event.type == "response.output_item.done" and event.item:
                self._streamed = True
                yield from self._complete(event.output_index, event.item)
            elif event.type in _ENDS:
                yield from self._finish(event.type, event.response or Response())
            elif event.type == "error" or event.error:
                raise errors.from_response(None, {}, payload)
            elif not event.type and event.status in ("completed", "incomplete", "failed"):
                yield from self._finish("", Payloads(_UNSTREAMED).read(payload) or Response())

    def _begin(self, index: int | None, item: Item) -> Iterator[Event]:
        opened = self._open[index] = _Open(item.type, self._calls)
        if item.type == "message":
            yield NewMessage(item.phase)
        elif item.type in _CALLS:
            name = self._toolbox.search_name
            if item.type != "tool_search_call":
                name = self._toolbox.lowered_name(item.namespace, item.name or "")
            if not name:
                raise bad_reply("it sent a call with no name")
            self._calls += 1
            yield CallStart(opened.key, item.call_id, name)
            if item.type == "custom_tool_call":
                yield CallDelta(opened.key, f'{{"{CUSTOM_INPUT}":"')

    def _delta(self, kind: str, event: StreamEvent) -> Iterator[Event]:
        opened = self._open.get(event.output_index)
        if opened is None or opened.type != kind:
            if kind in _CALLS:  # It has no name yet; the finished item holds all of it.
                return
            yield from self._begin(event.output_index, Item(kind))
            opened = self._open[event.output_index]
        if event.summary_index and event.summary_index != opened.section:
            opened.section = event.summary_index
            yield ReasoningDelta("\n\n")
        opened.sent += len(event.delta)
        yield _piece(opened, event.delta)

    def _complete(self, index: int | None, item: Item) -> Iterator[Event]:
        if index not in self._open or self._open[index].type != item.type:
            yield from self._begin(index, item)
        opened = self._open.pop(index)
        self._looks_whole = item.type in ("message", *_CALLS) and item.status != "incomplete"
        # Some servers stream nothing, or only a part.
        if (rest := _whole(item)[opened.sent :]) and not (opened.sent and item.type == "reasoning"):
            yield _piece(opened, rest)
        if item.type == "message":
            yield from _citations(item)
        elif item.type == "custom_tool_call" and item.status != "incomplete":
            yield CallDelta(opened.key, '"}')
        elif item.type == "reasoning":
            yield from self._carry(item)
        elif item.type == "web_search_call":
            yield from self._searched(item)

    def _carry(self, item: Item) -> Iterator[Event]:
        item_id, encrypted = item.id or None, item.encrypted_content or ""
        texts = [piece.words for piece in item.content or () if piece.words]
        # After a search, xAI gives new reasoning the id of the earlier. A request can hold it once.
        if item_id and self._reasoning.get(item_id, encrypted) != encrypted:
            item_id = None
        state = CarriedItem(Reasoning(item_id, encrypted, texts, item.format))
        if state.item():
            if item_id:
                self._reasoning[item_id] = encrypted
            yield Carry(msgspec.to_builtins(state))

    def _searched(self, item: Item) -> Iterator[Event]:
        action = item.action if isinstance(item.action, dict) else {"type": "search"}
        self._searches += action.get("type") == "search"  # Opening a page is free.
        yield Searched(action)
        fields = {"id": item.id, "status": item.status, "action": action}
        with contextlib.suppress(msgspec.ValidationError):  # An invalid item is not carried.
            yield Carry(msgspec.to_builtins(CarriedItem(search=msgspec.convert(fields, Search))))

    def _finish(self, kind: str, response: Response) -> Iterator[Event]:
        failed = kind == "response.failed" or response.status == "failed"
        if not failed:
            # Some servers finish their items only here.
            for index, raw in enumerate(response.output or ()):
                if index in self._open or not self._streamed:
                    yield from self._complete(index, _ITEM.decode(raw))
        if response.usage:
            self.usage = response.usage.neutral(self._searches)
        if failed:
            raise errors.from_payload(response.error)
        self._reason, self.is_over = "stop", True
        self._ends_turn = response.end_turn is not False
        if kind == "response.incomplete" or response.status == "incomplete":
            details = response.incomplete_details
            self._reason = "filter" if details and details.reason == "content_filter" else "length"


def _piece(opened: _Open, text: str) -> Event:
    if opened.type == "message":
        return TextDelta(text)
    if opened.type == "reasoning":
        return ReasoningDelta(text)
    if opened.type == "custom_tool_call":
        text = to_json(text)[1:-1].decode()
    return CallDelta(opened.key, text)


def _whole(item: Item) -> str:
    """All that a finished item's deltas would add up to."""
    if item.type == "message":
        return "".join(piece.words for piece in item.content or ())
    if item.type == "reasoning":
        return "\n\n".join(piece.words for piece in item.summary or item.content or ())
    given = item.input if item.type == "custom_tool_call" else item.arguments
    if item.type not in _CALLS or given is None:
        return ""
    return given if isinstance(given, str) else to_json(given).decode()


def _citations(item: Item) -> Iterator[Cited]:
    before = 0
    for piece in item.content or ():
        for note in piece.annotations or ():
            if note.type == "url_citation" and note.url:
                start, end = before + (note.start_index or 0), before + (note.end_index or 0)
                yield Cited(note.url, note.title or "", start, end)
        before += len(piece.words)
