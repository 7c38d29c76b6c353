"""Keeps a model's reasoning out of its message, and its message in one piece."""

from collections.abc import Iterable, Iterator

from respgate.core.conversation import Notices
from respgate.core.events import Carry, Cited, Event, ReasoningDelta, TextDelta

# Each opening, with its closing. One with no closing only marks the start of the answer.
_TAGS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning")},
    **{f"<{tag}>": f"</{tag}>" for tag in ("mm:think", "seed:think")},
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|channel|>final<|message|>": "",
    "<|start|>assistant<|channel|>final<|message|>": "",
}
_LONGEST = max(map(len, _TAGS))
_PIECE = 16_384  # Characters.


def split_at_closing(text: str, closing: str) -> tuple[str, bool, str]:
    """Streamed text inside a tag: the thought, whether the tag closes, and the rest.

    If the tag does not close, the rest is what may be the start of `closing`.
    """
    thought, closed, rest = text.partition(closing)
    if not closed and (start := text.rfind(closing[0])) >= 0 and closing.startswith(text[start:]):
        return text[:start], False, text[start:]
    return thought, bool(closed), rest


class ThinkTags:
    """A `ReplyFilter` that makes reasoning of a tagged block at the start of a reply.

    A Chat model's own <think> never gets here: its decoder keeps that, to send it back.
    """

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._is_past = False
        self._closing = ""  # Set inside a block.
        self._held = ""  # Text that may be the start of a tag.
        self._had_tag = False

    def filter(self, events: Iterable[Event]) -> Iterable[Event]:
        return events if self._is_past else self._filter(events)

    def _filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is TextDelta and not self._is_past:
                yield from self._read_in_pieces(event.text)
                continue
            if held := self._held:
                self._held, self._is_past = "", not (self._closing or held.isspace())
                yield ReasoningDelta(held) if self._closing else TextDelta(held)
            yield event

    def _read_in_pieces(self, text: str) -> Iterator[Event]:
        """Each tag makes `_read` copy the rest of what it was given."""
        for start in range(0, len(text), _PIECE):
            if self._is_past:
                yield TextDelta(text[start:])
                return
            yield from self._read(self._held + text[start : start + _PIECE])

    def _read(self, text: str) -> Iterator[Event]:
        self._held = ""
        while text:
            if self._closing:
                thought, is_closed, rest = split_at_closing(text, self._closing)
                if is_closed:
                    self._closing, text = "", rest
                else:
                    self._held, text = rest, ""
                if thought:
                    yield ReasoningDelta(thought)
                continue
            rest = text.lstrip()
            if tag := next((tag for tag in _TAGS if rest.startswith(tag)), None):
                self._notices.add("reasoning in tags was taken out of the reply's text")
                self._closing, self._had_tag, text = _TAGS[tag], True, rest[len(tag) :]
                continue
            text = rest if self._had_tag else text
            if len(text) < 2 * _LONGEST and any(tag.startswith(rest) for tag in _TAGS):
                self._held = text
            else:
                self._is_past = True
                yield TextDelta(text)
            return


class OneMessage:
    """A `ReplyFilter` that moves reasoning from the middle of a text to its end.

    Reasoning would end the message, and a client takes the last message alone for the answer.
    """

    def __init__(self, notices: Notices, *, moves_state: bool) -> None:
        """`moves_state` is for a model whose state may return at any place in its reply."""
        self._notices = notices
        self._movable = (ReasoningDelta, Carry) if moves_state else (ReasoningDelta,)
        self._is_in_text = False
        self._moved: list[Event] = []

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is TextDelta:
                if not self._is_in_text:
                    self._is_in_text = bool(event.text.strip())
                elif self._moved:
                    self._notices.add("text on both sides of reasoning was joined")
            elif self._is_in_text and type(event) in self._movable:
                self._moved.append(event)
                continue
            elif self._is_in_text and type(event) is not Cited:
                yield from self._moved
                self._is_in_text, self._moved = False, []
            yield event
