"""Compaction on any model: the model writes a summary, which the client then carries."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from respgate.core import limits
from respgate.core.conversation import Json, Message, Request, Text, ToolChoice
from respgate.core.encoding import to_json
from respgate.responses import carrier
from respgate.responses.carrier import Summary
from respgate.responses.request import Item

Kept = tuple[Literal["user", "developer"], str]

# Of the user's latest messages. Older ones live on in the summary, or nothing would shrink.
KEPT_CHARACTERS = 16_000
TRIGGER = "compaction_trigger"
UNREADABLE = Text(
    "[The earlier part of this conversation was compacted into a form that cannot be read here. "
    "Tell the user that you lack it, and ask for whatever you need from it.]"
)
_ASK = Text(
    "Stop here and write a handover note. It will replace the conversation so far, and a model "
    "that has seen nothing else will carry on from it. Give the user's goal and every constraint "
    "that they set; what has been done and found, with exact names, paths, values and errors; "
    "what was tried and failed; and what remains, starting with the next step. Call no tools, "
    "and reply with the note alone."
)


def ask(request: Request) -> Request:
    """The tools stay declared, so that the prompt cache still holds."""
    messages = (*request.messages, Message("user", (_ASK,)))
    return replace(request, messages=messages, tool_choice=ToolChoice("none"), output=None)


def recall(summary: Summary) -> Text:
    return Text(f"[The conversation so far was compacted into this note.]\n{summary.text}")


def endpoint_reply(response: Json, history: list[Item]) -> Json:
    """The reply of `POST /responses/compact`. `response` is the turn that summarised `history`.

    OpenAI's SDK allows no user or developer message there, so they go inside the compaction item.
    The SDK requires an id, which is empty, since nothing is stored that it could name.
    """
    [item] = response["output"]
    summary = carrier.Unpacker().unpack(item["encrypted_content"])
    assert isinstance(summary, Summary)
    packed = carrier.pack(Summary(summary.text, _latest(_said(history), KEPT_CHARACTERS)))
    return {
        "id": "",
        "object": "response.compaction",
        "created_at": response["created_at"],
        "output": [item | {"encrypted_content": packed}],
        "usage": response["usage"],
    }


def standalone(history: list[Item], kept_characters: int) -> Summary | None:
    """What is to replace `history` within a response, or None if a carrier cannot hold that.

    The user's messages that await an answer stay whole, attachments included. Its text is the last
    summary's, as a guess at the size of the next.
    """
    start = len(history)
    while start and _is_said(history[start - 1]):
        start -= 1
    unanswered = [item for item in history[start:] if item.role == "user"]
    earlier = [*history[:start], *(item for item in history[start:] if item.role != "user")]
    last = next((item for item in reversed(history) if item.type == "compaction"), Item())
    before = carrier.Unpacker().unpack(last.encrypted_content or "")
    summary = Summary(
        before.text if isinstance(before, Summary) else "",
        _latest(_said(earlier), kept_characters),
        standalone=True,
        unanswered=tuple(part for item in unanswered for part in _parts(item)),
    )
    return summary if len(to_json(summary)) < limits.CARRIER_BYTES * 0.9 else None


def _is_said(item: Item) -> bool:
    return item.type in ("message", None) and item.role != "assistant"


def _parts(item: Item) -> list[Json]:
    if isinstance(item.content, str):
        return [{"text": item.content}]
    parts = map(msgspec.structs.asdict, item.content or ())
    return [{name: value for name, value in part.items() if value is not None} for part in parts]


def _said(history: list[Item]) -> list[Kept]:
    said: list[Kept] = []
    instructions: set[Kept] = set()
    summarised = 0  # How much of `said` a standalone summary has been through.
    carriers = carrier.Unpacker()
    for item in history:
        new: list[Kept] = []
        if item.type == "compaction":
            earlier = carriers.unpack(item.encrypted_content or "")
            if isinstance(earlier, Summary):
                if earlier.standalone:
                    said[summarised:] = [one for one in said[summarised:] if one[0] == "developer"]
                    summarised = len(said)
                new = [kept for kept in earlier.kept if kept not in instructions]
                texts = [part.get("text") for part in earlier.unanswered]
                new += [("user", text) for text in texts if isinstance(text, str)]
        elif _is_said(item):
            content = item.content or ""
            texts = [content] if isinstance(content, str) else [part.text for part in content]
            role: Literal["user", "developer"] = "user" if item.role == "user" else "developer"
            new = [(role, text) for text in texts if text]
        said += new
        instructions.update(kept for kept in new if kept[0] == "developer")
    return said


def _latest(said: list[Kept], room: int) -> tuple[Kept, ...]:
    """Every instruction, and as many of the user's latest messages as fit."""
    kept = []
    for role, text in reversed(said):
        if role == "user":
            room -= len(text)
        if role == "developer" or room >= 0:
            kept.append((role, text))
    return tuple(reversed(kept))
