"""Holds a reply to what the client asked for, on models that cannot promise it."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from respgate.core.conversation import (
    Json,
    Notices,
    OutputFormat,
    Request,
    ToolChoice,
)
from respgate.core.errors import BadReplyError
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Event,
    Finish,
    NewMessage,
    ReplyFilter,
    TextDelta,
)
from respgate.transforms import tool_overflow
from respgate.transforms.structured_output import TOOL

_FENCE = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


def reply_filters(asked: Request, sent: Request, notices: Notices) -> list[ReplyFilter]:
    """What a reply to `sent` must pass through, to become a reply to `asked`."""
    filters: list[ReplyFilter] = []
    if sent.tools and sent.tools[-1].name == tool_overflow.TOOL:
        filters.append(tool_overflow.Unfolder())
    if asked.output or asked.tool_choice != ToolChoice() or not asked.parallel_calls:
        filters.append(ReplyValidator(asked, sent, notices))
    return filters


class ReplyValidator:
    """Filters one reply's events against the request as the client made it."""

    def __init__(self, asked: Request, sent: Request, notices: Notices) -> None:
        self._asked = asked
        self._notices = notices
        # The format that we must check ourselves, since the provider has no schema to enforce.
        self._unenforced = None if sent.output and sent.output.schema is not None else asked.output
        # Or the one that it enforces only in part. That answer streams, and is checked at its end.
        self._inexact = asked.output if sent.output and not sent.output.is_exact else None
        self._streamed: list[str] = []
        self._holds_text = asked.output is not None
        self._keeps_state = sent.keeps_state
        self._text: list[str] = []
        self._answer: list[str] = []
        self._answer_key: int | None = None
        self._calls: set[int] = set()
        self._spoke = False
        self._dropped_call = False

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            match event:
                case TextDelta():
                    yield from self._say(event.text)
                case NewMessage():
                    self._text, self._streamed = [], []  # Only the last message can be the answer.
                    yield event
                case CallStart(name=name) if name == TOOL and self._unenforced:
                    self._answer_key, self._answer = event.key, []
                case CallStart() if not self._allows(event.name):
                    self._notices.add("a call that the request rules out was dropped")
                    self._dropped_call = True
                case CallStart():
                    self._calls.add(event.key)
                    yield event
                case CallDelta() if event.key == self._answer_key:
                    self._answer.append(event.text)
                case CallDelta() if event.key not in self._calls:
                    pass
                case Carry() if not self._keeps_state:
                    pass
                case Finish():
                    yield from self._finish(event)
                case _:
                    yield event

    def _say(self, text: str) -> Iterator[Event]:
        """An answer that the provider enforces streams, once it is seen to start as JSON."""
        is_first, self._spoke = not self._spoke, self._spoke or bool(text.strip())
        if self._holds_text:
            self._text.append(text)
            if self._unenforced or not (is_first and text.lstrip().startswith("{")):
                return
            text, self._text, self._holds_text = "".join(self._text), [], False
        if self._inexact:
            self._streamed.append(text)
        yield TextDelta(text)

    def _allows(self, name: str) -> bool:
        choice = self._asked.tool_choice
        if choice.mode == "none" or (self._calls and not self._asked.parallel_calls):
            return False
        if choice.restricted:
            return any(tool.name == name for tool in self._asked.tools)
        return choice.name in (None, name)

    def _finish(self, finish: Finish) -> Iterator[Event]:
        text = "".join(self._answer or self._text).strip()
        if fenced := _FENCE.fullmatch(text):
            text = fenced[1]
        if self._calls:
            if text:
                self._notices.add("text beside a call was left out of structured output")
        else:
            if finish.reason == "stop" and (fault := self._fault(text)):
                raise BadReplyError(f"The model {fault}.")
            if text:
                yield TextDelta(text)
        yield finish

    def _fault(self, text: str) -> str | None:
        """What is wrong with a whole reply that has no call."""
        if self._asked.tool_choice.forced:
            return "did not make the call that was required"
        if self._dropped_call and not (text or self._spoke):
            return "only called a tool that `tool_choice` rules out"
        if self._inexact and self._inexact.strict:
            return _mismatch("".join(self._streamed) + text, self._inexact)
        return _mismatch(text, self._unenforced) if self._unenforced else None


def _mismatch(text: str, output: OutputFormat) -> str | None:
    try:
        answer = msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, RecursionError):
        return "did not answer with a JSON object"
    if output.schema is None or not output.strict:
        return None
    import jsonschema_rs  # Slow to load.

    try:
        # Offline, since a `$ref` could otherwise make us fetch an address or read a file.
        fits = jsonschema_rs.is_valid(output.schema, answer, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None  # A schema that cannot be compiled says nothing against the answer.
    return None if fits else "gave an answer that does not match `text.format.schema`"
