"""Gives a call's arguments the types and names that its schema declares, where nothing is lost."""

import re
from decimal import Decimal
from functools import cached_property
from typing import Any

import msgspec

from respgate.core.conversation import Json
from respgate.transforms import schema

# Decimals keep every digit of the numbers that we do not change.
decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    Decimal: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_ABOUT = {"type", "description"}
_ANYTHING: Json = {}


class _Allowed:
    """What one part of a schema allows. It is worked out once, however many values it has."""

    def __init__(self, shape: Json, root: Json) -> None:
        options = _options(shape, root, depth=3)
        self.is_untyped = any(option.get("type") is None for option in options)
        self.by_type: dict[str, list[Json]] = {}
        for option in options:
            kind = option.get("type") or ()
            for name in {kind} if isinstance(kind, str) else set(kind):
                self.by_type.setdefault(name, []).append(option)
        self.types = {*self.by_type, *(["integer"] if "number" in self.by_type else [])}
        is_nullable = "null" in self.types or any(option.get("nullable") for option in options)
        self.allows_null = self.is_untyped or is_nullable

    def only(self, kind: str) -> Json | None:
        """The option of this type, unless there are several."""
        options = self.by_type.get(kind, ())
        return options[0] if len(options) == 1 else None

    @cached_property
    def required(self) -> set[str]:
        return set((self.only("object") or {}).get("required", ()))

    @cached_property
    def by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in (self.only("object") or {}).get("properties", ()):
            names.setdefault(_plain(name), []).append(name)
        return names


class Corrector:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._known: dict[int, _Allowed] = {}  # By the id of a part of the root.

    def correct(self, value: Any, shape: Any) -> Any:
        allowed = self._allowed(shape)
        if allowed.is_untyped:
            return value
        types = allowed.types
        if isinstance(value, dict) and "object" not in types and value.keys() - _ABOUT == {"value"}:
            return self.correct(value["value"], shape)  # It was written into its schema.
        if isinstance(value, str) and "string" not in types:
            try:
                meant = decode_exactly(_PYTHON_WORDS.get(value, value))
            except (ValueError, ArithmeticError):
                return value
            is_integer = "integer" in types and _is_whole(meant)
            if _TYPES.get(type(meant)) not in types and not is_integer:
                return value
            value = meant
        # Even for `number`: Codex declares some of its integers so, and refuses 1000.0 for them.
        if "integer" in types and _is_whole(value):
            return int(value)
        if isinstance(value, list) and (option := allowed.only("array")):
            return [self.correct(item, option.get("items")) for item in value]
        if isinstance(value, dict) and (option := allowed.only("object")):
            return self._correct_object(value, option, allowed)
        return value

    def _correct_object(self, value: Json, shape: Json, allowed: _Allowed) -> Json:
        named = shape.get("properties", {})
        other = None if "patternProperties" in shape else shape.get("additionalProperties")
        right = {}
        for name, item in value.items():
            if other is False and name not in named:
                meant = allowed.by_plain_name.get(_plain(name), ())
                if len(meant) == 1 and meant[0] not in value and meant[0] not in right:
                    name = meant[0]
            form = named.get(name, other)
            if item is not None or name in allowed.required or self._allows_null(form):
                right[name] = self.correct(item, form)
        return right

    def _allows_null(self, shape: Any) -> bool:
        return shape is not False and self._allowed(shape).allows_null

    def _allowed(self, shape: Any) -> _Allowed:
        shape = schema.resolve(shape, self._root) or _ANYTHING
        if id(shape) not in self._known:
            self._known[id(shape)] = _Allowed(shape, self._root)
        return self._known[id(shape)]


def _plain(name: str) -> str:
    """Codex's shell tool takes `cmd`, where the tools that most models learned take `command`."""
    return "cmd" if name == "command" else re.sub("[_-]", "", name).lower()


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
