"""Reads a finished call's arguments, and corrects the slips that lose nothing."""

import json
import re
from decimal import Decimal
from typing import Any

import msgspec

from respgate.core.conversation import CUSTOM_INPUT, Json, Notices
from respgate.core.encoding import to_json
from respgate.core.errors import BadReplyError
from respgate.responses.argument_types import Corrector, decode_exactly

_WRAPPERS = ("arguments", "parameters", "args", "params", "input", "kwargs", "properties")
_LENIENT = json.JSONDecoder(strict=False, parse_float=Decimal, parse_constant=int)
_UNREADABLE = object()
_CORRECTED = "a call's arguments were corrected"


def corrected(text: str, parameters: Json, notices: Notices | None = None) -> str:
    """A function's arguments. What cannot be read goes on, for the client to tell the model."""
    if not text.strip():
        return "{}"
    value, was_json = _read(text)
    if value is _UNREADABLE:
        return text
    try:
        right = to_json(Corrector(parameters).correct(_unwrapped(value, parameters), parameters))
        if was_json and right == to_json(value):
            return text
    except RecursionError:
        return text
    if notices is not None:
        notices.add(_CORRECTED)
    return right.decode()


def is_json(text: str) -> bool:
    try:
        decode_exactly(text)
    except (ValueError, ArithmeticError, RecursionError):
        return False
    return True


def custom_input(text: str, notices: Notices | None = None) -> str:
    """The text meant for a custom tool, from under whatever name the model gave it."""
    value = _read(text)[0] if text.lstrip().startswith(("{", '"')) else text
    if isinstance(value, dict):
        if isinstance(wanted := value.get(CUSTOM_INPUT), str):
            return wanted
        value = _unwrapped(value, {"properties": {CUSTOM_INPUT: {}}})
        found = [item for item in value.values() if isinstance(item, str | list)]
        value = found[0] if len(found) == 1 else _UNREADABLE
    if isinstance(value, list) and len(value) == 2 and value[0] == "apply_patch":
        value = value[1]  # Written as a command line.
    if not isinstance(value, str):
        return text
    if notices is not None and value is not text:
        notices.add(_CORRECTED)
    return value


def _read(text: str) -> tuple[Any, bool]:
    """The value, and whether the text was valid JSON."""
    try:
        return decode_exactly(text), True
    except (ValueError, ArithmeticError, RecursionError):
        pass
    try:
        value = _leniently(text)
        to_json(value)  # Half of a surrogate pair cannot be sent on.
    except (ValueError, ArithmeticError, RecursionError):
        if _is_unfinished(text):
            message = "The model's reply stopped inside a tool call."
            raise BadReplyError(message) from None
        return _UNREADABLE, False
    return value, False


def _leniently(text: str) -> Any:
    """Allows a raw line break, a fence, a last comma, and a copy or `{}` beside the object."""
    if fenced := re.fullmatch(r"\s*```(?:json)?\n(.*)```\s*", text, re.DOTALL):
        text = fenced[1]
    text = re.sub(r'(?s)("(?:[^"\\]|\\.?)*+"?)|,(?=\s*[}\]])', r"\1", text).strip()
    value, end = _LENIENT.raw_decode(text)
    if end < len(text):
        other = _LENIENT.decode(text[end:])
        if not (isinstance(value, dict) and isinstance(other, dict)):
            raise ValueError("more follows the value")
        if value and other and value != other:
            raise ValueError("two sets of arguments")
        return value or other
    return value


def _unwrapped(value: Any, parameters: Json) -> Any:
    """The arguments, from inside a list of one, a whole call, or a copy of their schema."""
    declared = parameters.get("properties", {})
    inner = value
    for _ in range(4 if declared else 0):
        if isinstance(inner, str) and is_json(inner):
            inner = decode_exactly(inner)
        elif isinstance(inner, list) and len(inner) == 1:
            inner = inner[0]
        elif not isinstance(inner, dict):
            break
        elif inner.keys() & declared:
            return inner
        elif len(keys := inner.keys() - {"name", "type", "required"}) == 1 and (
            (key := keys.pop()) in _WRAPPERS
        ):
            inner = inner[key]
        else:
            break
    return value


def _is_unfinished(text: str) -> bool:
    """Whether it is the start of some JSON value, rather than JSON with a mistake in it."""
    escaped = re.sub(r"[\x00-\x1f]", " ", text)
    return _is_truncated(escaped) or _is_truncated(f"{escaped}0")  # It may stop in a number.


def _is_truncated(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False
