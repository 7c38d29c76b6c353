"""Gemini's thought signatures, as they are carried by the client. This is a stored format."""

from typing import Annotated

from msgspec import Meta, Struct

from respgate.core.conversation import Json

Signature = Annotated[str, Meta(pattern=r"^[A-Za-z0-9+/_-]+={0,2}\Z")]
Span = tuple[int, int, Signature]  # The characters of a text that came as one signed part.


class Unseen(Struct, omit_defaults=True, rename="camel"):
    """A part that the client's history has no place for, as it was on the wire."""

    text: str | None = None
    thought: bool = False
    tool_call: Json | None = None
    tool_response: Json | None = None
    thought_signature: Signature | None = None

    def __post_init__(self) -> None:
        kinds = (self.text, self.tool_call, self.tool_response)
        if kinds.count(None) != 2 or not (self.text is None or self.thought_signature):
            raise ValueError("a part is a signed text or one half of a search")


class Signed(Struct, omit_defaults=True):
    """What stands at one place in a reply.

    State ends the message before it, so the signatures in a text wait for that text's end.
    """

    length: int = 0  # Of the text just before, to tell whether it is still the same text.
    spans: list[Span] = []
    parts: list[Unseen] = []
    call: tuple[str, Signature] | None = None  # The name and signature of the call just after.


def split(text: str, spans: list[Span]) -> list[Json]:
    """The text as parts, each signed one apart from the rest."""
    parts: list[Json] = []
    done = 0
    for start, end, signature in spans:
        if not done <= start <= end <= len(text):
            return [{"text": text}]
        if start > done:
            parts.append({"text": text[done:start]})
        parts.append({"text": text[start:end], "thoughtSignature": signature})
        done = end
    return [*parts, {"text": text[done:]}] if done < len(text) else parts
