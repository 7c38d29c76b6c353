"""Keeps a request inside a model's context window, where that is known."""

from msgspec.structs import replace

from respgate.core.conversation import Notices, Request, ToolResult
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.model import Model, ModelProfile
from respgate.transforms import tokens


def check(
    request: Request, model: Model[ModelProfile], size: int, notices: Notices
) -> tuple[Request, Model[ModelProfile]]:
    """Refuses a prompt that cannot fit, and lowers the output limit to the room that is left.

    `size` is the request's length in bytes, which rules out most of them without a count.
    """
    profile = model.profile
    limit = request.max_output or profile.max_output or 0
    if profile.window is None or size // 2 + limit < profile.window:
        return request, model
    estimate = tokens.estimate(request)
    least = tokens.at_least(request) if estimate * 2 > profile.window else 0
    if least > profile.window:
        message = f"The prompt has over {least:,} tokens; {model.id} takes {profile.window:,}."
        raise GatewayError(ErrorKind.OVERFLOW, message, param="input")
    room = _room(profile.window, estimate, least)
    if limit <= room:
        return request, model
    if request.max_output:
        notices.add("max_output_tokens was lowered to fit the window")
        request = replace(request, max_output=room)
    return request, replace(model, profile=replace(profile, max_output=room))


def _room(window: int, estimate: int, least: int) -> int:
    """The estimate gets a margin, but in a nearly full window a usable reply matters more."""
    with_margin = window - max(estimate * 9 // 8, least * 3 // 2)
    usable = min(window // 16, window - max(estimate, least))
    return max(with_margin, usable, window // 64, 1)


def truncated(request: Request) -> Request | None:
    """The request without the oldest third of its messages, or None if nothing can go.

    System and developer messages stay, wherever they are.
    """
    messages = request.messages
    places = [at for at, message in enumerate(messages) if message.role != "developer"]
    for start in places[max(len(places) // 3, 1) :]:
        if not any(type(part) is ToolResult for part in messages[start].parts):
            kept = [message for message in messages[:start] if message.role == "developer"]
            return replace(request, messages=(*kept, *messages[start:]))
    return None
