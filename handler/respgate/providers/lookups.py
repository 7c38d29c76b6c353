"""Reads a provider's answers to requests that generate nothing."""

from typing import Any, TypeVar

import msgspec

from respgate.core.errors import GatewayError, Kind
from respgate.providers.adapter import Fetch, HttpRequest, broken_reply

T = TypeVar("T")


def read_page(reply: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(reply, shape)
    except msgspec.ValidationError as error:
        raise broken_reply(f"its list of models cannot be read ({error})") from None


async def ask_count(fetch: Fetch, question: HttpRequest, field: str) -> int | None:
    """The size of a prompt. None where the host has no such route, or not for this model."""
    try:
        reply = await fetch(question)
    except GatewayError as error:
        if error.kind in (Kind.UNKNOWN_MODEL, Kind.REFUSED):
            return None
        raise
    count = reply.get(field) if isinstance(reply, dict) else None
    return count if type(count) is int else None
