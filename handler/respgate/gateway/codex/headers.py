"""What Codex's request headers say about the thread and the turn."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

_NAME_CHARACTERS = 100  # Clients choose these values, and some of them are stored.
_MODEL_CHANGES = ("model_downshift", "comp_hash_changed")  # Among the reasons for a compaction.


class CodexHeaders(Struct, frozen=True):
    compactions: int = 0  # Of the thread so far.
    leaves_model: bool = False  # It asks this model for a summary, before the user's new choice.
    originator: str = ""  # The front end, such as `codex_exec`.
    thread: str = ""
    parent_thread: str = ""  # Of a sub-agent.
    subagent: str = ""  # Its kind, such as `review` or `collab_spawn`.
    turn: str = ""  # The same for all the requests that one prompt leads to.
    request_kind: str = "turn"
    thread_source: str = ""
    forked_from: str = ""  # The thread that this one is a fork of.
    project: str = ""  # The last part of the folder's path. The rest of it is never kept.
    session: str = ""  # The thread that the user started, for it and for its sub-agents.

    @property
    def is_compacting(self) -> bool:
        return self.request_kind == "compaction"


class _TurnMetadata(Struct):
    turn_id: str | None = None
    request_kind: str | None = None
    thread_source: str | None = None
    forked_from_thread_id: str | None = None
    workspaces: dict[str, msgspec.Raw] | None = None  # By path.
    compaction: Any = None


_decode = msgspec.json.Decoder(_TurnMetadata).decode


def read_headers(headers: Mapping[str, str]) -> CodexHeaders | None:
    """None if the client is not Codex."""
    originator = headers.get("originator", "")
    if "codex" not in originator.lower() and "x-codex-window-id" not in headers:
        return None
    try:
        metadata = _decode(headers.get("x-codex-turn-metadata", "{}").encode("latin-1"))
    except (ValueError, RecursionError):
        metadata = _TurnMetadata()
    path = next(iter(metadata.workspaces or ()), "")
    values = (
        originator,
        headers.get("thread-id", ""),
        headers.get("x-codex-parent-thread-id", ""),
        headers.get("x-openai-subagent", ""),
        metadata.turn_id or "",
        metadata.request_kind or "turn",
        metadata.thread_source or "",
        metadata.forked_from_thread_id or "",
        re.split(r"[/\\]", path.rstrip("/\\"))[-1],
        headers.get("session-id", ""),
    )
    window = re.fullmatch(r".*:([0-9]{1,9})", headers.get("x-codex-window-id", ""))
    names = (value[:_NAME_CHARACTERS] for value in values)
    reason = metadata.compaction.get("reason") if isinstance(metadata.compaction, dict) else None
    return CodexHeaders(int(window[1]) if window else 0, reason in _MODEL_CHANGES, *names)
