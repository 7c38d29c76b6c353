"""Frames the emitter's events as server-sent events."""

import functools

from respgate.core.conversation import Json
from respgate.core.encoding import json_into


@functools.cache
def _opening(event_type: str) -> bytes:
    return f"event: {event_type}\ndata: ".encode()


def frame(events: list[Json], last: bool) -> bytearray:
    """An event can be megabytes long, so each is encoded in its place and never copied."""
    data = bytearray()
    for event in events:
        data += _opening(event["type"])
        json_into(event, data, -1)
        data += b"\n\n"
    if last:
        data += b"data: [DONE]\n\n"
    return data
