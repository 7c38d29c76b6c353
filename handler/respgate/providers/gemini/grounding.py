"""Gemini's grounding metadata as citations."""

from collections.abc import Iterator

from respgate.core.events import Cited
from respgate.providers.gemini.wire import Grounding, Segment


def citations(grounding: Grounding, message: str) -> Iterator[Cited]:
    pages = dict(enumerate(chunk.web for chunk in grounding.grounding_chunks))
    data = message.encode()
    for support in grounding.grounding_supports:
        if support.segment and (span := _locate(support.segment, message, data)):
            for index in support.grounding_chunk_indices:
                if (page := pages.get(index)) and page.uri:
                    yield Cited(page.uri, page.title, *span)


def _locate(segment: Segment, message: str, data: bytes) -> tuple[int, int] | None:
    start, end = (
        len(data[:offset].decode(errors="ignore"))
        for offset in (segment.start_index, segment.end_index)
    )
    # Offsets count from the start of a part, and a message may hold more than one.
    if segment.text and message[start:end] != segment.text:
        start = message.rfind(segment.text)
        end = start + len(segment.text)
    return (start, end) if 0 <= start < end else None
