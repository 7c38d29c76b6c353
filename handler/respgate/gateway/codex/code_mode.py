"""Codex's code mode, where the model is to call its tools from JavaScript that it gives to `exec`.

A model that calls one of those tools directly gets only "aborted". Its call is made a script.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from respgate.core.conversation import CUSTOM_INPUT, Json, Notices, Source, Tool
from respgate.core.events import CallDelta, CallStart, Event, Finish
from respgate.responses import arguments, patch

EXEC = "exec"
_DECLARATION = r"(?s)declare const tools: \{ (\w+)\(((?:(?!declare const ).)*?)\): Promise"
_ARGUMENT = r"(?m)^  (\w+)(\??): (string|number|boolean|Array)?"
_FENCE = r"(?s)\s*```(?:js|javascript|ts|typescript)?\n(.*)\n```\s*"


def inner_tools(tools: Sequence[Tool]) -> tuple[Tool, ...]:
    """The tools that only a script can call. Empty outside code mode."""
    for tool in tools:
        if tool.name == EXEC and tool.source.kind == "custom":
            direct = {tool.name for tool in tools}
            return tuple(inner for inner in _declared(tool.description) if inner.name not in direct)
    return ()


@functools.lru_cache(maxsize=4)
def _declared(description: str) -> tuple[Tool, ...]:
    """Codex declares them in TypeScript, in the description of `exec`."""
    tools = []
    for name, signature in re.findall(_DECLARATION, description):
        fields = re.findall(_ARGUMENT, signature)
        parameters: Json = {
            "type": "object",
            "properties": {key: {"type": kind.lower()} if kind else {} for key, _, kind in fields},
            "required": [key for key, optional, _ in fields if not optional],
        }
        source = Source("custom" if signature == "input: string" else "function", name)
        tools.append(Tool(name, "", parameters, source))
    return tuple(tools)


class CodeModeRepair:
    """A `ReplyFilter`. A script's text is sent whole in any case, so holding it delays nothing."""

    def __init__(self, inner: Sequence[Tool], notices: Notices) -> None:
        self._inner = {tool.name: tool for tool in inner}
        self._notices = notices
        self._calls: dict[int, tuple[str, list[str]]] = {}  # The name and arguments, by key.

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is CallStart and (event.name == EXEC or event.name in self._inner):
                self._calls[event.key] = event.name, []
                event = replace(event, name=EXEC)
            elif type(event) is CallDelta and event.key in self._calls:
                self._calls[event.key][1].append(event.text)
                continue
            elif type(event) is Finish and event.reason == "stop":
                for key, (name, pieces) in self._calls.items():
                    yield CallDelta(key, self._arguments(name, "".join(pieces)))
            yield event

    def _arguments(self, name: str, text: str) -> str:
        script = self._mended(text) if name == EXEC else self._script(self._inner[name], text)
        if script is None:
            return text
        self._notices.add("a call in code mode was made a script")
        return json.dumps({CUSTOM_INPUT: script})

    def _mended(self, text: str) -> str | None:
        """The script that was meant, if `exec` was given something that is not JavaScript."""
        source = arguments.custom_input(text)
        if re.match(r'\s*\{\s*"cmd"\s*:', text) and "exec_command" in self._inner:
            return self._script(self._inner["exec_command"], text)
        if source.lstrip().startswith(patch.BEGIN) and patch.TOOL in self._inner:
            return self._script(self._inner[patch.TOOL], text)
        fenced = re.fullmatch(_FENCE, source)
        return fenced[1] if fenced else None

    def _script(self, tool: Tool, text: str) -> str:
        if tool.source.kind == "custom":
            given = arguments.custom_input(text)
            literal = json.dumps(patch.repair(given) if tool.name == patch.TOOL else given)
        elif arguments.is_json(literal := arguments.corrected(text, tool.parameters)):
            literal = literal.strip()
        else:  # It must not run as code. Parsing it gives the model an error that says why.
            literal = f"JSON.parse({json.dumps(literal)})"
        show = "image" if tool.name == "view_image" else "text"
        return f"{show}(await tools.{tool.name}({literal}));"
