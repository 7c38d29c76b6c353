"""A provider, a model on it, and the facts about that model that shape a request."""

import functools
import hashlib
from typing import Generic, Literal, TypeVar

from msgspec import Struct

Format = Literal["chat", "messages", "gemini", "converse", "responses", "ollama", "echo"]
Auth = Literal["bearer", "x-api-key", "x-goog-api-key", "api-key", "sigv4"]
# When a model follows an output schema.
Structured = Literal["native", "without_search", "without_tools", "none"]


class Provider(Struct, frozen=True, kw_only=True):
    name: str
    dialect: str  # The shipped provider whose rules it follows; usually its own name.
    format: Format
    base_url: str  # No trailing slash.
    key: str | None = None
    auth: Auth = "bearer"
    headers: tuple[tuple[str, str], ...] = ()
    region: str | None = None

    def __repr__(self) -> str:
        return f"Provider({self.name!r})"  # Never the key.


class ModelProfile(Struct, frozen=True, kw_only=True):
    """What holds for a model on any wire format. Each adapter adds its own in a subclass."""

    window: int | None = None  # Tokens; None is unknown.
    working_window: int | None = None  # How much of it Codex fills: see `catalog.windows`.
    max_output: int | None = None
    images: bool = True
    max_images: int | None = None  # In one request.
    refused_images: tuple[str, ...] = ()  # Those that it cannot read, by `history.image_digest`.
    result_images: bool = False  # A tool result may hold images.
    files: bool = False  # PDF input.
    urls: bool = True  # The provider fetches an image or file given by its address.
    efforts: tuple[str, ...] = ()  # The levels of `conversation.EFFORTS` that it takes.
    default_effort: str | None = None  # What Codex starts with.
    effort_updates: bool = False  # Its effort can change inside a thread, which keeps the cache.
    cache_seconds: int = 300  # How long its cache lasts after a use, unless asked for longer.
    sampling: bool = True  # It takes temperature and top_p.
    tool_choices: tuple[str, ...] = ("none", "required", "named")  # Besides auto.
    defer_tools: bool = False  # Codex hides MCP and sub-agent tools until the model searches.
    max_tools: int | None = None
    calls_need_tools: bool = False  # Calls in the history are refused when no tool is declared.
    call_ids: Literal["portable", "nine", "verbatim"] = "portable"
    inline_refs: bool = False  # It mishandles `$ref` in a tool's schema.
    flat_schemas: bool = False  # It needs a tool's schema as `schema.flattened` writes it.
    plain_keys: bool = False  # It refuses a parameter with a name such as `$filter` or `ids[]`.
    refused_keywords: tuple[str, ...] = ()  # Those of JSON Schema that it refuses in a tool.
    text_calls: bool = True  # A call that it leaves in its text is read as a call.
    bare_calls: bool = True  # So is one that has no tags around it, only JSON or Python.
    stop_loops: bool = True  # It is warned, then stopped, when it keeps repeating its calls.
    nudge: bool = True  # It is asked to go on when it only announces a step, or is cut off.
    strict_tools: bool = True  # It takes `strict` on a tool.
    structured: Structured = "native"
    schema_subset: bool = False  # It enforces only the schemas that `strict_schema` describes.
    binds_state: bool = False  # It refuses its reasoning once anything before that has changed.
    # Its own web search: none, live only, or also from cached pages only.
    search: Literal["none", "live", "cached"] = "none"
    search_domains: bool = False  # That search can be limited to given domains.
    chat_fallback: bool = False  # An address with no Responses route gets Chat Completions.
    slow: bool = False  # It can be silent for many minutes while it works, as on a laptop.


F_co = TypeVar("F_co", bound=ModelProfile, covariant=True)


class Model(Struct, Generic[F_co], frozen=True):
    provider: Provider
    name: str  # As the provider knows it.
    format: Format  # Usually the provider's; Bedrock speaks two.
    profile: F_co

    @property
    def id(self) -> str:
        return self.name if self.format == "echo" else f"{self.provider.name}/{self.name}"

    @property
    def origin(self) -> str:
        """Names the maker of reasoning state. Users' histories hold it, so it never changes."""
        return f"{self.name}@{_place(self.format, self.provider.base_url)}"


@functools.cache
def _place(wire_format: Format, base_url: str) -> str:
    return hashlib.sha256(f"{wire_format} {base_url}".encode()).hexdigest()[:8]
