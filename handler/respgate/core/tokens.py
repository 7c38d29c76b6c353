"""Token counts without a tokenizer, for when the provider gives none."""

from collections.abc import Iterable, Iterator

import msgspec

from respgate.core.conversation import Call, File, Image, Part, Request, Result, Text

CHARS_PER_TOKEN = 4
_MEDIA_TOKENS = 1_000


def estimate(request: Request) -> int:
    """A fair guess at the prompt's size."""
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    parts = [part for message in request.messages for part in message.parts]
    return (len(request.system) + len(msgspec.json.encode(tools))) // CHARS_PER_TOKEN + of(parts)


def of(parts: Iterable[Part]) -> int:
    total = 0
    for part in _flatten(parts):
        total += _MEDIA_TOKENS if part is None else len(part) // CHARS_PER_TOKEN + 1
    return total


def at_least(request: Request) -> int:
    """A count that the prompt surely reaches.

    Tokenizers split text at spaces first, so each word costs a token. A quarter is left as margin.
    """
    texts = _flatten(part for message in request.messages for part in message.parts)
    words = sum(len(text.split()) for text in (request.system, *texts) if text)
    return words * 3 // 4


def _flatten(parts: Iterable[Part]) -> Iterator[str | None]:
    """Each text, and None for each image or file."""
    for part in parts:
        match part:
            case Text():
                yield part.text
            case Call():
                yield part.arguments
            case Result():
                yield from _flatten(part.content)
            case Image() | File():
                yield None
