"""Reads the JSON of a stream's events, as real servers write it."""

import json
import math
import re
from typing import Any, Generic, TypeVar

import msgspec

from respgate.core.encoding import to_json

T = TypeVar("T")
DONE = b"[DONE]"
_PADDING = re.compile(rb'(?i)null|\[\]|""|"?:? ?(ping|pong|keep.?alive|heartbeat)"?')
_ARGUMENTS = frozenset({"args", "arguments", "input"})  # Where a model's own values stand.


class Payloads(Generic[T]):
    """Reads the events of one reply."""

    def __init__(self, decoder: "msgspec.json.Decoder[T]") -> None:
        self.saw_done = False
        self._decode = decoder.decode
        self._high_surrogates: dict[tuple[str, ...], str] = {}  # By the path of their string.

    def read(self, payload: bytes) -> T | None:
        """None for padding and for [DONE]. Raises ValueError for what cannot be read."""
        try:
            return self._decode(payload)
        except msgspec.DecodeError:
            text = payload.strip()
        if text == DONE:
            self.saw_done = True
            return None
        if _PADDING.fullmatch(text):
            return None
        # Python's own parser takes NaN, Infinity and half of a surrogate pair.
        return self._decode(to_json(self._mended(json.loads(text.decode()), ())))

    def _mended(self, value: Any, path: tuple[str, ...]) -> Any:
        is_argument = not _ARGUMENTS.isdisjoint(path)
        if isinstance(value, dict):
            fields = {name: self._mended(inner, (*path, name)) for name, inner in value.items()}
            return fields if is_argument else {k: v for k, v in fields.items() if v is not None}
        if isinstance(value, list):
            return [self._mended(inner, path) for inner in value]
        if isinstance(value, float) and not math.isfinite(value):
            if is_argument:
                raise ValueError("A call's arguments are not JSON.")
            return None
        return self._joined(value, path) if isinstance(value, str) and value else value

    def _joined(self, text: str, path: tuple[str, ...]) -> str:
        """A server that counts in UTF-16 can end a delta in the middle of a character."""
        high = self._high_surrogates.pop(path, "")
        if "\udc00" <= text[0] <= "\udfff":
            text = high + text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._high_surrogates[path] = text[:-1], text[-1]
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def decoder_of(shape: type[T]) -> "msgspec.json.Decoder[T]":
    """It is not strict, since servers also write 900 as 900.0 or "900"."""
    return msgspec.json.Decoder(shape, strict=False)


def is_whole_json(text: bytes | str) -> bool:
    """Whether it is an object or an array, from its start to its end."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
