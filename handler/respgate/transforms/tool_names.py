"""Finds the tool that a model means when it misspells the name in a way that has one meaning."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from respgate.core.conversation import Notices, Tool
from respgate.core.events import CallStart, Event

# Chat templates and training data put tools in these namespaces. Any other could be an MCP
# server's, whose tool must never be taken for another server's tool of the same name.
_DECORATION = re.compile(r"^(?:(?:default|default_api|functions?|tools?)(?:\.|::?|/|__))+|:\d+$")
_PUNCTUATION = re.compile(r"[\W_]+")


def by_spelling(
    tools: Iterable[Tool], spellings: Callable[[Tool], Iterable[str]]
) -> dict[str, Tool | None]:
    """The tool that each spelling means, or None if it fits more than one."""
    meant: dict[str, Tool | None] = {}
    for tool in tools:
        for spelling in set(spellings(tool)):
            meant[spelling] = None if spelling in meant else tool
    return meant


class ToolFinder:
    """Its indexes are made on first use, since most replies need neither."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    def find(self, called: str) -> Tool | None:
        bare = _DECORATION.sub("", called.strip())
        exact = self._by_name.get(called) or self._by_name.get(bare)
        return exact or self._by_spelling.get(_plain(bare))

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in reversed(self._tools)}

    @cached_property
    def _by_spelling(self) -> dict[str, Tool | None]:
        return by_spelling(self._tools, _spellings)


def _spellings(tool: Tool) -> tuple[str, ...]:
    source = tool.source
    return _plain(tool.name), _plain(source.name), _plain(f"{source.namespace or ''}{source.name}")


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("", name).lower() or name


class NameRepair:
    """A `ReplyFilter`. A name that fits no one tool goes on: the client tells the model so."""

    def __init__(self, tools: Sequence[Tool], notices: Notices) -> None:
        self._find = ToolFinder(tools).find
        self._notices = notices

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is CallStart:
                tool = self._find(event.name)
                if tool and tool.name != event.name:
                    self._notices.add("a tool's name in a call was corrected")
                    event = replace(event, name=tool.name)
            yield event
