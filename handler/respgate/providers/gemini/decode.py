"""A generateContent stream as neutral events."""

from collections.abc import Iterator
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Event,
    Finish,
    ReasoningDelta,
    Searched,
    TextDelta,
)
from respgate.providers import errors
from respgate.providers.adapter import Decoder, HttpRequest, bad_reply
from respgate.providers.gemini.grounding import citations
from respgate.providers.gemini.signatures import Signed, Span, Unseen
from respgate.providers.gemini.wire import Candidate, Chunk, Grounding, Part
from respgate.providers.payloads import Payloads, decoder_of
from respgate.providers.sse import SseData

MAX_REQUESTS = 16  # For one reply. Each writes up to 65,536 tokens.
_FILTERS = frozenset(
    {"SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION"}
    | {"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_OTHER"}
    | {"MODEL_ARMOR", "PUP_LIMITED_DISABLED"}
)
_FAILURES = frozenset(
    {"MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"}
    | {"TOO_MANY_TOOL_CALLS", "OTHER"}
)
_DECODER = decoder_of(Chunk)


class GeminiDecoder(Decoder):
    def __init__(self, sent: HttpRequest, *, searches: bool) -> None:
        self._sent = sent
        self._searches = searches
        self._sse = SseData()
        self._payloads = Payloads(_DECODER)
        self._calls = 0
        self._message: list[str] = []  # The open message's text, for citations.
        self._length = 0  # Of the open message; 0 when none is open.
        self._spans: list[Span] = []  # Signed spans that are not yet carried.
        self._unseen: list[Unseen] = []
        self._queries: dict[str, bool] = {}  # Each search, and whether it has been reported.
        self._sources: dict[str, None] = {}  # The addresses not yet reported, in order.
        self._grounding: Grounding | None = None  # Not yet cited.
        self._held: list[Part] = []  # From a call that would end the message before its citations.
        self._resumed: list[str] = []  # The tokens that later requests were sent with.
        self._continuation: HttpRequest | None = None
        # Of the current request:
        self._token: str | None = None

    def feed(self, data: bytes) -> Iterator[Event]:
        return self._read(self._sse.feed(data))

    def end(self) -> Iterator[Event]:
        yield from self._read(self._sse.end())
        reason, token = self.stop_reason, self._token
        self.stop_reason = self._token = self._continuation = None
        if reason is None:
            return
        held, self._held = self._held, []
        for part in held:
            yield from self._part(part)
        yield from self._cite()
        if reason == "CONTINUATION" and token and self._resume(token):
            return
        yield from self._carry()
        yield from self._searched()
        if self.usage and self._queries:
            self.usage = replace(self.usage, searches=len(self._queries))
        stop = _stop(reason)
        yield Finish(stop, self.usage, f"Category: {reason}." if stop == "filter" else "")

    def continuation(self) -> HttpRequest | None:
        return self._continuation

    def resumed(self) -> Self:
        twin = super().resumed()
        twin._sse, twin._payloads, twin._continuation = SseData(), Payloads(_DECODER), None
        return twin

    def _resume(self, token: str) -> bool:
        if token in self._resumed or len(self._resumed) + 1 >= MAX_REQUESTS:
            return False
        self._resumed.append(token)
        body = {**(self._sent.body or {}), "continuationToken": token}
        self._continuation = replace(self._sent, body=body)
        return True

    def _read(self, payloads: list[bytes]) -> Iterator[Event]:
        for payload in payloads:
            if self.is_over:
                return
            if (chunk := self._payloads.read(payload)) is None:
                self.is_over = self._payloads.saw_done  # Some proxies add it.
                continue
            if chunk.error:
                raise errors.from_payload(chunk.error)
            if chunk.usage_metadata:
                self.count(chunk.usage_metadata.neutral())
            if chunk.candidates:
                candidate = chunk.candidates[0]
                if candidate.grounding_metadata:
                    self._ground(candidate.grounding_metadata)
                for part in candidate.content.parts if candidate.content else ():
                    if self._searches and (self._held or (part.function_call and self._length)):
                        self._held.append(part)
                    else:
                        yield from self._part(part)
                self._note(candidate)
            elif chunk.prompt_feedback and (reason := chunk.prompt_feedback.block_reason):
                raise GatewayError(ErrorKind.FILTERED, f"Gemini blocked the prompt: {reason}.")

    def _note(self, candidate: Candidate) -> None:
        reason = candidate.finish_reason
        if reason == "MISSING_THOUGHT_SIGNATURE":
            raise GatewayError(ErrorKind.STALE_STATE, "Gemini missed a thought signature.")
        if reason in _FAILURES:
            raise bad_reply(f"it finished with {reason}")
        self.stop_reason = reason or self.stop_reason
        self._token = candidate.continuation_token or self._token

    def _ground(self, grounding: Grounding) -> None:
        for query in grounding.web_search_queries:
            self._queries.setdefault(query, False)
        self._sources |= {chunk.web.uri: None for chunk in grounding.grounding_chunks if chunk.web}
        if grounding.grounding_supports:
            self._grounding = grounding

    def _cite(self) -> Iterator[Event]:
        """A message takes citations only while it is open."""
        if self._grounding and self._length:
            yield from citations(self._grounding, "".join(self._message))
            self._grounding = None

    def _part(self, part: Part) -> Iterator[Event]:
        signature = part.thought_signature or None
        if call := part.function_call:
            yield from self._carry((call.name, signature) if signature else None)
            yield CallStart(self._calls, call.id or None, call.name)
            yield CallDelta(self._calls, to_json(call.args or {}).decode())
            self._calls += 1
        elif part.tool_call or part.tool_response:
            yield from self._search_part(part)
        elif part.thought and (part.text or not self._length):
            if part.text:
                yield from self._end_message()
                yield ReasoningDelta(part.text)
            if signature:
                self._unseen.append(Unseen(part.text or "", True, thought_signature=signature))
        elif part.text or (signature and self._length and not self._unseen):
            yield from self._text(part.text or "", signature)
        elif signature:
            self._unseen.append(Unseen("", thought_signature=signature))

    def _text(self, text: str, signature: str | None) -> Iterator[Event]:
        if not self._length or self._unseen:
            yield from self._carry()
            self._message = []
        if signature:
            self._spans.append((self._length, self._length + len(text), signature))
        if text:
            self._length += len(text)
            self._message.append(text)
            yield TextDelta(text)

    def _search_part(self, part: Part) -> Iterator[Event]:
        signature = part.thought_signature or None
        self._unseen.append(Unseen(None, False, part.tool_call, part.tool_response, signature))
        match part.tool_call:
            case {"args": {"queries": [*queries]}} if queries:
                yield from self._end_message()
                self._queries = dict.fromkeys(map(str, queries), False) | self._queries
                yield from self._searched()

    def _searched(self) -> Iterator[Event]:
        if queries := [query for query, reported in self._queries.items() if not reported]:
            self._queries |= dict.fromkeys(queries, True)
            sources, self._sources = self._sources, {}
            yield Searched.of(queries[0], sources, queries=queries)

    def _end_message(self) -> Iterator[Event]:
        yield from self._cite()
        if self._spans:
            yield from self._carry()
        self._length = 0

    def _carry(self, call: tuple[str, str] | None = None) -> Iterator[Event]:
        yield from self._cite()
        if self._spans or self._unseen or call:
            state = Signed(self._length if self._spans else 0, self._spans, self._unseen, call)
            self._spans, self._unseen = [], []
            yield Carry(msgspec.to_builtins(state))
        self._length = 0


def _stop(reason: str) -> Literal["stop", "length", "filter"]:
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return "length"
    return "filter" if reason in _FILTERS else "stop"
