"""Changes the reasoning effort inside a thread without losing its cache.

A request's effort is rendered before its messages. Some models also take a change as a message,
so the thread's first effort stays in the request, and each change stays where it was made. Codex
sends only the current effort: a mark in the first reply at each effort holds the earlier ones.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from respgate.core.conversation import ProviderState, Request
from respgate.core.events import Carry, Event, ReasoningDelta, ReplyFilter
from respgate.core.model import ModelProfile

_MARK = "effort.v1"  # A stored format: users' histories hold it.


class Efforts(NamedTuple):
    first: str | None  # For the request's own field.
    changes: dict[int, str]  # By the index of the user's message that each one applies from.


def efforts(request: Request, profile: ModelProfile) -> Efforts:
    """`request` has been through `prepare_request`, so it holds only this model's marks."""
    marked = _marked(request, profile)
    # Turning reasoning on or off changes more than the effort, so that stays in the request.
    if not marked or request.effort is None or "none" in (request.effort, *marked.values()):
        return Efforts(request.effort, {})
    first = current = next(iter(marked.values()))
    changes = {}
    for index, effort in (marked | {len(request.messages) - 1: request.effort}).items():
        if effort != current:
            changes[index] = current = effort
    return Efforts(first, changes)


def reply_filters(request: Request, profile: ModelProfile) -> list[ReplyFilter]:
    """Only a person changes the effort in the middle of a thread."""
    if not profile.effort_updates or request.effort is None:
        return []
    latest = next(reversed(_marked(request, profile).values()), None)
    is_news = request.effort != latest if latest else request.interactive
    return [_Marker(request.effort)] if is_news else []


class _Marker:
    """Puts the mark before the reply's first text or call, which may be all that a break leaves."""

    def __init__(self, effort: str) -> None:
        self._mark: Carry | None = Carry({_MARK: effort})

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if self._mark and not isinstance(event, ReasoningDelta | Carry):
                mark, self._mark = self._mark, None
                yield mark
            yield event


def _marked(request: Request, profile: ModelProfile) -> dict[int, str]:
    """Each marked effort, by the message that its reply answered."""
    if not profile.effort_updates:
        return {}
    return {
        index - 1: part.data[_MARK]
        for index in range(1, len(request.messages), 2)
        for part in request.messages[index].parts
        if type(part) is ProviderState
        and type(part.data) is dict
        and part.data.get(_MARK) in profile.efforts
    }
