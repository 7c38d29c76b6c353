"""What only Codex can be made to do: ask again, and compact first.

A response with `end_turn: false` makes Codex ask again, and it compacts first if that response's
`total_tokens` is past the window. `context_length_exceeded` alone does not make it compact. Codex
stores nothing here, so a mark (`carrier.Mark`) tells its next request what the last one did.
"""

from collections.abc import Sequence
from itertools import dropwhile

from respgate.core.conversation import Image, Json, Request
from respgate.core.errors import ErrorKind, GatewayError
from respgate.gateway.codex.loops import starts_task
from respgate.gateway.tools.left_out import images_in
from respgate.responses import carrier
from respgate.responses.carrier import Mark
from respgate.responses.request import Item
from respgate.transforms.history import last_assistant

_SOFT_LIMIT = 2 / 3  # Of the platform's request limit: room for one more large screenshot.
_PAST_ANY_WINDOW = 20_000_000
_LEAST_REPLIES = 2  # If one reply fills the window, a summary makes no room for it.


class CodexPolicy:
    """Decides when Codex must compact. It is not for a request that compacts."""

    def __init__(self, request: Request, items: Sequence[Item], compactions: int) -> None:
        """`compactions` counts those of the thread so far."""
        self._messages = request.messages
        self._items = items
        self._compactions = compactions
        self._mark = standing_mark(items)
        self._is_put_off = False  # The thread is large, but its model is to answer first.
        self._can_compact = any(message.role == "assistant" for message in request.messages)

    def before_asking(self, size: int, limit: int | None) -> Mark | None:
        """A mark that stands in place of a model's reply. `limit` is the platform's, in bytes."""
        is_large = self._can_compact and limit is not None and size > limit * _SOFT_LIMIT
        if is_large and self._mark == Mark.TOLD:  # Telling Codex again would never end.
            raise GatewayError(ErrorKind.OVERFLOW, "The thread is near the request size limit.")
        self._is_put_off = is_large and self._would_lose_images()
        is_due = (is_large and not self._is_put_off) or self._mark == Mark.OVERFLOWED
        return Mark.TOLD if is_due else None

    def after_reply(self, response: Json) -> Json:
        """A compaction that was put off follows the reply, unless that holds a mark."""
        if not self._is_put_off or "end_turn" in response:
            return response
        return response | {"usage": response["usage"] | {"total_tokens": _PAST_ANY_WINDOW}}

    def after_error(self, error: GatewayError, steps: int) -> Mark | None:
        """After an overflow Codex must compact: now (TOLD), or at the user's next message.

        `steps` counts the replies that this response has finished, such as searches.
        """
        if error.kind is not ErrorKind.OVERFLOW or not (self._can_compact or steps):
            return None
        is_told = self._has_advanced(steps) and self._mark != Mark.TOLD
        return Mark.TOLD if is_told else Mark.OVERFLOWED

    def may_compact_after_reply(self) -> bool:
        """For a reply that was cut off, perhaps by a window that its prompt nearly fills."""
        if self._has_advanced(new_replies=1):
            return True
        # The user has written since an earlier cut-off, so this cannot repeat without them.
        earlier = dropwhile(lambda item: not starts_task(item), reversed(self._items))
        carriers = carrier.Unpacker()
        return any(i.type == "reasoning" and mark_of(i, carriers) == Mark.CUT_OFF for i in earlier)

    def _would_lose_images(self) -> bool:
        """A summary removes even those that no model has seen.

        A model can ask for a tool's image again, which helps only if earlier steps took the room.
        """
        unanswered = self._messages[last_assistant(self._messages) + 1 :]
        if any(type(part) is Image for message in unanswered for part in message.parts):
            return True
        return self._replies() < _LEAST_REPLIES and any(images_in(unanswered))

    def _replies(self) -> int:
        return sum(message.role == "assistant" for message in self._messages)

    def _has_advanced(self, new_replies: int) -> bool:
        # A model may take the same steps to the same full window after each summary, and a summary
        # erases every mark. Each compaction therefore needs one more reply than the last.
        return self._replies() + new_replies >= _LEAST_REPLIES + self._compactions


def asking_again(response: Json, mark: Mark, *, is_codex: bool, may_compact: bool) -> Json:
    if not is_codex:
        return response | {"end_turn": False}
    if response["incomplete_details"]:  # After any other reason, Codex ends the turn.
        response = response | {"incomplete_details": {"reason": "interrupted"}}
    # With a true total Codex might compact, and lose the mark that bounds the loop.
    total = response["usage"]["input_tokens"] if may_compact else 0
    usage = response["usage"] | {"total_tokens": _PAST_ANY_WINDOW if mark is Mark.TOLD else total}
    return response | {"usage": usage, "end_turn": False}


def standing_mark(items: Sequence[Item]) -> object:
    """The latest mark, unless a model has replied since."""
    for item in reversed(items):
        if item.type == "reasoning":
            return mark_of(item, carrier.Unpacker())
        if item.call_id or item.type == "compaction" or is_spoken(item):
            break
    return None


def mark_of(item: Item, carriers: carrier.Unpacker) -> object:
    found = carriers.unpack(item.encrypted_content or "")
    if isinstance(found, carrier.Carried) and found.origin == carrier.GATEWAY:
        return found.data
    return None


def is_spoken(item: Item) -> bool:
    """A reply that holds only a mark ends in an empty message, which is not speech."""
    parts = item.content if isinstance(item.content, list) else ()
    return item.role == "assistant" and any((part.text or "").strip() for part in parts)
