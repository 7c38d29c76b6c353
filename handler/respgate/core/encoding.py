"""Writes JSON and MessagePack.

msgspec's `encode` crashes the process if it cannot get memory. `encode_into` raises MemoryError,
which fails only the request.
"""

import msgspec

# A Decimal is a number from a model, with every digit that the model wrote.
json_into = msgspec.json.Encoder(decimal_format="number").encode_into
_msgpack_into = msgspec.msgpack.Encoder().encode_into


def json_buffer(value: object) -> bytearray:
    """For a value so large that a copy would matter."""
    json_into(value, buffer := bytearray())
    return buffer


def to_json(value: object) -> bytes:
    return bytes(json_buffer(value))


def to_msgpack(value: object) -> bytes:
    _msgpack_into(value, buffer := bytearray())
    return bytes(buffer)
