"""Codex's record of a thread: a file of JSON lines, which it calls a rollout.

A hook imports this on each tool call that it checks, so it uses only the standard library.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

LAMBDA_LIMIT = 6 * 1024 * 1024
_BESIDE_HISTORY = 256 * 1024  # A request's instructions, tools and escapes, generously.
_SESSIONS, _ARCHIVE = "sessions/*/*/*", "archived_sessions"
_KIND = re.compile(rb'"type":\s*"(\w+)"')  # The first in a line is the line's own.
_PADDING = re.compile(rb"\} {100,}")  # Where `respgate recover` took an image out.


class Line(NamedTuple):
    file: Path
    offset: int
    text: bytes


def find(home: Path, thread_id: str = "") -> list[Path]:
    """The rollouts in Codex's home, of one thread or of all, with the last written first."""
    paths = (path for path in home.glob(f"{_SESSIONS}/rollout-*.jsonl") if thread_id in path.name)
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


def thread_names(home: Path) -> dict[str, str]:
    """The id of each thread that has a name, by that name."""
    try:
        entries = map(json.loads, (home / "session_index.jsonl").read_bytes().splitlines())
        return {entry["thread_name"]: str(entry["id"]) for entry in entries}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def metadata(rollout: Path) -> dict[str, Any]:
    """What the first line says of the thread. The format is Codex's, so any key may be missing."""
    try:
        with rollout.open("rb") as file:
            return dict(json.loads(file.readline())["payload"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def last_model(rollout: Path) -> str | None:
    try:
        turns = [line.text for kind, line in _with_inherited(rollout) if kind == b"turn_context"]
        return str(json.loads(turns[-1])["payload"]["model"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def history(rollout: Path) -> list[Line]:
    """The lines that Codex's next request is made from: its items since the last compaction."""
    found: list[Line] = []
    for kind, line in _with_inherited(rollout):
        if kind == b"compacted":
            found = [line]
        elif kind == b"response_item":
            found.append(line)
    return found


def request_size(lines: list[Line]) -> int:
    return _BESIDE_HISTORY + sum(len(_PADDING.sub(b"", line.text)) for line in lines)


def ended_in_413(rollout: Path) -> bool:
    ends = [
        line.text
        for kind, line in _lines(rollout)
        if kind == b"event_msg" and b'"type":"task_complete"' in line.text
    ]
    return bool(ends) and b"status 413" in ends[-1]


def _with_inherited(rollout: Path) -> Iterator[tuple[bytes, Line]]:
    """A fork's rollout does not repeat its history, but names the part of another that holds it."""
    ends: dict[Path, float] = {rollout: math.inf}
    while (base := _base_of(rollout)) and base[0] not in ends:
        rollout, ends[base[0]] = base
    for path, end in reversed(ends.items()):
        yield from ((kind, line) for kind, line in _lines(path) if line.offset < end)


def _base_of(rollout: Path) -> tuple[Path, int] | None:
    if not (base := metadata(rollout).get("history_base")):
        return None
    home = rollout.parents[1 if rollout.parent.name == _ARCHIVE else 4]
    name = f"rollout-*{base['thread_id']}.jsonl"
    paths = (path for folder in (_SESSIONS, _ARCHIVE) for path in home.glob(f"{folder}/{name}"))
    return next(((path, base["end_byte_offset"]) for path in paths), None)


def _lines(rollout: Path) -> Iterator[tuple[bytes, Line]]:
    offset = 0
    with rollout.open("rb") as file:
        for text in file:
            if kind := _KIND.search(text):
                yield kind[1], Line(rollout, offset, text)
            offset += len(text)
