"""Keeps a request inside a model's context window, where that is known."""

from msgspec.structs import replace

from respgate.core.conversation import Message, Notices, Request, Text, ToolResult, text_of
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.model import Model, ModelProfile
from respgate.transforms import tokens
from respgate.transforms.history import last_assistant

_KEPT_CHARACTERS = 500  # Of each end of a shortened result.
_LEFT_OUT = "\n[Part of this result was left out, to fit the window.]\n"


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


def with_shorter_results(request: Request) -> Request | None:
    """The request with its latest long tool results cut, or None if it has none.

    At first only the last step's are cut, since the cache holds all before them. After that, each
    call cuts about half of the prompt.
    """
    messages, excess = [*request.messages], tokens.estimate(request) // 2 + 1
    last_step, is_shorter = last_assistant(request.messages), False
    for at in reversed(range(len(messages))):
        if excess <= 0 or (at == last_step and is_shorter):
            break
        parts = [*messages[at].parts]
        for place, part in enumerate(parts):
            if type(part) is ToolResult and (shorter := _shortened(part)):
                parts[place], is_shorter = shorter, True
                excess -= tokens.of([part]) - tokens.of([shorter])
        messages[at] = Message(messages[at].role, tuple(parts))
    return replace(request, messages=tuple(messages)) if is_shorter else None


def _shortened(result: ToolResult) -> ToolResult | None:
    """Both ends of its text, and none of its attachments."""
    text = text_of(result.content)
    if len(text) > 2 * _KEPT_CHARACTERS + len(_LEFT_OUT):
        text = text[:_KEPT_CHARACTERS] + _LEFT_OUT + text[-_KEPT_CHARACTERS:]
    elif all(type(part) is Text for part in result.content):
        return None
    else:
        text += _LEFT_OUT
    return replace(result, content=(Text(text),))


def truncated(request: Request) -> Request | None:
    """The request without the oldest quarter to half of its messages, or None if none can go.

    System and developer messages stay, wherever they are, and so does the user's latest message.
    """
    messages = request.messages
    places = [at for at, message in enumerate(messages) if message.role != "developer"]
    task = next((at for at in reversed(places) if _is_from_user(messages[at])), None)
    # A power of two stays the same while the thread grows, and so does the cached prefix.
    dropped = 1 << (max(len(places) // 2, 1).bit_length() - 1)
    for start in places[dropped:]:
        if not any(type(part) is ToolResult for part in messages[start].parts):
            kept = [
                _without_results(message)
                for at, message in enumerate(messages[:start])
                if message.role == "developer" or at == task
            ]
            if len(kept) < start:
                return replace(request, messages=(*kept, *messages[start:]))
    return None


def _is_from_user(message: Message) -> bool:
    return message.role == "user" and bool(_without_results(message).parts)


def _without_results(message: Message) -> Message:
    return Message(message.role, tuple(p for p in message.parts if type(p) is not ToolResult))
