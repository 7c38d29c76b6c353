"""A Messages stream as neutral events."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Cited,
    Event,
    Finish,
    ReasoningDelta,
    Searched,
    Searching,
    TextDelta,
)
from respgate.providers import errors
from respgate.providers.adapter import (
    Decoder,
    HttpRequest,
    bad_reply,
    broken_reply,
    window_full,
)
from respgate.providers.hosts import Host
from respgate.providers.messages.profile import MessagesProfile
from respgate.providers.messages.state import (
    CarriedBlock,
    Redacted,
    SearchCall,
    SearchResult,
    Span,
    Split,
    Thinking,
    text_blocks,
)
from respgate.providers.messages.wire import Block, Counts, Delta, Frame
from respgate.providers.payloads import Payloads, decoder_of

MAX_PAUSES = 8
_STOPS: dict[str, Literal["length", "filter"]] = {
    "max_tokens": "length",
    "pause_turn": "length",  # Only after MAX_PAUSES continuations.
    "refusal": "filter",
}
_DECODER = decoder_of(Frame)


class _Open:
    """A block that is still streaming."""

    __slots__ = ("block", "citations", "closed", "key", "pieces", "signature")

    def __init__(self, block: Block, key: int) -> None:
        self.block = block
        self.key = key
        self.closed = False
        self.pieces: list[str] = []
        self.signature = block.signature or ""
        self.citations = block.citations or []


class MessagesDecoder(Decoder):
    def __init__(self, profile: MessagesProfile, host: Host, sent: HttpRequest) -> None:
        self._profile = profile
        self._host = host
        self._sent = sent
        self._pauses = 0
        self._content: list[Json] = []  # The reply so far, which goes back after a pause.
        self._calls = 0
        self._queries: dict[str, str] = {}
        # The text blocks in a row that make up the current message, and their total length.
        self._texts: list[str] = []
        self._spans: list[Span] = []
        self._length = 0
        self._begin()

    def _begin(self) -> None:
        self._framing = self._host.framing()
        self._open: dict[int, _Open] = {}
        self._latest: _Open | None = None
        self._counts = Counts()
        self._prompt = 0
        self._payloads = Payloads(_DECODER)
        self._refusal = ""

    def feed(self, data: bytes) -> Iterator[Event]:
        return self._read(self._framing.feed(data))

    def end(self) -> Iterator[Event]:
        yield from self._read(self._framing.end())
        if self.stop_reason is None:
            has_ended = self._calls or self._texts
            if not (self.is_over and has_ended) or self._open:
                return
            self.note("a reply with no finish reason was taken as whole")
        for current in self._open.values():
            yield from self._close(current)
        if not self._is_paused():
            yield from self._end_message()
            is_lost = self.stop_reason == "tool_use" and not self._calls
            yield Finish(
                _STOPS.get(self.stop_reason or "", "stop"),
                self.usage,
                self._refusal,
                "lost_call" if is_lost else None,
            )

    def continuation(self) -> HttpRequest | None:
        if not self._is_paused():
            return None
        body = self._sent.body or {}
        content = self._content + text_blocks("".join(self._texts), self._spans)
        reply = [{"role": "assistant", "content": content}] if content else []
        return replace(self._sent, body=body | {"messages": body["messages"] + reply})

    def resumed(self) -> Self:
        twin = super().resumed()
        twin._pauses += 1
        twin._begin()
        return twin

    def _is_paused(self) -> bool:
        return self.stop_reason == "pause_turn" and self._pauses < MAX_PAUSES

    def _read(self, payloads: Iterable[bytes]) -> Iterator[Event]:
        for payload in payloads:
            if self.is_over:
                return
            if (frame := self._payloads.read(payload)) is None:
                self.is_over = self._payloads.saw_done  # Some proxies add it.
                continue
            kind, delta = frame.type, frame.delta
            if kind == "content_block_delta" and delta is not None:
                if (current := self._open.get(frame.index)) is None:
                    raise broken_reply("it continued a block that had not started")
                if event := self._add(current, delta):
                    yield event
            elif kind == "content_block_start" and frame.content_block:
                yield from self._start(frame.index, frame.content_block)
            elif kind == "content_block_stop" and frame.index in self._open:
                yield from self._close(self._open.pop(frame.index))
            elif kind == "message_start" and frame.message:
                if counts := frame.message.usage:
                    counts.output_tokens = None  # A placeholder, which must not pass for the total.
                self._count(counts)
            elif kind == "message_delta":
                self._count(frame.usage)
                self._stop(delta or Delta())
            elif kind == "message_stop":
                self.is_over = True
            elif kind == "message":
                yield from self._unstreamed(frame)
            elif frame.error or kind == "error":
                raise errors.from_payload(frame.error)

    def _unstreamed(self, message: Frame) -> Iterator[Event]:
        for index, block in enumerate(message.content or ()):
            yield from self._start(index, block)
            yield from self._close(self._open.pop(index))
        self._count(message.usage)
        self._stop(Delta(stop_reason=message.stop_reason, stop_details=message.stop_details))
        self.is_over = True

    def _start(self, index: int, block: Block) -> Iterator[Event]:
        # llama.cpp stops its blocks only at the very end, and state must keep its place.
        if self._latest is not None and self._latest.block.type != "tool_use":
            yield from self._close(self._latest)
        if block.type != "text":
            yield from self._end_message()
        current = self._latest = self._open[index] = _Open(block, self._calls)
        if block.type == "tool_use":
            if not block.name:
                raise bad_reply("it made a call with no name")
            self._calls += 1
            yield CallStart(current.key, block.id or None, block.name)
        if event := self._add(current, Delta(text=block.text, thinking=block.thinking)):
            yield event

    def _add(self, current: _Open, delta: Delta) -> Event | None:
        kind = current.block.type
        if delta.text and kind == "text":
            current.pieces.append(delta.text)
            return TextDelta(delta.text)
        if delta.partial_json:
            current.pieces.append(delta.partial_json)
            return CallDelta(current.key, delta.partial_json) if kind == "tool_use" else None
        if delta.thinking and kind == "thinking":
            current.pieces.append(delta.thinking)
            return ReasoningDelta(delta.thinking)
        if delta.signature:
            current.signature = delta.signature
        elif delta.citation:
            current.citations.append(delta.citation)
        return None

    def _close(self, current: _Open) -> Iterator[Event]:
        if current.closed:
            return
        current.closed, block = True, current.block
        match block.type:
            case "text":
                yield from self._close_text("".join(current.pieces), current.citations)
            case "tool_use" if block.input and not current.pieces:
                yield CallDelta(current.key, to_json(block.input).decode())
            case "thinking" if current.signature or not self._profile.signs_thinking:
                yield self._carry(Thinking("".join(current.pieces), current.signature))
            case "redacted_thinking":
                yield self._carry(Redacted(block.data))
            case "server_tool_use":
                try:
                    arguments = msgspec.json.decode("".join(current.pieces) or "{}", type=Json)
                except msgspec.DecodeError:
                    return  # The search was cut off at the output limit, so it never ran.
                arguments = arguments or block.input or {}
                self._queries[block.id] = str(arguments.get("query", ""))
                yield self._carry(SearchCall(block.id, block.name, arguments, block.caller))
                if block.name == "web_search":
                    yield Searching(self._queries[block.id])
            case "web_search_tool_result":
                pages = block.content if isinstance(block.content, list) else ()
                urls = [page["url"] for page in pages if isinstance(page, dict) and "url" in page]
                yield Searched.of(self._queries.get(block.tool_use_id, ""), urls)
                yield self._carry(SearchResult(block.tool_use_id, block.content, block.caller))

    def _close_text(self, text: str, citations: list[Json]) -> Iterator[Event]:
        if not text:
            return
        start, self._length = self._length, self._length + len(text)
        self._texts.append(text)
        self._spans.append(Span(len(text), citations))
        for citation in citations:
            if isinstance(url := citation.get("url"), str):
                yield Cited(url, str(citation.get("title") or ""), start, self._length)

    def _end_message(self) -> Iterator[Event]:
        spans, blocks = self._spans, text_blocks("".join(self._texts), self._spans)
        self._texts, self._spans, self._length = [], [], 0
        self._content += blocks
        if len(blocks) > 1 or (blocks and "citations" in blocks[0]):
            yield Carry(msgspec.to_builtins(CarriedBlock(Split(spans))))

    def _carry(self, block: Thinking | Redacted | SearchCall | SearchResult) -> Carry:
        data = msgspec.to_builtins(CarriedBlock(block))
        self._content.append(data["block"])
        return Carry(data)

    def _count(self, counts: Counts | None) -> None:
        if counts is None:
            return
        self._counts.revise(counts)
        usage = self._counts.neutral()
        self._prompt = self._prompt or usage.input
        if usage.searches:  # The prompt is read, and counted, again after each search.
            usage = replace(usage, context=self._prompt)
        self.usage = usage

    def _stop(self, delta: Delta) -> None:
        reason = delta.stop_reason
        if reason == "refusal" and (details := delta.stop_details):
            category = details.category and f"Category: {details.category[:40]}."
            self._refusal = " ".join(filter(None, (details.explanation, category)))[:1_000]
            self.note(f"the model refused. {category or ''}".rstrip(". "))
        if reason == "model_context_window_exceeded":
            raise window_full()
        if reason == "schema_enforcement_failed":
            raise bad_reply("the model could not be held to the schema")
        self.stop_reason = reason or self.stop_reason
