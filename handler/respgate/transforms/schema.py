"""Rewrites of JSON schemas. They are deterministic, and never change their argument."""

import functools
import re
from collections.abc import Callable
from types import NoneType
from typing import Any
from urllib.parse import unquote

import msgspec

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import invalid

UNIONS = ("anyOf", "oneOf", "allOf")
DEFINITIONS = ("$defs", "definitions")
_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas", *DEFINITIONS})
_NESTED = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties"}
    | {"propertyNames", "unevaluatedItems", "unevaluatedProperties", "not", "if", "then", "else"}
    | set(UNIONS)
)
_PARENTS = _MAPS | _NESTED
_UNSENT = frozenset({"encrypted", "$schema", "$id"})  # `encrypted` is Codex's own keyword.
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}").fullmatch
_PATTERN_SYNTAX = re.compile(r"[\\^$.*+?()[\]{}|]")
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
# Written out, references can grow exponentially. They may add these bytes, and this many times the
# schema's own size, down to this depth.
_INLINE_BYTES, _INLINE_GROWTH, _INLINE_DEPTH = 32_000, 4, 32
# Folding the unions at a root may take this many steps, and this many for each byte of the schema.
_FOLD_STEPS, _FOLD_GROWTH = 100_000, 16
# The keywords that only narrow or annotate a value, so that words can take their place.
OPTIONAL_KEYWORDS = (
    *("format", "pattern", "minLength", "maxLength", "minimum", "maximum", "multipleOf"),
    *("exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems", "uniqueItems", "prefixItems"),
    *("contains", "minContains", "maxContains", "minProperties", "maxProperties", "propertyNames"),
    *("patternProperties", "additionalProperties", "unevaluatedProperties", "dependentRequired"),
    *("const", "oneOf", "default", "examples", "title", "deprecated", "readOnly", "$comment"),
)


class ToolSchema(dict[str, Any]):
    """A tool's schema, which keeps its rewrites and its JSON for as long as the tool is cached."""

    __slots__ = ("json", "rewrites")

    def __init__(self, schema: Json) -> None:
        super().__init__(schema)
        self.rewrites: dict[object, ToolSchema | None] = {}  # None is the schema itself.
        self.json: msgspec.Raw | None = None


def for_body(schema: Json) -> Json | msgspec.Raw:
    """The schema as a value in a request's body. A cached tool's is encoded only once."""
    if type(schema) is not ToolSchema:
        return schema
    if schema.json is None:
        schema.json = msgspec.Raw(to_json(schema))
    return schema.json


def once_per_tool(rewrite: Callable[..., Json]) -> Callable[..., Json]:
    """An agent sends the same tools on every turn, so each rewrite is made once."""

    @functools.wraps(rewrite)
    def cached(root: Json, *options: object) -> Json:
        if type(root) is not ToolSchema:
            return rewrite(root, *options)
        key = (rewrite, options)
        if key not in root.rewrites:
            result = rewrite(root, *options)
            root.rewrites[key] = None if result is root else ToolSchema(result)
        known = root.rewrites[key]
        return root if known is None else known

    return cached


def map_children(schema: Json, change: Callable[[Json], Any]) -> Json:
    """A copy with each direct subschema changed. Property names and values are left alone."""
    copy = dict(schema)
    if _PARENTS.isdisjoint(schema):  # Most of a schema is leaves.
        return copy
    for keyword, value in schema.items():
        if keyword in _NESTED:
            copy[keyword] = _changed(value, change)
        elif keyword in _MAPS and isinstance(value, dict):
            copy[keyword] = {name: _changed(child, change) for name, child in value.items()}
    return copy


def _changed(value: Any, change: Callable[[Json], Any]) -> Any:
    if isinstance(value, dict):
        return change(value)
    return [_changed(item, change) for item in value] if isinstance(value, list) else value


def tidy(schema: Json) -> Json:
    """The same schema without the slips that real clients make and some providers refuse."""
    schema = map_children(schema, tidy)
    for keyword in _UNSENT.intersection(schema):
        del schema[keyword]
    if None in schema.values():  # Some languages write every unset field as null.
        schema = {k: v for k, v in schema.items() if v is not None or k in ("const", "default")}
    for keyword in ("required", "type"):
        names = schema.get(keyword)
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            schema[keyword] = list(dict.fromkeys(names))
    _renew(schema)
    return schema


def _renew(schema: Json) -> None:
    """Clients write every draft, and Anthropic and OpenAI take only the newest."""
    if isinstance(schema.get("items"), list) and "prefixItems" not in schema:
        schema["prefixItems"] = schema.pop("items") or [{}]
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    for exclusive, bound in _BOUNDS.items():
        if type(schema.get(exclusive)) is bool and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def portable(schema: Json) -> Json:
    """A tidy, valid schema as every provider takes it for a tool.

    The root is a plain object, every `$ref` leads somewhere and has no siblings, and every array
    says what it holds.
    """
    root = _RootFolder(schema).fold(schema, 0)
    return ToolSchema(_portable_node(root, root))


def resolve(schema: Any, root: Json) -> Json:
    """Follows local references. What cannot be followed allows anything."""
    for _ in range(16):
        if not isinstance(schema, dict):
            break
        ref = schema.get("$ref")
        if not isinstance(ref, str):
            return schema
        schema = _target(ref, root)
    return {}


@once_per_tool
def inline_refs(root: Json) -> Json:
    """The schema with its references written out. A recursive or huge one is left as it is."""

    def give_up(_: Json) -> Json:
        raise OverflowError

    try:
        return _inlined(root, give_up)
    except OverflowError:
        return root


def _inlined(root: Json, instead: Callable[[Json], Json]) -> Json:
    """`instead` replaces a reference's target that would recur, or make the schema huge."""
    budget = _INLINE_BYTES + _INLINE_GROWTH * len(to_json(root))

    def expand(schema: Json, active: tuple[str, ...], depth: int) -> Json:
        nonlocal budget
        if not isinstance(ref := schema.get("$ref"), str):
            own = {k: v for k, v in schema.items() if k not in DEFINITIONS}
            return map_children(own, lambda child: expand(child, active, depth + 1))
        target = resolve(schema, root)
        if budget < 0 or ref in active or depth > _INLINE_DEPTH:
            return instead(target)
        budget -= len(to_json(target))
        return expand(target, (*active, ref), depth)

    return expand(root, (), 0)


@once_per_tool
def with_plain_keys(root: Json) -> Json:
    """The same schema, with each oddly named property written as a pattern that only it matches."""
    if all(map(_PLAIN_KEY, root.get("properties", ()))):
        return root
    plain, patterns = {}, dict(root.get("patternProperties", {}))
    for name, form in root["properties"].items():
        if _PLAIN_KEY(name):
            plain[name] = form
        else:
            patterns["^" + _PATTERN_SYNTAX.sub(r"\\\g<0>", name) + "$"] = form
    moved = root | {"properties": plain, "patternProperties": patterns}
    return _portable_node(moved, moved)


@once_per_tool
def without_keywords(root: Json, keywords: tuple[str, ...]) -> Json:
    """The schema with these keywords put another way, or else into descriptions."""

    def strip(schema: Json) -> Json:
        schema = dict(schema)
        moved = {keyword: schema.pop(keyword) for keyword in keywords if keyword in schema}
        if "const" in moved:
            schema["enum"] = [moved.pop("const")]
        if "oneOf" in moved and "anyOf" not in schema:
            schema["anyOf"] = moved.pop("oneOf")
        if moved:
            # Moved whole, a keyword's own subschemas are not quoted again at every level.
            words = f"Must also satisfy: {to_json(moved).decode()}"
            schema["description"] = f"{schema.get('description', '')} {words}".lstrip()
        return map_children(schema, strip)

    return strip(root)


def keywords_in(schema: Json) -> set[str]:
    found = set(schema)
    map_children(schema, lambda child: found.update(keywords_in(child)))
    return found


@once_per_tool
def flattened(root: Json) -> Json:
    """A schema that allows at least as much, in the narrow form that Kimi's validator takes.

    It has no references: where one would recur, or the schema grow huge, only its type is left.
    """
    flat = inline_refs(root)
    if flat is root:
        flat = _overlapping(_inlined(root, _type_only))
    return _explicit(_bare_unions(flat))


def _type_only(schema: Json) -> Json:
    stub = {"type": schema["type"]} if "type" in schema else {}
    return _portable_node(stub, stub)


def _overlapping(schema: Json) -> Json:
    """A value can match several members that keep only their type, which `oneOf` forbids."""
    schema = map_children(schema, _overlapping)
    if "oneOf" in schema:
        schema.setdefault("anyOf", schema.pop("oneOf"))
    return schema


def _explicit(schema: Json) -> Json:
    """Spells out what JSON Schema lets a writer imply."""
    schema = map_children(schema, _explicit)
    if isinstance(schema.get("items"), bool):
        schema["items"] = {}
    if schema.keys() & {"properties", "required"}:
        given = schema.get("properties", {}).items()
        named: Json = {k: {} if v is True else v for k, v in given if v is not False}
        unnamed: Json = {name: {} for name in schema.get("required", ()) if name not in named}
        schema["properties"] = named | unnamed
    return _typed_enum(schema) if "enum" in schema else schema


def _typed_enum(schema: Json) -> Json:
    """An enum holds one plain type, or strings and null. Any other goes into the description."""
    values, stated = schema["enum"], schema.get("type")
    kinds = {_SCALARS.get(type(value), "") for value in values}
    kinds -= {"integer"} if "number" in kinds else set()
    plain = {"string"} if kinds == {"string", "null"} else kinds
    allowed = {stated} if isinstance(stated, str) else set(stated or _SCALARS.values())
    if len(plain) == 1 and plain <= allowed | ({"integer"} if "number" in allowed else set()):
        (kind,) = plain
        return schema | {"type": [kind, "null"] if kinds != plain else kind}
    words = f"One of: {to_json(schema.pop('enum')).decode()}"
    return schema | {"description": f"{schema.get('description', '')} {words}".lstrip()}


def _bare_unions(schema: Json) -> Json:
    schema = map_children(schema, _bare_unions)
    if "anyOf" not in schema:
        return schema
    members: list[Json] = [{} if m is True else m for m in schema.pop("anyOf") if m is not False]
    if members and not schema:
        return {"anyOf": members}
    if len(members) == 1 and "anyOf" not in members[0]:
        if "properties" in schema:  # It extends the member.
            schema["properties"] = members[0].get("properties", {}) | schema["properties"]
        return members[0] | schema
    if not members or schema.keys() & {"properties", "items", "enum"}:
        return schema  # Copied into every member, these could grow exponentially.
    kind = {"type": schema["type"]} if "type" in schema else {}
    members = [m if "anyOf" in m else kind | m for m in members]
    if "description" in schema and not any("description" in member for member in members):
        return {"description": schema["description"], "anyOf": members}
    return {"anyOf": members}


def _target(ref: str, root: Json) -> Json | None:
    """Only a subschema counts: the other values in a schema have not been checked."""
    start, *path = unquote(ref).split("/")
    steps = (step.replace("~1", "/").replace("~0", "~") for step in path)
    found: Any = root if start == "#" else None
    for keyword in steps:
        if not isinstance(found, dict) or not (keyword in _MAPS or keyword in _NESTED):
            return None
        found = found.get(keyword)
        if keyword in _MAPS and found:
            found = found.get(next(steps, None))
        elif isinstance(found, list):
            index = next(steps, "")
            found = found[int(index)] if _is_index(index, found) else None
    return found if isinstance(found, dict) else None


def _is_index(text: str, items: list[Any]) -> bool:
    return text.isdecimal() and len(text) < 9 and int(text) < len(items)


def _portable_node(schema: Json, root: Json) -> Json:
    schema = map_children(schema, lambda child: _portable_node(child, root))
    if "$ref" in schema and _target(schema["$ref"], root) is None:
        del schema["$ref"]
    if "$ref" in schema and len(schema) > 1:
        union = "allOf" if "anyOf" in schema else "anyOf"
        schema[union] = [*schema.get(union, ()), {"$ref": schema.pop("$ref")}]
    if schema.get("type") == "array":
        schema.setdefault("items", {})
    return schema


class _RootFolder:
    """Folds a union at the root into one object that has the properties of every branch."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._steps = 0
        self._most_steps = _FOLD_STEPS
        self._folded: dict[tuple[int, int], Json] = {}  # By a branch's identity and depth.

    def fold(self, schema: Json, depth: int) -> Json:
        plain = {k: v for k, v in schema.items() if k not in (*UNIONS, "$ref", "not", "enum")}
        properties: Json = dict(plain.get("properties", {}))
        required: list[str] = list(plain.get("required", ()))
        groups = [(union, schema[union]) for union in UNIONS if union in schema]
        if "$ref" in schema:
            groups.append(("allOf", [{"$ref": schema["$ref"]}]))
        if groups and not depth:
            self._most_steps += _FOLD_GROWTH * len(to_json(schema))
        for union, members in groups if depth < 2 else ():
            branches = self._branches(members, depth + 1)
            forms: dict[str, dict[str, Any]] = {}
            for branch in branches:
                self._spend(len(branch.get("required", ())))
                for name, form in branch["properties"].items():
                    text = repr(form)
                    self._spend(len(text))
                    forms.setdefault(name, {})[text] = form
            for name, distinct in forms.items():
                options = list(distinct.values())
                joined = {"allOf" if union == "allOf" else "anyOf": options}
                properties.setdefault(name, options[0] if len(options) == 1 else joined)
            needs = [set(branch.get("required", ())) for branch in branches]
            required += sorted(set.union(*needs) if union == "allOf" else set.intersection(*needs))
        plain |= {"type": "object", "properties": properties}
        if required:
            plain["required"] = list(dict.fromkeys(required))
        return plain

    def _branches(self, members: list[Any], depth: int) -> list[Json]:
        """Each distinct branch, folded once however many references lead to it."""
        branches: dict[tuple[int, int], Json] = {}
        for member in members:
            target = resolve(member, self._root)
            key = (id(target) if target else 0, depth)
            if key not in self._folded:
                self._folded[key] = self.fold(target, depth)
            branches[key] = self._folded[key]
        return list(branches.values())

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._most_steps:
            message = "A tool's schema has too many unions at its root. Give it a plain object."
            raise invalid(message, "tools")
