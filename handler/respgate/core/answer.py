"""Holds a reply to the shape that the client asked for, on models that cannot promise it.

A model with no structured output is given one more tool, whose arguments are the answer.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from respgate.core import schema
from respgate.core.conversation import Notices, Request, Source, Tool
from respgate.core.errors import GatewayError, Kind
from respgate.core.events import CallDelta, CallStart, Event, Finish, TextDelta
from respgate.core.model import Facts

TOOL = "respgate_final_answer"
_USE_TOOL = f"Give your final answer only by calling {TOOL}, never as plain text."
_USE_JSON = "Give your final answer as one JSON object, with no text or code fence around it."
_FENCE = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


def lower(request: Request, facts: Facts, notices: Notices) -> Request:
    """Rewrites a request for structured output that the model cannot take as it is."""
    output = request.output
    if output is None:
        return request
    native = facts.structured == "native" or (
        facts.structured == "without_tools" and not request.tools and not request.search
    )
    if output.schema is None:
        return _instruct(request if native else replace(request, output=None), _USE_JSON)
    if native:
        return request
    notices.add("structured output was asked for through a tool")
    description = output.description or "Delivers your final answer."
    tool = Tool(TOOL, description, schema.portable(output.schema), Source("function", TOOL))
    choice, tools = request.tool_choice, request.tools
    if choice.mode == "none":
        choice, tools = replace(choice, mode="auto"), ()
    if choice.mode == "auto" and "required" in facts.tool_choices and not request.search:
        choice = replace(choice, mode="required")
    lowered = replace(request, output=None, tools=(*tools, tool), tool_choice=choice)
    return _instruct(lowered, _USE_TOOL)


def _instruct(request: Request, instruction: str) -> Request:
    system = f"{request.system}\n\n{instruction}" if request.system else instruction
    return replace(request, system=system)


class Referee:
    """Filters one reply's events against the request as the client made it."""

    def __init__(self, asked: Request, sent: Request, notices: Notices) -> None:
        self._asked = asked
        self._notices = notices
        self._holds_text = asked.output is not None and (
            sent.output is None or sent.output.schema is None
        )
        self._text: list[str] = []
        self._answer: list[str] = []
        self._answer_key: int | None = None
        self._calls: dict[int, str] = {}
        self._active = self._holds_text or asked.tool_choice.forced or not asked.parallel_calls

    def filter(self, events: Iterable[Event]) -> Iterable[Event]:
        return self._filter(events) if self._active else events

    def _filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            match event:
                case TextDelta() if self._holds_text:
                    self._text.append(event.text)
                case CallStart(name=name) if name == TOOL and self._holds_text:
                    self._answer_key, self._answer = event.key, []
                case CallStart() if self._calls and not self._asked.parallel_calls:
                    self._notices.add("calls after the first were dropped")
                case CallStart():
                    self._calls[event.key] = event.name
                    yield event
                case CallDelta() if event.key == self._answer_key:
                    self._answer.append(event.text)
                case CallDelta() if event.key not in self._calls:
                    pass
                case Finish():
                    yield from self._finish(event)
                case _:
                    yield event

    def _finish(self, finish: Finish) -> Iterator[Event]:
        choice, called = self._asked.tool_choice, self._calls.values()
        complied = choice.name in called if choice.name else bool(called)
        if choice.forced and not complied and finish.reason == "stop":
            raise GatewayError(Kind.UPSTREAM, "The model did not make the call that was required.")
        text = "".join(self._answer or self._text).strip()
        if text and not self._calls:  # Words beside a call are not the answer, and not JSON.
            fenced = _FENCE.fullmatch(text)
            yield TextDelta(fenced[1] if fenced else text)
        yield finish
