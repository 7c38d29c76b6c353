"""Sizes past which input is refused. `docs/reference/limits.md` lists them for users."""

from collections.abc import Sequence

MIB = 2**20

HEAD_BYTES = 64 * 1024  # A request's line and headers, on `serve`.
READ_SECONDS = 75  # For a request's head, and for each further piece of its body, on `serve`.
BODY_BYTES = 64 * MIB  # Also after decompression.
ITEMS = 100_000
TOOLS = 2_048
SCHEMA_DEPTH = 64
CARRIER_BYTES = 8 * MIB  # One carrier's content.
CARRIERS_BYTES = 64 * MIB  # All of one request's together.
EVENT_BYTES = 16 * MIB  # One event from a provider.
REPLY_BYTES = 256 * MIB  # One whole reply from a provider.
# How far a reply is read ahead of a slow client. It is more than a model writes while a client
# may stall, since uvloop loses what is unread if a provider closes TLS while reading is paused.
UNREAD_BYTES = 16 * MIB
VALUES = 2_000_000  # In one request's JSON. Parsed, three bytes can take a hundred.

# In UTF-8, a character past U+00FF opens with a byte from C4 up.
_WIDE = b"\xff"
_MARK_WIDE = bytes(range(0xC4)).ljust(256, _WIDE)
_STRING_OVERHEAD = 64  # Bytes.


def values_in(json: bytes) -> int:
    """At least the number of values in `json`, found without parsing it."""
    return json.count(b",") + json.count(b"[") + json.count(b"{")


def is_too_wide(documents: Sequence[bytes]) -> bool:
    """Whether this JSON is over BODY_BYTES, if a string that is not all Latin-1 counts four times.

    One such character makes Python keep each character of its string in up to four bytes.
    """
    size = sum(map(len, documents))
    if size * 4 <= BODY_BYTES:
        return False
    for json in documents:
        for narrow_escape in (rb"\\", rb"\"", rb"\u00"):
            json = json.replace(narrow_escape, b"_" * len(narrow_escape))
        json, end = json.replace(rb"\u", _WIDE * 2).translate(_MARK_WIDE), 0
        while size <= BODY_BYTES and (at := json.find(_WIDE, end)) >= 0:
            if (end := json.find(b'"', at)) < 0:
                break  # It is not JSON, as the parser will say.
            size += 3 * (end - json.rfind(b'"', 0, at)) + _STRING_OVERHEAD
    return size > BODY_BYTES
