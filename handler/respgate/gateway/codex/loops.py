"""Finds a model that goes round in a circle: the same calls, with the same results."""

import functools
import re
from collections.abc import Sequence

from respgate.responses.request import Item

_LONGEST_ROUND = 8  # Calls.
_MOST_CALLS = 256  # How far back to look.
# Codex stamps each result with an id and a time, which say nothing of the work.
_STAMP = rb'Chunk ID: \w+|Wall time:? [\d.]+|(?:chunk_id|wall_time_seconds)\\":[\w\\".+-]+'
_STILL_RUNNING = rb'Process running with session ID|Script running|\\"session_id\\":\d'
_WAITING_TOOL = r"(?i)(?<![a-z])(?:a?wait|sleep|poll)"
_WAITING_COMMAND = r"(?i)sleep[ (]+[-$\d]|tools\.(?:\w*wait|write_stdin)|setTimeout\("


def rounds(items: Sequence[Item], least: int) -> tuple[list[Item], int]:
    """The calls of the round that ends the history, and how often it has been made in a row.

    The count is 0 if it is under `least`, or if the model is only waiting for something.
    """
    calls: list[Item] = []  # The latest first.
    results: dict[str, Item] = {}
    for item in reversed(items):
        if starts_task(item) or len(calls) == _MOST_CALLS:
            break
        if is_call(item):
            calls.append(item)
            if len(calls) == _LONGEST_ROUND + 1 and _asked(calls[0]) not in map(_asked, calls[1:]):
                return [], 0  # Most turns end here.
        elif item.call_id:
            results[item.call_id] = item

    @functools.cache  # Some models give every call the same id.
    def result(call_id: str | None) -> bytes:
        found = results.get(call_id or "")
        return re.sub(_STAMP, b"", bytes(found.output) + bytes(found.tools)) if found else b""

    for size in range(1, min(_LONGEST_ROUND, len(calls) // least) + 1):
        same = size
        while same < len(calls) and _asked(calls[same]) == _asked(calls[same - size]):
            same += 1
        if same < least * size:
            continue
        latest = [result(call.call_id) for call in calls[:size]]
        if any(map(_waits, calls, latest)):
            continue
        differing = (n for n in range(size, same) if result(calls[n].call_id) != latest[n % size])
        same = next(differing, same)
        if same >= least * size:
            return calls[size - 1 :: -1], same // size
    return [], 0


def starts_task(item: Item) -> bool:
    return item.role == "user" or item.type == "agent_message"


def is_call(item: Item) -> bool:
    return bool(item.call_id) and (item.type or "").endswith("_call")


def _asked(call: Item) -> tuple[object, ...]:
    return call.name, call.namespace, call.arguments, call.input, call.action, call.operation


def _waits(call: Item, result: bytes) -> bool:
    return bool(
        re.search(_WAITING_TOOL, call.name or "")
        or re.search(_WAITING_COMMAND, str(call.input or call.arguments or bytes(call.action)))
        or re.search(_STILL_RUNNING, result[:400])
    )
