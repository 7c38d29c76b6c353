"""Turns the markup that ends a reply into calls, and keeps any other markup from the client."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from respgate.core.conversation import Message, Notices, Tool
from respgate.core.events import (
    CallDelta,
    CallStart,
    Carry,
    Cited,
    Event,
    Finish,
    ReasoningDelta,
    TextDelta,
)
from respgate.transforms.text_calls.echoes import is_echo
from respgate.transforms.text_calls.markup import Scanner
from respgate.transforms.tool_names import ToolFinder

_FENCED = r"(?s)```\w*\n(.*)```"
_PAST_CALL = "[Called the tool "  # As `history` shows a call to a model that is given no tools.


class TextCalls:
    """A `ReplyFilter`. Markup that it cannot trust gives the reply the flaw `lost_call`."""

    def __init__(
        self, tools: Sequence[Tool], thread: Sequence[Message], notices: Notices, *, untagged: bool
    ) -> None:
        """Without `untagged`, bare JSON is never a call, since it may be the answer."""
        find = self._find = ToolFinder(tools).find
        self._thread = thread
        self._notices = notices
        self._scanner = Scanner(lambda name: untagged and bool(find(name)))
        self._blank: list[Event] | None = []  # White space that opens the reply; None after it.
        self._has_calls = False
        self._waiting: list[Event] = []  # They would end a message that the markup may yet join.

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        scanner = self._scanner
        for event in events:
            if type(event) is TextDelta:
                text = scanner.feed(event.text)
                if self._blank is None and text is event.text:  # By far the commonest case.
                    yield event
                else:
                    yield from self._say(text)
                continue
            if scanner.held or self._blank:
                yield from self._say(scanner.flush())
                if self._blank and not scanner.markup:
                    yield from self._blank
                    self._blank = []
            if type(event) is Finish:
                yield from self._finish(event)
            elif scanner.markup and isinstance(event, ReasoningDelta | Carry | Cited):
                self._waiting.append(event)
            else:
                self._has_calls |= type(event) is CallStart
                yield from self._release()
                yield event

    def _release(self) -> list[Event]:
        waiting, self._waiting = self._waiting, []
        return waiting

    def _say(self, text: str) -> Iterator[Event]:
        """Opening white space waits, so that a reply that is only a call has no message."""
        if self._blank is not None and text.strip():
            yield from self._blank
            self._blank = None
        if text and self._blank is not None:
            self._blank.append(TextDelta(text))
        elif text:
            yield TextDelta(text)

    def _finish(self, finish: Finish) -> Iterator[Event]:
        markup = "".join(self._scanner.markup)
        if markup and not self._has_calls and is_echo(markup, self._thread):
            self._notices.add("call markup that the model had copied was left as text")
            yield from self._say(markup)
            yield from (*self._release(), finish)
            return
        yield from self._release()
        if self._has_calls or finish.reason != "stop":
            if markup:  # It may repeat one of those calls, or have been cut off.
                self._notices.add("call markup in the reply's text was left out")
        elif markup and (calls := self._calls(markup)):
            self._notices.add("a call that was left in the reply's text was made a call")
            for key, (name, arguments) in enumerate(calls):
                yield CallStart(key, None, name)
                yield CallDelta(key, arguments)
            finish = replace(finish, flaw=None)
        elif markup or self._scanner.passed_a_call():
            self._notices.add("call markup in the reply's text was not a whole call to a tool")
            finish = replace(finish, flaw="lost_call")
        yield finish

    def _calls(self, markup: str) -> list[tuple[str, str]]:
        """All of the calls or none, since a later one may count on an earlier one."""
        from respgate.transforms.text_calls import forms  # Few replies need its patterns.

        calls = forms.parse(markup) or []
        tools = [self._find(name) for name, _ in calls]
        found = [(tool.name, call[1]) for tool, call in zip(tools, calls, strict=True) if tool]
        return found if len(found) == len(calls) else []


def prose_of(text: str, is_tool: Callable[[str], bool]) -> str:
    """A whole reply without the calls that end it. Empty if it holds any doubtful markup.

    Bare JSON is markup if it opens the reply, or if `is_tool` is true of the name in it.
    """
    from respgate.transforms.text_calls import forms

    lines = text.split("\n")
    while lines and lines[-1].startswith(_PAST_CALL):
        lines.pop()
    text = "\n".join(lines)
    fenced = re.fullmatch(_FENCED, text.strip())
    if fenced and not prose_of(fenced[1].replace("```", ""), is_tool):
        return ""  # It only quotes a call.
    scanner = Scanner(lambda name: text.lstrip().startswith(("{", "[")) or is_tool(name))
    prose = scanner.feed(text) + scanner.flush()
    if scanner.markup:
        return prose.rstrip() if forms.parse("".join(scanner.markup)) else ""
    return "" if scanner.passed_a_call() else text
