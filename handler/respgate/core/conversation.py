"""A request to a model, in terms that belong to no provider."""

from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Raw, Struct

from respgate.core.errors import invalid

Json = dict[str, Any]

# What was dropped or approximated in a turn, for its log record. Never holds prompt text.
Notices = set[str]


class UserNotice(str):
    """A notice that Codex's user also sees, once in a thread. It is a sentence with the fix."""

    once = True


class UserEvent(UserNotice):
    """A notice of something that has just happened. It is shown each time."""

    once = False


EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
SUMMARIES = ("auto", "concise", "detailed")
VERBOSITIES = ("low", "medium", "high")
PHASES = ("commentary", "final_answer")


class Text(Struct, frozen=True, gc=False):
    # Either is fit for a request's body. Tool output is most of a long thread, so it stays the
    # JSON string that the client sent, and is neither decoded nor encoded. That is never blank.
    value: str | Raw
    phase: str | None = None  # OpenAI's label on assistant text: one of `PHASES`.
    # Words at the very end of a request that the next one will not hold. They are not cached.
    temporary: bool = False

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        try:
            return msgspec.json.decode(self.value, type=str)
        except ValueError:
            raise invalid("A tool's `output` is not valid Unicode.", "input") from None


# Stands for what one of OpenAI's agents wrote to another, which only OpenAI can decrypt.
SEALED = Text("[This message was left out: OpenAI encrypted it, and only its models can read it.]")


class Image(Struct, frozen=True, gc=False):
    url: str  # A base64 data URL, or an address for the provider to fetch.
    detail: str | None = None
    description: str | None = None  # What a model that cannot see gets in its place.


class File(Struct, frozen=True, gc=False):
    url: str
    name: str


Content = Text | Image | File


class ProviderState(Struct, frozen=True):
    """Something that a provider wants back, such as signed reasoning.

    `data` is the adapter's own JSON. It has been through the client, so it is untrusted.
    """

    origin: str  # `Model.origin` of its maker, and the only model that may see it again.
    data: Any  # None marks a reply's origin without carrying anything.
    reset: bool = False  # The origin had refused its earlier state when this was made.


class ToolCall(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: str  # JSON text; after repair, always an object.


class ToolResult(Struct, frozen=True, gc=False):
    call_id: str
    content: tuple[Content, ...]
    name: str = ""  # The call's tool; filled in by repair.


Part = Text | Image | File | ProviderState | ToolCall | ToolResult


class Message(Struct, frozen=True, gc=False):
    role: Literal["user", "assistant", "developer"]
    parts: tuple[Part, ...]


class Source(Struct, frozen=True):
    """A tool as the client declared it, before it was lowered to a plain function."""

    kind: Literal["function", "custom", "tool_search", "apply_patch", "shell", "local_shell"]
    name: str
    namespace: str | None = None
    namespace_description: str = ""
    definition: Json = {}


# A custom tool's text is the one argument, by this name, of the function that it becomes.
CUSTOM_INPUT = "input"


class Tool(Struct, frozen=True):
    name: str  # Legal on every provider, and unique in the request.
    description: str
    parameters: Json  # See `schema.portable`. Shared between requests: never change it.
    source: Source
    strict: bool = False


class ToolChoice(Struct, frozen=True):
    mode: Literal["auto", "none", "required", "named"] = "auto"
    name: str | None = None
    restricted: bool = False  # The client has more tools than are sent, and would run them too.

    @property
    def forced(self) -> bool:
        return self.mode in ("required", "named")


class OutputFormat(Struct, frozen=True):
    schema: Json | None  # None asks for any JSON object.
    name: str = "answer"
    description: str | None = None
    strict: bool = False
    is_exact: bool = True  # False if some limits of the client's schema are only described here.


class WebSearch(Struct, frozen=True):
    live: bool  # False allows cached pages only.
    allowed_domains: tuple[str, ...] = ()
    location: Json | None = None
    definition: Json = {}


class Request(Struct, frozen=True, kw_only=True):
    """Adapters see it only after `prepare_request`, which states what they may rely on."""

    system: str = ""
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    parallel_calls: bool = True
    search: WebSearch | None = None
    output: OutputFormat | None = None
    effort: str | None = None
    summary: str | None = None
    verbosity: str | None = None
    max_output: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    cache_key: str | None = None
    # `read` and `off` are for a request that no later one continues, where a write would be wasted.
    cache_use: Literal["write", "read", "off"] = "write"
    interactive: bool = False  # A person is at the keyboard, so the thread will have pauses.
    keeps_state: bool = True  # False if the model would refuse this reply's state on its return.


class Inline(NamedTuple):
    media_type: str
    base64: str


def inline(url: str) -> Inline | None:
    """The content of a base64 data URL, or None for any other address."""
    comma = url.find(",", 0, 256)
    if not url.startswith("data:") or not url.endswith(";base64", 0, max(comma, 0)):
        return None
    return Inline(url[5:comma].partition(";")[0].lower(), url[comma + 1 :])


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text])


def value_of(parts: tuple[Part, ...]) -> str | Raw:
    """`text_of`, for a request's body."""
    return parts[0].value if len(parts) == 1 and type(parts[0]) is Text else text_of(parts)
