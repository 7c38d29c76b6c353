"""Token counts without a tokenizer, for when the provider gives none."""

from collections.abc import Iterable, Iterator

from respgate.core.conversation import File, Image, Part, Request, Text, ToolCall, ToolResult
from respgate.core.encoding import to_json

CHARS_PER_TOKEN = 4
_MEDIA_TOKENS = 1_000


def _kind(byte: int) -> int:
    """By a character's first byte in UTF-8: a letter, a digit, kana, other CJK, or the rest."""
    if bytes([byte]).isalpha() or 0xC3 <= byte <= 0xE1:
        return ord("a")
    if 0xE3 <= byte <= 0xED:
        return ord("k" if byte == 0xE3 else "c")
    return ord("0" if bytes([byte]).isdigit() else " ")


_KINDS = bytes(map(_kind, range(256)))
_IGNORED = bytes(range(0x80, 0xC0)) + b"'_"  # A character's later bytes, and what joins words.


def estimate(request: Request) -> int:
    """A fair guess at the prompt's size."""
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    parts = [part for message in request.messages for part in message.parts]
    return _guess(request.system) + len(to_json(tools)) // CHARS_PER_TOKEN + of(parts)


def of(parts: Iterable[Part]) -> int:
    return sum(_MEDIA_TOKENS if text is None else _guess(text) for text in _flatten(parts))


def at_least(request: Request) -> int:
    """A count that the prompt surely reaches.

    Tokenizers cut text where letters or digits begin, so each such run costs a token, less a
    quarter as margin. Long runs cost by length, at rates well under those of real tokenizers.
    """
    texts = _flatten(part for message in request.messages for part in message.parts)
    whole = b" ".join(map(_utf8, filter(None, (" ", request.system, *texts))))
    kinds = whole.translate(_KINDS, _IGNORED)
    runs = sum(map(kinds.count, (b" a", b"0a", b" 0", b"a0")))
    by_length = kinds.count(b"a") // 16 + kinds.count(b"0") // 4
    return max(runs * 3 // 4, by_length) + kinds.count(b"c") // 4 + kinds.count(b"k") // 8


def _guess(text: str) -> int:
    return len(text if text.isascii() else _utf8(text)) // CHARS_PER_TOKEN + 1


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _flatten(parts: Iterable[Part]) -> Iterator[str | None]:
    """Each text, and None for each image or file."""
    for part in parts:
        match part:
            case Text():
                yield part.text
            case ToolCall():
                yield part.arguments
            case ToolResult():
                yield from _flatten(part.content)
            case Image() | File():
                yield None
