"""The reasoning state of Chat Completions dialects, as it is carried by the client."""

from collections.abc import Iterable

from msgspec import Struct

from respgate.core.conversation import Json

_STREAMED = ("text", "summary", "signature")
_SIGNED_FORMATS = ("anthropic-claude-v1", "google-gemini-v1")


class Reasoning(Struct, omit_defaults=True):
    """Each field goes back the way that it came. This is a stored format."""

    reasoning_content: str = ""
    reasoning: str = ""
    details: list[Json] = []  # OpenRouter's `reasoning_details`.
    thinking: str = ""  # Mistral's thinking chunks.
    tagged: str = ""  # What stood between <think> tags.
    call_extras: dict[str, Json] = {}  # Gemini's `extra_content`, by the call's position.


def merge_details(pieces: Iterable[Json]) -> list[Json]:
    """Joins the pieces in which each reasoning block was streamed."""
    groups: list[list[Json]] = []
    for piece in pieces:
        if groups and _continues(groups[-1][-1], piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return [_joined(group) for group in groups]


def is_replayable(detail: Json) -> bool:
    """Claude and Gemini can refuse their own text if it has no signature."""
    is_unsigned = detail.get("type") == "reasoning.text" and not detail.get("signature")
    return not (is_unsigned and detail.get("format") in _SIGNED_FORMATS)


def _continues(last: Json, piece: Json) -> bool:
    same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    after_signature = last.get("signature") and piece.get("text")
    return same and piece.get("type") != "reasoning.encrypted" and not after_signature


def _joined(group: list[Json]) -> Json:
    block = dict(group[0])
    for piece in group[1:]:
        block |= {name: value for name, value in piece.items() if value is not None}
    for name in _STREAMED:
        if texts := [piece[name] for piece in group if isinstance(piece.get(name), str)]:
            block[name] = "".join(texts)
    return block
