"""A Responses request as it arrives. Fields that we do not know are tolerated."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from respgate.core import limits
from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError, invalid

T = TypeVar("T")
NULL = Raw(b"null")
BOM = b"\xef\xbb\xbf"


class ContentPart(Struct, gc=False):
    type: str = "input_text"  # Some kinds of item that we leave out have parts with no type.
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_url: str | None = None
    file_data: str | None = None
    filename: str | None = None
    encrypted_content: str | None = None


class Item(Struct, gc=False):
    """Every kind of input item. A tagged union would refuse the kinds that are yet to come."""

    type: str | None = None
    id: str | None = None
    role: str | None = None
    content: str | list[ContentPart] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: str | None = None
    output: Raw = NULL  # See `Text.value`.
    encrypted_content: str | None = None
    tools: Raw = NULL
    author: str | None = None
    status: Any = None
    action: Raw = NULL
    operation: Raw = NULL


def references_in(items: list[Item]) -> dict[int, str]:
    """The id in each item that only refers to a stored one, by the item's place."""
    return {
        at: item.id or ""
        for at, item in enumerate(items)
        if item.type == "item_reference" or not (item.type or item.role or item.id is None)
    }


class Reasoning(Struct):
    effort: str | None = None
    summary: str | None = None


class TextFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    name: str = "answer"
    description: str | None = None
    schema: Json | None = None
    strict: bool | None = None


class TextOptions(Struct):
    format: TextFormat | None = None
    verbosity: str | None = None


class ContextManagement(Struct):
    type: Literal["compaction"]
    compact_threshold: Annotated[int, Meta(ge=1)] | None = None


class ConversationReference(Struct):
    id: str


class Params(Struct, kw_only=True, dict=True):
    model: Annotated[str, Meta(max_length=2048)] | None = None
    input: str | list[Item] | None = None
    instructions_json: Raw = msgspec.field(default=NULL, name="instructions")  # Echoed as it came.
    tools: Raw = NULL
    tool_choice: Literal["auto", "none", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    reasoning: Reasoning | None = None
    text: TextOptions | None = None
    max_output_tokens: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    truncation: Literal["auto", "disabled"] | None = None
    stream: bool | None = None
    store: bool | None = None
    previous_response_id: str | None = None
    metadata: dict[str, str] | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    conversation: str | ConversationReference | None = None
    context_management: list[ContextManagement] | None = None
    generate: bool | None = None  # Only a WebSocket's.
    # Read only to be refused, or to give a notice.
    background: bool | None = None
    prompt: Any = None
    moderation: Any = None
    top_logprobs: int | None = None
    max_tool_calls: int | None = None
    service_tier: Any = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None

    @cached_property
    def instructions(self) -> str | None:
        return decode(_TEXT, self.instructions_json, "instructions")

    @property
    def conversation_id(self) -> str | None:
        given = self.conversation
        return given.id if isinstance(given, ConversationReference) else given


_NOT_OFFERED = {
    "background": "Leave it out, and set `stream` for a long response.",
    "prompt": "Send `instructions` instead.",
    "moderation": "Check the text before you send it instead.",
}
IGNORED = ("top_logprobs", "max_tool_calls", "presence_penalty", "frequency_penalty")
_PARAMS = msgspec.json.Decoder(Params)
_TEXT: "msgspec.json.Decoder[str | None]" = msgspec.json.Decoder(str | None)


def parse(body: bytes) -> Params:
    params = decode(_PARAMS, body.removeprefix(BOM))
    _ = params.instructions  # Raises unless it is valid text, before any response can repeat it.
    for name, advice in _NOT_OFFERED.items():
        if getattr(params, name):
            raise invalid(f"This gateway does not offer `{name}`. {advice}", name)
    continues = params.previous_response_id is not None
    if continues and params.conversation_id:
        raise invalid("Send `conversation` or `previous_response_id`, not both.", "conversation")
    if params.input is None and not (
        continues or params.conversation_id or params.generate is False
    ):
        raise invalid("`input` is required.", "input")
    if isinstance(params.input, list) and len(params.input) > limits.ITEMS:
        raise GatewayError(
            ErrorKind.TOO_LARGE, f"`input` has over {limits.ITEMS} items.", param="input"
        )
    return params


def decode(decoder: "msgspec.json.Decoder[T]", data: bytes | Raw, field: str = "") -> T:
    """Decodes the request, or the `field` of it. The error names the place."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at ")
        path = re.search(r"`\$(.*)`$", at)
        param = (field + (path[1] if path else "")).lstrip(".")
        raise invalid(f"`{param or 'body'}`: {problem[:200]}.", param or None) from None
    except msgspec.DecodeError as error:
        raise invalid(f"The body is not valid JSON: {error}.") from None
    except UnicodeDecodeError:
        raise invalid("The body is not valid UTF-8.") from None
    except RecursionError:
        raise invalid("The body is nested too deeply.", field or None) from None
