"""Reads back the marks that the gateway leaves in Codex's history: see `carrier.Mark`."""

from collections.abc import Sequence

from respgate.responses import carrier
from respgate.responses.request import Item


def standing_mark(items: Sequence[Item]) -> object:
    """The latest mark, unless a model has replied since."""
    for item in reversed(items):
        if item.type == "reasoning":
            return _mark(item, carrier.Unpacker())
        if item.call_id or item.type == "compaction" or _is_spoken(item):
            break
    return None


def marks_since_words(items: Sequence[Item]) -> list[object]:
    """The marks since the user or a model last wrote something."""
    marks, carriers = [], carrier.Unpacker()
    for item in reversed(items):
        if item.role == "user" or item.type == "agent_message" or _is_spoken(item):
            break
        if item.type == "reasoning" and (mark := _mark(item, carriers)):
            marks.append(mark)
    return marks


def _mark(item: Item, carriers: carrier.Unpacker) -> object:
    found = carriers.unpack(item.encrypted_content or "")
    if isinstance(found, carrier.Carried) and found.origin == carrier.GATEWAY:
        return found.data
    return None


def _is_spoken(item: Item) -> bool:
    """A reply that holds only a mark ends in an empty message."""
    parts = item.content if isinstance(item.content, list) else ()
    return item.role == "assistant" and any((part.text or "").strip() for part in parts)
