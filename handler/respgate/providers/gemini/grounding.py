"""Gemini's grounding metadata as citations."""

import codecs
from collections.abc import Iterator
from itertools import accumulate, pairwise

from respgate.core.events import Cited
from respgate.providers.gemini.wire import Grounding, Segment


def citations(grounding: Grounding, message: str) -> Iterator[Cited]:
    pages = dict(enumerate(chunk.web for chunk in grounding.grounding_chunks))
    segments = [support.segment for support in grounding.grounding_supports if support.segment]
    places = _places(message, {at for one in segments for at in (one.start_index, one.end_index)})
    for support in grounding.grounding_supports:
        if support.segment and (span := _locate(support.segment, message, places)):
            for index in support.grounding_chunk_indices:
                if (page := pages.get(index)) and page.uri:
                    yield Cited(page.uri, page.title, *span)


def _places(message: str, offsets: set[int]) -> dict[int, int]:
    """How many whole characters come before each of these offsets in the message's UTF-8."""
    data, decoder = message.encode(), codecs.getincrementaldecoder("utf-8")()
    ends = sorted(offset for offset in offsets if offset > 0)
    lengths = (len(decoder.decode(data[start:end])) for start, end in pairwise([0, *ends]))
    return dict(zip(ends, accumulate(lengths), strict=True))


def _locate(segment: Segment, message: str, places: dict[int, int]) -> tuple[int, int] | None:
    start, end = places.get(segment.start_index, 0), places.get(segment.end_index, 0)
    # Offsets count from the start of a part, and a message may hold more than one.
    if segment.text and message[start:end] != segment.text:
        start = message.rfind(segment.text)
        end = start + len(segment.text)
    return (start, end) if 0 <= start < end else None
