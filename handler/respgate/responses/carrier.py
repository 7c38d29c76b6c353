"""What we give a client to hold in `encrypted_content`. It is packed, not encrypted.

This is a stored format, since users' Codex histories hold it: `rg1.` and then the base64url of
zlib-compressed JSON. It needs no key and no store, and it is untrusted when it returns.
"""

import base64
import threading
import zlib
from collections import OrderedDict
from enum import StrEnum
from typing import Any, Literal

import msgspec
from msgspec import Struct

from respgate.core import limits
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError

PREFIX = "rg1."
# The origin of what the gateway carries for itself. Every model's origin has an @, so this is none.
GATEWAY = "respgate"
_RECENT_BYTES = 8 * limits.MIB  # Enough for the carriers of a few full windows.
_ENTRY_BYTES = 250  # What Python adds to each one that is kept.


class Mark(StrEnum):
    """What the gateway carries for itself, about the reply that holds it."""

    OVERFLOWED = "overflowed"  # The model refused the thread as too long.
    TOLD = "told"  # It told Codex to compact.
    EMPTY = "empty"  # It had no text and no call. The model is reminded in its place.
    ANNOUNCED = "announced"  # It only announced a step. The same.
    LOST_CALL = "lost_call"  # It held a call that could not be read. The same.
    CUT_OFF = "cut_off"  # It reached the output limit. The same.
    LOOPING = "looping"  # The calls before it go round in a circle. The same.


class Carried(Struct, tag="state", omit_defaults=True):
    """A provider's state: see `core.conversation.ProviderState`."""

    origin: str
    place: int  # Its item's index in the reply.
    data: Any = None
    reset: bool = False
    moved: bool = False  # Its item stands before the reply's last message, but it came after.


class Summary(Struct, tag="summary", omit_defaults=True):
    """A compacted history, which any model can read."""

    text: str
    # Messages that come before it, where the client keeps none.
    kept: tuple[tuple[Literal["user", "developer"], str], ...] = ()
    standalone: bool = False  # It replaces all that precedes it, if the client has not cut that.
    unanswered: tuple[dict[str, Any], ...] = ()  # The user's content parts that come after it.


_decode = msgspec.json.Decoder(Carried | Summary).decode


def pack(content: Carried | Summary) -> str:
    encoded = to_json(content)
    if len(encoded) > limits.CARRIER_BYTES and isinstance(content, Carried):
        # We would refuse it on its return, and that would end the thread.
        return pack(Carried(content.origin, content.place, reset=True))
    return PREFIX + base64.urlsafe_b64encode(zlib.compress(encoded, 1)).decode()


class _Inflated(Struct, frozen=True, gc=False):
    json: bytes
    values: int
    is_whole: bool


class _RecentCarriers:
    """A thread resends all its carriers on every turn, and inflating them is most of the work."""

    def __init__(self) -> None:
        self._inflated: OrderedDict[str, _Inflated] = OrderedDict()  # Oldest first.
        self._bytes = 0
        self._lock = threading.Lock()  # A large request is translated in another thread.

    def inflate(self, text: str, most: int) -> _Inflated:
        """It may stop at one byte past `most`. Raises for what is not base64 or zlib."""
        if known := self._inflated.get(text):
            return known
        inflater = zlib.decompressobj()
        json = inflater.decompress(base64.urlsafe_b64decode(text[len(PREFIX) :]), most + 1)
        inflated = _Inflated(json, limits.values_in(json), inflater.eof)
        if inflated.is_whole and _size(text, inflated) < _RECENT_BYTES // 16:
            self._keep(text, inflated)
        return inflated

    def _keep(self, text: str, inflated: _Inflated) -> None:
        with self._lock:
            if self._inflated.setdefault(text, inflated) is inflated:
                self._bytes += _size(text, inflated)
            while self._bytes > _RECENT_BYTES:
                self._bytes -= _size(*self._inflated.popitem(last=False))


def _size(text: str, inflated: _Inflated) -> int:
    return len(text) + len(inflated.json) + _ENTRY_BYTES


_recent = _RecentCarriers()


class Unpacker:
    """Opens the carriers of one request, within the limits on their size."""

    def __init__(self) -> None:
        self._room = limits.CARRIERS_BYTES
        self._values = limits.VALUES

    def unpack(self, text: str) -> Carried | Summary | None:
        """None for what is another service's, or damaged."""
        if not text.startswith(PREFIX):
            return None
        room = min(self._room, limits.CARRIER_BYTES)
        try:
            inflated = _recent.inflate(text, room)
            self._room -= len(inflated.json)
            self._values -= inflated.values
            if len(inflated.json) > room or self._values < 0:
                message = "The `encrypted_content` in `input` is over the size limit."
                raise GatewayError(ErrorKind.TOO_LARGE, message, param="input")
            content: Carried | Summary = _decode(inflated.json)
        except (ValueError, zlib.error, RecursionError):
            return None
        return content if inflated.is_whole else None
