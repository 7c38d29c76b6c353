"""Reads a finished call's arguments, and corrects the slips that lose nothing."""

import json
import re
from decimal import Decimal
from typing import Any

import msgspec

from respgate.core.conversation import CUSTOM_INPUT, Json, Notices
from respgate.core.encoding import to_json
from respgate.core.errors import BadReplyError
from respgate.transforms import schema

# Decimals keep every digit of the numbers that we do not change.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    Decimal: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_WRAPPERS = ("arguments", "parameters", "args", "params", "input", "kwargs", "properties")
_ABOUT = {"type", "description"}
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
        right = to_json(_correct(_unwrapped(value, parameters), parameters, parameters))
        if was_json and right == to_json(value):
            return text
    except RecursionError:
        return text
    if notices is not None:
        notices.add(_CORRECTED)
    return right.decode()


def is_json(text: str) -> bool:
    try:
        _decode(text)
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
        return _decode(text), True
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
            inner = _decode(inner)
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


def _correct(value: Any, shape: Any, root: Json) -> Any:
    options = _options(shape, root, depth=3)
    declared = [option.get("type") for option in options]
    if None in declared:
        return value
    types = {
        name for kind in declared for name in ([kind] if isinstance(kind, str) else kind or ())
    }
    if "number" in types:
        types.add("integer")
    if isinstance(value, dict) and "object" not in types and value.keys() - _ABOUT == {"value"}:
        return _correct(value["value"], shape, root)  # It was written into its schema.
    if isinstance(value, str) and "string" not in types:
        try:
            meant = _decode(_PYTHON_WORDS.get(value, value))
        except (ValueError, ArithmeticError):
            return value
        if _TYPES.get(type(meant)) not in types and not ("integer" in types and _is_whole(meant)):
            return value
        value = meant
    # Even for `number`: Codex declares some of its integers so, and refuses 1000.0 for them.
    if "integer" in types and _is_whole(value):
        return int(value)
    fitting = [option for option in options if _TYPES.get(type(value), "?") in option["type"]]
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        return [_correct(item, fitting[0].get("items"), root) for item in value]
    if isinstance(value, dict):
        return _correct_object(value, fitting[0], root)
    return value


def _correct_object(value: Json, shape: Json, root: Json) -> Json:
    named, required = shape.get("properties", {}), shape.get("required", ())
    other = None if "patternProperties" in shape else shape.get("additionalProperties")
    right = {}
    for name, item in value.items():
        if other is False and name not in named:
            meant = [key for key in named if _plain(key) == _plain(name)]
            if len(meant) == 1 and meant[0] not in value and meant[0] not in right:
                name = meant[0]
        form = named.get(name, other)
        if item is not None or name in required or not _forbids_null(form, root):
            right[name] = _correct(item, form, root)
    return right


def _plain(name: str) -> str:
    """Codex's shell tool takes `cmd`, where the tools that most models learned take `command`."""
    return "cmd" if name == "command" else re.sub("[_-]", "", name).lower()


def _forbids_null(shape: Any, root: Json) -> bool:
    return shape is False or all(
        "null" not in option.get("type", "null") and not option.get("nullable")
        for option in _options(shape, root, depth=3)
    )


def _options(shape: Any, root: Json, depth: int) -> list[Json]:
    shape = schema.resolve(shape, root)
    members = shape.get("anyOf") or shape.get("oneOf")
    if not members and len(shape.get("allOf", ())) == 1:  # A reference with a description.
        members = shape["allOf"]
    if "type" in shape or not members or not depth or len(members) > 16:
        return [shape]
    return [option for member in members for option in _options(member, root, depth - 1)]


def _is_whole(value: Any) -> bool:
    return isinstance(value, Decimal) and value.adjusted() < 19 and value == value.to_integral()
