"""The reply of `POST /responses/compact`.

OpenAI's SDK allows no user or developer message in its output, so they go inside the one
compaction item.
"""

from typing import Literal

from respgate.core.conversation import Json
from respgate.responses import carrier
from respgate.responses.request import Item

# Of the user's latest messages. Older ones live on in the summary, or nothing would shrink.
KEPT_CHARACTERS = 16_000

Kept = tuple[Literal["user", "developer"], str]


def compacted(response: Json, history: list[Item]) -> Json:
    """`response` is the turn that summarised `history`."""
    [item] = response["output"]
    summary = carrier.Unpacker().unpack(item["encrypted_content"])
    assert isinstance(summary, carrier.Summary)
    packed = carrier.pack(carrier.Summary(summary.text, _latest(_said(history))))
    return {
        "id": response["id"],
        "object": "response.compaction",
        "created_at": response["created_at"],
        "output": [item | {"encrypted_content": packed}],
        "usage": response["usage"],
    }


def _said(history: list[Item]) -> list[Kept]:
    said: list[Kept] = []
    carriers = carrier.Unpacker()
    for item in history:
        if item.type == "compaction":
            earlier = carriers.unpack(item.encrypted_content or "")
            said += earlier.kept if isinstance(earlier, carrier.Summary) else ()
        elif item.type in ("message", None) and item.role != "assistant":
            content = item.content or ""
            texts = [content] if isinstance(content, str) else [part.text for part in content]
            role: Literal["user", "developer"] = "user" if item.role == "user" else "developer"
            said += [(role, text) for text in texts if text]
    return said


def _latest(said: list[Kept]) -> tuple[Kept, ...]:
    """Every instruction, and as many of the user's latest messages as fit."""
    kept, room = [], KEPT_CHARACTERS
    for role, text in reversed(said):
        if role == "user":
            room -= len(text)
        if role == "developer" or room >= 0:
            kept.append((role, text))
    return tuple(reversed(kept))
