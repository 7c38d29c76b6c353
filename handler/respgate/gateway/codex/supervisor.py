"""Keeps an agent's task from ending in silence, or from never ending.

A response with `end_turn: false` makes Codex ask again. The same request tends to get the same
reply, so the response holds a mark, which the model then reads as a reminder in that place.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from respgate.core.conversation import Notices
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.events import Finish
from respgate.gateway.codex import loops
from respgate.gateway.codex.policy import is_spoken, mark_of, standing_mark
from respgate.gateway.context import RequestContext
from respgate.responses import carrier
from respgate.responses.carrier import Mark
from respgate.responses.request import Item

HEADER = "x-respgate-supervise"
_EMPTY_REPLIES = 10  # A model that can call tools but never answer would otherwise run for ever.
_LOST_CALLS = 2
_CUT_OFFS = 5  # In one task. Each costs a whole output limit.
# A reply that searched may be nudged again. Loop detection cannot see searches, so this bounds it.
_NUDGES_WITH_SEARCHES = 3
_ROUNDS_TO_WARN = 4
_ROUNDS_AFTER_WARNING = 3


def is_supervised(context: RequestContext) -> bool:
    """With the header, another client says that it also asks again after `end_turn: false`."""
    return context.codex is not None or context.headers.get(HEADER, "").lower() in ("1", "true")


class Supervisor:
    """Decides which reminder, if any, a turn leaves. It is not for a request that compacts."""

    def __init__(self, items: Sequence[Item], notices: Notices) -> None:
        self._items = items
        self._notices = notices

    def before_asking(self) -> Mark | None:
        """A mark that stands in place of a model's reply."""
        calls, count = loops.rounds(self._items, _ROUNDS_TO_WARN)
        if not count:
            return None
        since = 0  # The calls since the model was warned of this loop.
        for item, mark in self._task():
            since += loops.is_call(item)
            if since >= count * len(calls):
                break
            if mark == Mark.LOOPING and since < _ROUNDS_AFTER_WARNING * len(calls):
                return None
            if mark == Mark.LOOPING:
                self._notices.add("the model was stopped in a loop")
                names = ", ".join(dict.fromkeys((call.name or "a tool")[:64] for call in calls))
                raise _stop(
                    f"The model is in a loop: it called {names} {count} times in a row with the "
                    "same arguments and the same results, and went on after a warning. If that "
                    "was intended, set stop_loops = false for the model in respgate.toml."
                )
        self._notices.add("the model was told that it is in a loop")
        return Mark.LOOPING

    def review(
        self, model: str, finish: Finish | None, *, is_empty: bool, has_searched: bool
    ) -> Mark | None:
        """A mark for the end of a reply with no call, which the client would take for the end."""
        if not finish or finish.reason != "stop":
            return None
        if finish.flaw == "lost_call":
            most = _NUDGES_WITH_SEARCHES if has_searched else _LOST_CALLS
            if self._marks_since_call().count(Mark.LOST_CALL) >= most:
                raise _stop(f"{model} keeps making tool calls that cannot be read.")
            self._notices.add("a call could not be read, so the model was asked again")
            return Mark.LOST_CALL
        if is_empty:
            if not has_searched and standing_mark([*self._task_items()][::-1]) == Mark.EMPTY:
                raise _stop(f"{model} gave an empty reply twice in a row.")
            silent = takewhile(lambda entry: not is_spoken(entry[0]), self._task())
            if [mark for _, mark in silent].count(Mark.EMPTY) >= _EMPTY_REPLIES or (
                has_searched and self._marks_since_call().count(Mark.EMPTY) >= _NUDGES_WITH_SEARCHES
            ):
                raise _stop(f"{model} keeps giving empty replies, and no answer.")
            self._notices.add("the reply was empty, so the model was asked again")
            return Mark.EMPTY
        if finish.flaw == "announcement":
            nudges = self._marks_since_call().count(Mark.ANNOUNCED)
            if nudges < (_NUDGES_WITH_SEARCHES if has_searched else 1):
                self._notices.add("the reply only announced a step, so the model was asked again")
                return Mark.ANNOUNCED
            self._notices.add("the reply only announced a step, for the second time")
        return None

    def after_output_limit(self, model: str, *, has_searched: bool) -> Mark:
        """A mark for a reply that was cut off at a limit which the client did not choose."""
        earlier = [mark for _, mark in self._task()].count(Mark.CUT_OFF)
        if earlier >= _CUT_OFFS or (not has_searched and Mark.CUT_OFF in self._marks_since_call()):
            raise _stop(
                f"{model} keeps reaching its output limit. Lower its reasoning effort, or "
                "raise max_output or default_limit for the model in respgate.toml."
            )
        self._notices.add("the reply reached the output limit, so the model was asked again")
        return Mark.CUT_OFF

    def _task_items(self) -> Iterator[Item]:
        """Each item since the user last wrote. The latest comes first."""
        return takewhile(lambda item: not loops.starts_task(item), reversed(self._items))

    def _task(self) -> Iterator[tuple[Item, object]]:
        """The task's items, each with its mark."""
        carriers = carrier.Unpacker()
        for item in self._task_items():
            yield item, mark_of(item, carriers) if item.type == "reasoning" else None

    def _marks_since_call(self) -> list[object]:
        return [mark for _, mark in takewhile(lambda entry: not entry[0].call_id, self._task())]


def _stop(reason: str) -> GatewayError:
    advice = "Send a message to go on, or choose another model."
    return GatewayError(ErrorKind.REFUSED, f"{reason} {advice}")
