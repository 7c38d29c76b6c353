"""How values are stored: a version byte, then MessagePack; large data compressed and split."""

import asyncio
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct

from respgate.core.encoding import to_msgpack
from respgate.core.errors import ErrorKind, GatewayError
from respgate.state.store import Key, Row

T = TypeVar("T")

VERSION = b"\x01"
PIECE = 340_000  # Leaves room in a row for a header.
_INLINE_WORK = 32_000  # Bytes that zlib gets through in under a millisecond.


class Blob(Struct, frozen=True, array_like=True):
    """Compressed data: either here, or in so many rows of its own."""

    data: bytes = b""
    pieces: int = 0

    def keys(self, partition: str, label: str) -> list[Key]:
        return [(partition, f"{label}#{index}") for index in range(self.pieces)]


def encode(value: object) -> bytes:
    return VERSION + to_msgpack(value)


def decode(row: Row, kind: type[T]) -> T:
    if row.value[:1] != VERSION:
        raise damaged(row.key, "is damaged, or was written by a newer respgate")
    try:
        return msgspec.msgpack.decode(memoryview(row.value)[1:], type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise damaged(row.key, "is damaged") from None


def pack(
    data: bytes, partition: str, label: str, expires: int, *, inline: int = PIECE
) -> tuple[Blob, list[Row]]:
    """Compresses `data`. Past `inline` bytes it goes into the rows returned, not the blob."""
    packed = zlib.compress(data, 1)
    if len(packed) <= inline:
        return Blob(packed), []
    pieces = [packed[start : start + PIECE] for start in range(0, len(packed), PIECE)]
    blob = Blob(pieces=len(pieces))
    keys = blob.keys(partition, label)
    return blob, [Row(key, piece, expires) for key, piece in zip(keys, pieces, strict=True)]


def unpack(
    blob: Blob, partition: str, label: str, rows: Mapping[Key, Row], most: int | None = None
) -> bytes:
    """Data of over `most` bytes is cut to one byte more, so the caller can refuse it cheaply."""
    stream = zlib.decompressobj()
    try:
        pieces = b"".join(rows[key].value for key in blob.keys(partition, label))
        data = stream.decompress(blob.data or pieces, 0 if most is None else most + 1)
    except KeyError:
        raise damaged((partition, label), "is missing a piece") from None
    except zlib.error:  # zlib's checksum finds changed bytes.
        raise damaged((partition, label), "is damaged") from None
    if not stream.eof and (most is None or len(data) <= most):
        raise damaged((partition, label), "is damaged")
    return data


def packed_size(blobs: Iterable[Blob]) -> int:
    return sum(len(blob.data) + blob.pieces * PIECE for blob in blobs)


async def compute(size: int, work: Callable[[], T]) -> T:
    """Does work on `size` bytes, in a thread if it would hold up the event loop."""
    return work() if size <= _INLINE_WORK else await asyncio.to_thread(work)


def damaged(key: Key, fault: str) -> GatewayError:
    return GatewayError(ErrorKind.DAMAGED, f"The stored entry {key[0]} ({key[1]}) {fault}.")
