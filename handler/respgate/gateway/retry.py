"""The retry policy: after a failed model call, wait, correct the request, ask again or fail over.

An outage, an unfit model and a bad reply can each lead to the next model of an alias. Only an
outage says anything about other requests, so only an outage starts a cooldown.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from respgate.catalog.profiles import ResolvedModel
from respgate.catalog.routing import Target
from respgate.core.conversation import Notices, Request, UserEvent
from respgate.core.errors import TRANSIENT, BadReplyError, ErrorKind, GatewayError
from respgate.core.model import Model
from respgate.gateway.candidates import candidate
from respgate.gateway.context import RequestContext, now
from respgate.gateway.model_call import ModelCall
from respgate.providers.corrections import Corrections
from respgate.providers.errors import concerns_one_request
from respgate.responses.errors import CODEX_THROTTLE_WAIT
from respgate.transforms import history, window

if TYPE_CHECKING:  # It is loaded only for a turn that may go to a ChatGPT plan.
    from respgate.gateway.plan.relay import Relay

CORRECTIONS = 8  # The requests that one model's budget for a step has beyond its `retries`.
_OUTAGE = TRANSIENT | {ErrorKind.QUOTA, ErrorKind.PROVIDER_AUTH, ErrorKind.UNKNOWN_MODEL}
_RETRYABLE = TRANSIENT | {ErrorKind.BAD_REPLY}
_UNFIT = {ErrorKind.OVERFLOW, ErrorKind.INVALID, ErrorKind.REFUSED, ErrorKind.STALE_STATE}
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 15
_WAIT_BEFORE_FAILOVER = 2  # Moving on costs the thread its cache, so it is worth a short wait.
_SHORTEST_CODEX_WAIT, _LONGEST_CODEX_WAIT = 2, 60


class RetryPolicy:
    """Holds what the next attempt sends (`request`) and to whom (`target`)."""

    def __init__(
        self,
        context: RequestContext,
        targets: tuple[Target, ...],
        request: Request,
        notices: Notices,
        deadline: float,
        *,
        truncates: bool = False,
        summarises: bool = False,
        status: Callable[[str], Awaitable[None]] | None = None,
        relay: "Relay | None" = None,
    ) -> None:
        self._runtime = runtime = context.runtime
        self._caller = context.caller.id
        self._original = self.request = request
        self._notices = notices
        self._deadline = deadline
        self._truncates = truncates
        self._summarises = summarises
        self._status = status
        self._is_codex = context.codex is not None
        self._most_retries = runtime.limits.most_retries(client_retries=self._is_codex)
        self._failures: list[GatewayError] = []  # Why each earlier model was left.
        # The failure to report if every model fails, since a client's retry would only repeat it.
        self._lasting: GatewayError | None = None
        self._outage_seconds: float | None = None  # How long the latest outage has lasted.
        self._failover_notice = ""
        self._first = targets[0]
        queue = [candidate(t, context.sign_in, relay, is_first=t is targets[0]) for t in targets]
        self._queue, self._preferred = queue, queue[0]
        if len(queue) > 1:  # A thread stays with the model that last answered, for its cache.
            origin = history.last_origin(request.messages)
            queue.sort(key=lambda c: runtime.catalog.describe(c.target).model.origin != origin)
            self._preferred = queue[0]
            is_cooling_down = runtime.cooldowns.is_active
            queue.sort(key=lambda c: (is_cooling_down(c.cooldown_key), not c.return_notice))
        self._why_not_preferred = f"{self._preferred.target.label} failed a short while ago"
        self._take_next_model()

    @property
    def failed_over(self) -> bool:
        return self.target is not self._first

    def resolve(self) -> ResolvedModel:
        return self._runtime.catalog.describe(self.target, self._corrections.overrides)

    def relayed(self, request: Request, model: Model[Any]) -> ModelCall | None:
        """The next attempt, if this model gets the client's own request and no translation."""
        relay = self._current.relay
        return relay.call(request, model, without_state=self.state_was_reset) if relay else None

    def renew_budget(self) -> None:
        """Each model has its own, in each step of a turn."""
        self._resends = self._retries = 0
        self._last_retry = min(now() + self._runtime.limits.retry_seconds, self._deadline)

    def amend(self, change: Callable[[Request], Request]) -> None:
        """Changes what every later attempt sends, to this model or to another."""
        self._original, self.request = change(self._original), change(self.request)

    def drop_bound_state(self, model_id: str) -> None:
        """This model had other tools before. It is spared the refusal of what is bound to them."""
        model = self.resolve().model
        if model.id == model_id and model.profile.binds_state:
            self._reset_state("earlier reasoning was left out, because the tools changed")

    def succeeded(self) -> None:
        self._runtime.cooldowns.end(self._current.cooldown_key)
        if overrides := self._corrections.overrides:
            self._runtime.learned.keep(self._caller, self.target.label, self._original, overrides)
            self._notices.add(f"a refusal corrected the facts: {', '.join(sorted(overrides))}")

    def failed(self, error: GatewayError) -> None:
        """The model will not be tried again in this turn."""
        if error.kind in _OUTAGE and not concerns_one_request(error):
            key = self._current.cooldown_key
            self._outage_seconds = self._runtime.cooldowns.start(key, error.retry_after)

    async def recover(self, error: GatewayError) -> None:
        """Prepares the next attempt, or raises the error that ends the turn."""
        if not self._is_spent() and self._correct(error):
            self._resends += 1
        elif not await self.wait(error):
            await self._fail_over(error)

    async def wait(self, error: GatewayError, *, can_fail_over: bool = True) -> bool:
        """Waits before the same request is sent again. False if it is not to be."""
        if error.kind not in _RETRYABLE or self._retries >= self._most_retries or self._is_spent():
            return False
        backoff = min(_FIRST_WAIT * 3**self._retries, _LONGEST_WAIT) * random.uniform(0.75, 1.25)
        seconds = backoff if error.retry_after is None else error.retry_after
        if now() + seconds > self._last_retry:
            return False
        if can_fail_over and self._queue and (self._retries or seconds > _WAIT_BEFORE_FAILOVER):
            return False
        self._retries += 1
        self._resends += 1
        when = f" in {seconds:.0f} s" if seconds >= 1 else ""
        await self._show(f"{self._current.describe(error.kind)}. Trying again{when}")
        await asyncio.sleep(seconds)
        return True

    async def _fail_over(self, error: GatewayError) -> None:
        self.failed(error)
        current, kind = self._current, error.kind
        # What only a fallback cannot take is no reason for the client to change its request.
        is_unfit = kind in _UNFIT and (current is not self._preferred or self.failed_over)
        is_bad = isinstance(error, BadReplyError) or kind is ErrorKind.BAD_REPLY
        if not (is_unfit or is_bad or kind in _OUTAGE or kind is current.no_access):
            raise error
        self._failures.append(error)
        if kind in _UNFIT and (is_bad or current is self._preferred):
            self._lasting = error
        if not self._queue:
            raise self._lasting or self._with_wait(_combined(self._failures))
        self._notices.add(f"failed over from {self.target.label}: {kind}")
        why = current.describe(kind)
        if current is self._preferred:
            self._why_not_preferred = why
        self._take_next_model()
        await self._show(f"{why}. Asking {self.target.label}")

    def _with_wait(self, error: GatewayError) -> GatewayError:
        """Left alone, Codex spends its five retries in six seconds. This makes them minutes."""
        lasted, needs_wait = self._outage_seconds, error.retry_after is None
        if self._is_codex and lasted is not None and needs_wait and error.kind in TRANSIENT:
            is_throttle = error.kind is ErrorKind.THROTTLED
            least = CODEX_THROTTLE_WAIT if is_throttle else _SHORTEST_CODEX_WAIT
            error.retry_after = min(max(2 * lasted, least), _LONGEST_CODEX_WAIT)
        return error

    async def _show(self, text: str) -> None:
        if self._status:
            await self._status(text)

    def _is_spent(self) -> bool:
        return self._resends >= self._most_retries + CORRECTIONS

    def _take_next_model(self) -> None:
        self._current = current = self._queue.pop(0)
        self.target = current.target
        self.request = self._original
        self.state_was_reset = False
        learned = self._runtime.learned.recall(self._caller, self.target.label, self._original)
        self._corrections = Corrections(learned)
        self.renew_budget()
        self._notices.discard(self._failover_notice)
        if current is not self._preferred:
            why = current.return_notice or self._why_not_preferred
            self._failover_notice = UserEvent(
                f"{why}, so {self.target.label} answers from here on."
            )
            self._notices.add(self._failover_notice)

    def _reset_state(self, notice: str) -> None:
        messages = history.without_state(self.request.messages)
        # A relayed request can also hold reasoning from before the thread came to the gateway.
        if messages != self.request.messages or self._current.relay:
            self._notices.add(notice)
            self.request, self.state_was_reset = replace(self.request, messages=messages), True

    def _correct(self, error: GatewayError) -> bool:
        """Changes the request in the way that the error calls for, if there is one."""
        request = self.request
        if isinstance(error, BadReplyError):
            return error.reworded
        if error.kind is ErrorKind.STALE_STATE and not self.state_was_reset:
            self._reset_state("earlier reasoning was refused, and left out from here on")
            return self.state_was_reset
        if self._current.relay:  # The client's own request is not ours to correct.
            return False
        if self._corrections.correct(error, request, self.resolve().model.profile):
            return True
        return error.kind is ErrorKind.OVERFLOW and self._shorten()

    def _shorten(self) -> bool:
        # Codex would drop a summary's oldest items one by one, and the user's task first.
        if self._summarises and (shorter := window.with_shorter_results(self.request)):
            self._notices.add("tool results were shortened, so that a summary could be written")
        elif self._truncates and (shorter := window.truncated(self.request)):
            self._notices.add("the oldest messages were dropped to fit the window")
        else:
            return False
        self.request = shorter
        return True


def _combined(errors: list[GatewayError]) -> GatewayError:
    """Every model failed. The kind is the one that gives the client its best way forward."""

    def rank(error: GatewayError) -> tuple[bool, bool, bool, float]:
        kind, wait = error.kind, error.retry_after or 0
        is_unfit = kind in _UNFIT or kind is ErrorKind.FORBIDDEN
        return kind not in _RETRYABLE, kind is not ErrorKind.OVERFLOW, is_unfit, wait

    if len(errors) == 1:
        return errors[0]
    lead = min(errors, key=rank)
    message = " ".join(dict.fromkeys(error.message for error in errors))
    return GatewayError(
        lead.kind, message, param=lead.param, retry_after=lead.retry_after, cause=lead.cause
    )
