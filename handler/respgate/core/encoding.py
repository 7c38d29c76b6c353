"""Writes JSON.

msgspec's `encode` crashes the process if it cannot get memory. `encode_into` raises MemoryError,
which fails only the request.
"""

import msgspec

_encode_into = msgspec.json.Encoder().encode_into


def json_buffer(value: object) -> bytearray:
    """For a value so large that a copy would matter."""
    _encode_into(value, buffer := bytearray())
    return buffer


def to_json(value: object) -> bytes:
    return bytes(json_buffer(value))
