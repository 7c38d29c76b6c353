"""Offers a model more tools than it takes: the last few become the arguments of one tool."""

from collections.abc import Container, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from respgate.core.conversation import Json, Message, Part, Request, Source, Tool, ToolCall
from respgate.core.encoding import to_json
from respgate.core.errors import BadReplyError
from respgate.core.events import CallDelta, CallStart, Event, Finish
from respgate.transforms import schema

TOOL = "respgate_more_tools"
_DESCRIPTION = (
    "Calls one of the further tools that are listed as its parameters. "
    "Give exactly one parameter: that tool's name, with its arguments as the value."
)
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def fold(request: Request, most: int, pinned: Container[str | None]) -> Request:
    """The request with `most` tools. Namespaced ones, such as MCP's, are the first to be folded."""
    ranked = sorted(request.tools, key=lambda t: (t.name not in pinned, bool(t.source.namespace)))
    forms = {tool.name: _form(tool) for tool in ranked[most - 1 :]}
    parameters = {"type": "object", "properties": forms, "additionalProperties": False}
    holder = Tool(TOOL, _DESCRIPTION, parameters, Source("function", TOOL))

    def as_made(part: Part) -> Part:
        if type(part) is ToolCall and part.name in forms:
            return ToolCall(part.id, TOOL, f'{{"{part.name}":{part.arguments or "{}"}}}')
        return part

    return replace(
        request,
        tools=(*(tool for tool in request.tools if tool.name not in forms), holder),
        messages=tuple(Message(m.role, tuple(map(as_made, m.parts))) for m in request.messages),
    )


def _form(tool: Tool) -> Json:
    inlined = schema.inline_refs(tool.parameters)
    if inlined is not tool.parameters:
        return inlined | {"description": tool.description}
    # Its references count from its own root, so they would lead astray here.
    written = to_json(tool.parameters).decode()
    return {"type": "object", "description": f"{tool.description}\n\nJSON Schema: {written}"}


class Unfolder:
    """Turns one reply's calls to `TOOL` into the calls that they hold, once the reply is whole.

    What follows such a call waits with it, since a client runs calls in the order that they come.
    """

    def __init__(self) -> None:
        self._held: list[Event] = []
        self._arguments: dict[int, list[str]] = {}  # Of each call to `TOOL`.

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is CallStart and event.name == TOOL:
                self._arguments[event.key] = []
            if type(event) is CallDelta and event.key in self._arguments:
                self._arguments[event.key].append(event.text)
            elif type(event) is Finish:
                yield from self._release(is_whole=event.reason == "stop")
                yield event
            elif self._arguments:
                self._held.append(event)
            else:
                yield event

    def _release(self, *, is_whole: bool) -> Iterator[Event]:
        for event in self._held:
            if type(event) is not CallStart or event.name != TOOL:
                yield event
            elif is_whole:
                yield from _unfolded(event, "".join(self._arguments[event.key]))


def _unfolded(start: CallStart, text: str) -> Iterator[Event]:
    try:
        ((name, arguments),) = _decode(text).items()
    except (ValueError, RecursionError):
        raise BadReplyError("The model made a call that names no one tool.") from None
    yield replace(start, name=name)
    yield CallDelta(start.key, bytes(arguments).decode())
