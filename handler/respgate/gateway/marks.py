"""Reads back the marks that the gateway leaves in Codex's history: see `carrier.Mark`."""

from collections.abc import Sequence

from respgate.responses import carrier
from respgate.responses.request import Item


def standing_mark(items: Sequence[Item]) -> object:
    """The latest mark, unless a model has replied since."""
    for item in reversed(items):
        if item.type == "reasoning":
            found = carrier.Unpacker().unpack(item.encrypted_content or "")
            if isinstance(found, carrier.Carried) and found.origin == carrier.GATEWAY:
                return found.data
            break
        if item.call_id or item.type == "compaction" or _is_spoken(item):
            break
    return None


def _is_spoken(item: Item) -> bool:
    """A reply that holds only a mark ends in an empty message."""
    parts = item.content if isinstance(item.content, list) else ()
    return item.role == "assistant" and any(part.text for part in parts)
