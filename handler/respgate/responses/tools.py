"""Lowers the client's tools to plain functions, and finds each again by its lowered name."""

import functools
import hashlib
import re
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from respgate.core import limits
from respgate.core.conversation import CUSTOM_INPUT, Json, Notices, Source, Tool, WebSearch
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError, invalid
from respgate.responses import local_tools, patch, request, schema_check
from respgate.transforms import schema
from respgate.transforms.tool_names import by_spelling

TOOL_SEARCH = "local_tool_search"  # One provider refuses calls to a function named tool_search.
_SEARCH_KEY = ("", TOOL_SEARCH)  # Only built-in tools have the empty namespace in their key.
_LOWERED = ("function", "custom", "tool_search", "namespace")
# Without one of these, a model would answer as if it had seen the user's data or screen.
_ESSENTIAL = ("file_search", "mcp", "computer")
_LEGAL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_IN_INPUT = "input.tools"
_TEXT_PARAMETERS = {
    "type": "object",
    "properties": {CUSTOM_INPUT: {"type": "string", "description": "The tool's whole input."}},
    "required": [CUSTOM_INPUT],
    "additionalProperties": False,
}

Key = tuple[str | None, str]  # A tool's namespace and its own name.


class _Filters(Struct):
    allowed_domains: list[str] | None = None


class _Format(Struct):
    syntax: str = ""
    definition: str = ""


class _Environment(Struct):
    type: str = "local"
    container_id: str | None = None
    file_ids: list[str] | None = None
    skills: list[local_tools.Skill] | None = None


class _Declared(Struct):
    type: str
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: _Format | None = None
    tools: list[Raw] = []
    execution: str | None = None
    external_web_access: bool | None = None
    filters: _Filters | None = None
    user_location: Json | None = None
    environment: _Environment | str | None = None
    container: _Environment | str | None = None

    @property
    def is_essential(self) -> bool:
        """For a hosted tool: whether the answer depends on it, as on the user's files in it."""
        place = self.container or self.environment
        if isinstance(place, _Environment):
            return bool(place.container_id or place.file_ids or place.skills)
        return bool(place) or self.type.startswith(_ESSENTIAL)


_LIST: "msgspec.json.Decoder[list[Raw] | None]" = msgspec.json.Decoder(list[Raw] | None)
_DECLARED = msgspec.json.Decoder(_Declared)
_OBJECT = msgspec.json.Decoder(Json)
OBJECTS: "msgspec.json.Decoder[list[Json] | None]" = msgspec.json.Decoder(list[Json] | None)


class Toolset:
    """Immutable once built, and shared between requests."""

    def __init__(self, batches: tuple[bytes, ...]) -> None:
        """`batches` are JSON lists: the request's `tools`, then those that its input adds."""
        self.search: WebSearch | None = None
        self.notices: Notices = set()
        self.left_out: set[str] = set()  # The types of hosted tools.
        self._by_key: dict[Key, Tool] = {}
        self._by_name: dict[str, Tool] = {}
        self._first_in: dict[str | None, Key] = {}  # By namespace.
        for index, batch in enumerate(batches):
            field = _IN_INPUT if index else "tools"
            entries = request.decode(_LIST, batch, field)
            found = list(islice(self._walk(entries or [], field, None), limits.TOOLS + 1))
            own_names = {tool.name for tool in found if tool.name == tool.source.name}
            for tool in found:
                self._add(tool, own_names)
            if max(len(found), len(self._by_key)) > limits.TOOLS:
                message = f"The request declares over {limits.TOOLS} tools."
                raise GatewayError(ErrorKind.TOO_LARGE, message, param="tools")
        self.tools = tuple(self._by_key.values())
        self._unqualified = {(None, name) for namespace, name in self._by_key if namespace}
        self.echo = Raw(to_json(_echoed(batches[0])))

    @functools.cached_property
    def digest(self) -> str:
        """Of the tools as a model gets them. It is stored with a thread."""
        lowered = [(tool.name, tool.description, tool.parameters) for tool in self.tools]
        return hashlib.sha256(to_json(lowered)).hexdigest()[:32]

    @property
    def search_name(self) -> str:
        """What the model calls the client's tool search."""
        tool = self._by_key.get(_SEARCH_KEY)
        return tool.name if tool else TOOL_SEARCH

    def built_in_name(self, kind: str) -> str:
        """What the model calls one of `local_tools.KINDS`."""
        tool = self._by_key.get(("", kind))
        return tool.name if tool else kind

    def name_for(self, namespace: str | None, name: str) -> str:
        """Also for a tool that is no longer declared."""
        key = (_namespace(namespace), name)
        if tool := self._by_key.get(key):
            return tool.name
        # OpenAI refuses a past call that names a namespaced tool without its namespace.
        return _hashed_name(key) if key in self._unqualified else _lowered_name(key)

    def find(self, called: str) -> Tool | None:
        """The tool that a model means. It may use the client's spelling, seen in a prompt."""
        return self._by_name.get(called) or self._by_spelling.get(called)

    @functools.cached_property
    def _by_spelling(self) -> dict[str, Tool | None]:
        return by_spelling(self.tools, _spellings)

    def _add(self, tool: Tool, own_names: set[str]) -> None:
        source = tool.source
        key = _SEARCH_KEY if source.kind == "tool_search" else (source.namespace, source.name)
        if source.kind in local_tools.KINDS:
            key = ("", source.kind)
        name, description = tool.name, tool.description
        if key in self._by_key:  # Declared again: the newer definition, in the older place.
            name = self._by_key[key].name
        else:
            salt = 0
            while self._is_taken(name) or (name != source.name and name in own_names):
                name, salt = _hashed_name(key, salt), salt + 1
        # A namespace's text can be an MCP server's whole manual, so only one tool carries it.
        about = source.namespace_description
        if self._first_in.setdefault(source.namespace, key) == key and about and source.namespace:
            description = f"{description}\n\nAbout the {source.namespace} tools: {about}".lstrip()
        self._by_key[key] = self._by_name[name] = replace(tool, name=name, description=description)

    def _is_taken(self, name: str) -> bool:
        """Claude's own search is a tool by the name of web_search."""
        return name in self._by_name or (name == "web_search" and self.search is not None)

    def _walk(self, entries: list[Raw], field: str, parent: _Declared | None) -> Iterator[Tool]:
        for index, entry in enumerate(entries):
            param = f"{field}[{index}]"
            declared = request.decode(_DECLARED, entry, param)
            if declared.type.startswith("web_search"):
                self.search = _web_search(declared, request.decode(_OBJECT, entry, param))
            elif declared.type == "tool_search" and declared.execution != "client":
                continue  # There is nothing to find: deferred tools are all sent.
            elif declared.type not in _LOWERED:
                yield from self._built_in(declared, param)
            elif not declared.name and declared.type != "tool_search":
                raise invalid(f"`{param}.name` is required.", f"{param}.name")
            elif declared.type != "namespace":
                yield self._lowered(declared, request.decode(_OBJECT, entry, param), parent, param)
            elif parent is None:
                yield from self._walk(declared.tools, f"{param}.tools", declared)
            else:
                raise invalid("A namespace cannot hold another.", param)

    def _built_in(self, declared: _Declared, param: str) -> Iterator[Tool]:
        place = declared.environment or _Environment()
        if declared.type in local_tools.KINDS and getattr(place, "type", place) == "local":
            yield local_tools.function(declared.type, getattr(place, "skills", None) or [])
        elif declared.is_essential and not param.startswith(_IN_INPUT):
            raise not_offered(declared.type, f"{param}.type")
        else:
            self.left_out.add(declared.type)
            self.notices.add(f"the hosted tool {declared.type[:64]} was left out")

    def _lowered(
        self, declared: _Declared, definition: Json, parent: _Declared | None, param: str
    ) -> Tool:
        try:
            return _lower(declared, definition, parent, param)
        except GatewayError:
            is_mcp = ((parent or declared).name or "").startswith("mcp__")
            if not (is_mcp or param.startswith(_IN_INPUT)):
                raise
        # It is an MCP server's, or in the history for good, so the client cannot correct it.
        self.notices.add("a tool's schema is not valid, and was left out")
        anything = {"type": "object"}
        return _lower(replace(declared, parameters=anything), definition, parent, param)


_cached = functools.lru_cache(maxsize=16)(Toolset)
_cached_large = functools.lru_cache(maxsize=2)(Toolset)


def toolset(batches: tuple[bytes, ...]) -> Toolset:
    """An agent sends the same tools on every turn, so they are checked and lowered once."""
    size = sum(map(len, batches))
    if size < limits.MIB:
        return _cached(batches)
    return _cached_large(batches) if size < 4 * limits.MIB else Toolset(batches)


def not_offered(kind: str, param: str) -> GatewayError:
    message = (
        f"This gateway does not offer the hosted tool `{kind[:64]}`, and the request needs it."
    )
    return invalid(f"{message} Declare a function that your program runs instead.", param)


def _lower(declared: _Declared, definition: Json, parent: _Declared | None, param: str) -> Tool:
    name = declared.name or "tool_search"
    namespace = _namespace(parent.name) if parent else None
    about = (parent.description or "") if parent else ""
    description = declared.description or ""
    if declared.type == "custom":
        source = Source("custom", name, namespace, about, definition)
        description, parameters = _custom_description(declared), _TEXT_PARAMETERS
    else:
        owner = f"The schema of the tool `{name[:128]}`"
        tidied = schema_check.checked(declared.parameters or {}, owner, f"{param}.parameters")
        if declared.parameters:
            definition["parameters"] = tidied
        if declared.type == "tool_search":
            source = Source("tool_search", name, None, "", definition)
            description += f"\n\nHere `tool_search` is called `{TOOL_SEARCH}`."
            return Tool(TOOL_SEARCH, description, schema.portable(tidied), source)
        source = Source("function", name, namespace, about, definition)
        parameters = schema.portable(tidied)
    return Tool(
        _lowered_name((namespace, name)), description, parameters, source, bool(declared.strict)
    )


def _custom_description(declared: _Declared) -> str:
    if declared.name == patch.TOOL:
        return patch.GUIDE
    lines = [
        declared.description or "",
        f"Call this as a function, with the raw text as the string `{CUSTOM_INPUT}`. "
        "Any rule above against JSON is about what is inside that string.",
    ]
    if declared.format and declared.format.definition:
        grammar = declared.format
        lines.append(f"The text must follow this {grammar.syntax} grammar:\n{grammar.definition}")
    if patch.TOOL in lines[0]:  # Codex's code mode offers apply_patch inside its `exec` tool.
        lines.append(f"About {patch.TOOL}, whose argument is the patch text. {patch.GUIDE}")
    return "\n\n".join(filter(None, lines))


def _web_search(declared: _Declared, definition: Json) -> WebSearch:
    domains = declared.filters.allowed_domains if declared.filters else None
    live = declared.external_web_access is not False
    return WebSearch(live, tuple(domains or ()), declared.user_location, definition)


def _echoed(batch: bytes) -> list[Json]:
    """The tools as a response repeats them: a function has all of its fields."""
    defaults = {"description": None, "parameters": None, "strict": None}
    tools = request.decode(OBJECTS, batch, "tools") or []
    return [defaults | tool if tool["type"] == "function" else tool for tool in tools]


def _namespace(name: str | None) -> str | None:
    return None if name in ("", "functions") else name


def _spellings(tool: Tool) -> tuple[str, ...]:
    source = tool.source
    prefix = source.namespace or "functions"
    return source.name, f"{prefix}.{source.name}", f"{prefix}__{source.name}"


def _lowered_name(key: Key) -> str:
    namespace, name = key
    joined = f"{namespace.rstrip('_')}__{name}" if namespace else name
    return joined if _LEGAL_NAME.fullmatch(joined) else _hashed_name(key)


def _hashed_name(key: Key, salt: int = 0) -> str:
    """Keeps as much of the tool's own name as fits, then as much of its namespace."""
    namespace, name = (re.sub(r"[^A-Za-z0-9_-]", "_", part or "") for part in key)
    name = name[:44]
    stem = f"{namespace[: 52 - len(name)]}__{name}" if namespace else name
    digest = hashlib.sha256(to_json((*key, salt))).hexdigest()[:8]
    return f"{'' if stem[:1].isalpha() else 't'}{stem}_{digest}"
