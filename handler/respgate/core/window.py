"""Keeps a request inside a model's context window, where that is known."""

from msgspec.structs import replace

from respgate.core import tokens
from respgate.core.conversation import Notices, Request, Result
from respgate.core.errors import GatewayError, Kind
from respgate.core.model import Facts, Model


def check(
    request: Request, model: Model[Facts], size: int, notices: Notices
) -> tuple[Request, Model[Facts]]:
    """Refuses a prompt that cannot fit, and lowers the output limit to the room that is left.

    `size` is the request's length in bytes, which rules out most of them without a count.
    """
    facts = model.facts
    limit = request.max_output or facts.max_output or 0
    if facts.window is None or size // 2 + limit < facts.window:
        return request, model
    estimate = tokens.estimate(request)
    least = tokens.at_least(request) if estimate * 2 > facts.window else 0
    if least > facts.window:
        message = f"The prompt has over {least:,} tokens; {model.id} takes {facts.window:,}."
        raise GatewayError(Kind.OVERFLOW, message, param="input")
    room = _room(facts.window, estimate, least)
    if limit <= room:
        return request, model
    if request.max_output:
        notices.add("max_output_tokens was lowered to fit the window")
        request = replace(request, max_output=room)
    return request, replace(model, facts=replace(facts, max_output=room))


def _room(window: int, estimate: int, least: int) -> int:
    """The estimate gets a margin, but in a nearly full window a usable reply matters more."""
    with_margin = window - max(estimate * 9 // 8, least * 3 // 2)
    usable = min(window // 16, window - max(estimate, least))
    return max(with_margin, usable, window // 64, 1)


def truncated(request: Request) -> Request | None:
    """The request without the oldest third of its messages, or None if nothing can go."""
    messages = request.messages
    for start in range(max(len(messages) // 3, 1), len(messages)):
        if not any(type(part) is Result for part in messages[start].parts):
            return replace(request, messages=messages[start:])
    return None
