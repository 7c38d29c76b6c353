"""The endings of a whole reply that Codex would act badly on."""

from collections.abc import Sequence

from respgate.core.errors import GatewayError, Kind
from respgate.gateway.marks import standing_mark
from respgate.responses.carrier import Mark
from respgate.responses.emitter import Emitter
from respgate.responses.request import Item


class CodexEndings:
    def __init__(self, items: Sequence[Item], compacting: bool) -> None:
        self._items = items
        self._compacting = compacting

    def goes_on(self, emitter: Emitter, model: str) -> bool:
        """Whether Codex is to ask again. Raises for a reply that it must not accept."""
        assert emitter.finish
        if emitter.finish.reason == "filter":
            # Codex would send it five more times, and then blame the connection.
            raise GatewayError(Kind.FILTERED, f"{model} stopped: its content filter objected.")
        if emitter.finish.reason == "length":
            return False
        if (emitter.has_calls and not self._compacting) or emitter.has_text:
            return False
        if self._compacting:  # Codex would put the model's last words in place of the history.
            raise GatewayError(Kind.UPSTREAM, f"{model} did not write a summary.")
        # Codex would take it for the end of the task. The same request tends to get the same
        # reply, so the mark adds a reminder, which then stays in its place as the cache needs.
        if standing_mark(self._items) == Mark.EMPTY:
            raise GatewayError(Kind.REFUSED, f"{model} gave an empty reply twice in a row.")
        emitter.leave(Mark.EMPTY)
        return True
