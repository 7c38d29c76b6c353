"""Fits JSON schemas to the subset that Anthropic and Bedrock can hold a model to."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import replace

from respgate.core.conversation import Json, Notices, Request, Tool
from respgate.core.encoding import to_json
from respgate.core.model import ModelProfile
from respgate.transforms import schema, structured_output

# For one request's strict tools and output schema together.
_MAX_TOOLS, _MAX_OPTIONAL, _MAX_UNIONS = 20, 24, 16

_KEPT = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "$ref"}
    | {"description", "title", "default"}
)
_TYPING = frozenset({"type", "anyOf", "$ref", "enum", "const"})
_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
)
_BEYOND_REGULAR = re.compile(r"\(\?<?[=!]|\\[1-9bBk]")  # Lookaround, references, word edges.


class _Inexpressible(Exception):
    pass


class _Grammar:
    """One schema in the subset. Limits that the subset lacks move into descriptions."""

    def __init__(self, root: Json) -> None:
        self.optional = self.unions = 0
        self.exact = True
        self._uses: dict[str, set[str]] = {}  # The references in the root and each definition.
        self.schema = self._part({k: v for k, v in root.items() if k not in schema.DEFINITIONS})
        for section in schema.DEFINITIONS:
            if isinstance(definitions := root.get(section), dict):
                self.schema[section] = {
                    name: self._part(definition, f"#/{section}/{name}")
                    for name, definition in definitions.items()
                }
        if not set().union(*self._uses.values()) <= self._uses.keys():
            raise _Inexpressible
        TopologicalSorter(self._uses).prepare()  # Raises for recursion.

    def _part(self, node: Any, address: str = "#") -> Json:
        self._refs = self._uses[address] = set()
        return self._node(node)

    def _node(self, node: Any) -> Json:
        if not isinstance(node, dict) or "prefixItems" in node or "patternProperties" in node:
            raise _Inexpressible
        node = self._with_any_of(node)
        kept = {key: value for key, value in node.items() if _is_enforced(key, value)}
        if not _TYPING & kept.keys():
            raise _Inexpressible
        if rest := {key: value for key, value in node.items() if key not in kept}:
            self.exact = False
            limits = f"Must also satisfy: {to_json(rest).decode()}"
            kept["description"] = f"{kept.get('description', '')}\n\n{limits}".lstrip()
        kind = kept.get("type")
        kinds = kind if isinstance(kind, list) else [kind]
        if len(kinds) > 1 and "enum" in kept:
            del kept["type"]
        self.unions += len(kinds) > 1 or "anyOf" in kept
        if "$ref" in kept:
            self._refs.add(str(kept["$ref"]))
        if "anyOf" in kept:
            kept["anyOf"] = [self._node(member) for member in kept["anyOf"]]
        if "array" in kinds:
            kept["items"] = self._node(kept.get("items"))
        if "object" in kinds or "properties" in kept:
            self._close(kept)
        return kept

    def _with_any_of(self, node: Json) -> Json:
        unions = [union for union in schema.UNIONS if union in node]
        if not unions:
            return node
        members = node[unions[0]]
        # Closed objects cannot be intersected.
        if len(unions) > 1 or "properties" in node or (unions == ["allOf"] and len(members) > 1):
            raise _Inexpressible
        return {key: value for key, value in node.items() if key not in unions} | {"anyOf": members}

    def _close(self, node: Json) -> None:
        # Closing a map, or an object that names no properties, would leave only `{}`.
        if node.get("additionalProperties", not node.get("properties")) is not False:
            raise _Inexpressible
        properties = node.get("properties", {})
        self.optional += len(properties.keys() - node.get("required", ()))
        node["properties"] = {name: self._node(child) for name, child in properties.items()}
        node["additionalProperties"] = False


def _is_enforced(keyword: str, value: Any) -> bool:
    match keyword:
        case "enum" | "const":
            values = value if keyword == "enum" else [value]
            return not any(isinstance(member, dict | list) for member in values)
        case "format":
            return value in _FORMATS
        case "minItems":
            return value in (0, 1)
        case "pattern":
            return not _BEYOND_REGULAR.search(value)
    return keyword in _KEPT


def _compile(root: Json) -> _Grammar | None:
    try:
        grammar = _Grammar(root)
    except (_Inexpressible, CycleError):
        return None
    return grammar if grammar.optional <= _MAX_OPTIONAL and grammar.unions <= _MAX_UNIONS else None


def constrain(request: Request, profile: ModelProfile, notices: Notices) -> Request:
    """The request with only an output schema and strict tools that the service takes.

    An output schema beyond the subset is asked for through a tool.
    """
    optional = unions = count = 0
    if request.output and request.output.schema is not None:
        if grammar := _compile(request.output.schema):
            optional, unions = grammar.optional, grammar.unions
            output = replace(request.output, schema=grammar.schema, is_exact=grammar.exact)
            request = replace(request, output=output)
            if not grammar.exact:
                notices.add("some limits of the output schema were asked for in words")
        else:
            request = structured_output.lower(request, replace(profile, structured="none"), notices)
    tools: list[Tool] = []
    for tool in request.tools:
        if tool.strict:
            grammar = _compile(tool.parameters) if count < _MAX_TOOLS else None
            if (
                grammar
                and grammar.exact
                and optional + grammar.optional <= _MAX_OPTIONAL
                and unions + grammar.unions <= _MAX_UNIONS
            ):
                optional, unions = optional + grammar.optional, unions + grammar.unions
                count += 1
                tool = replace(tool, parameters=grammar.schema)
            else:
                notices.add(f"the tool {tool.name} was sent as not strict")
                tool = replace(tool, strict=False)
        tools.append(tool)
    return replace(request, tools=tuple(tools))
