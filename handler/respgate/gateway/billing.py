"""What a turn costs: each call's reservation and charge, and the turn's usage and log records."""

import contextlib
import copy
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from msgspec.structs import replace

from respgate.catalog.plan import is_plan
from respgate.catalog.profiles import ResolvedModel
from respgate.catalog.routing import Target
from respgate.core.conversation import Notices
from respgate.core.errors import Cause, ErrorKind, GatewayError
from respgate.core.price import Price
from respgate.core.usage import CacheMiss, Charge, Outcome, Skipped, TurnRecord, Usage
from respgate.gateway.codex.headers import CodexHeaders
from respgate.gateway.context import RequestContext, now
from respgate.gateway.known_spend import SpendStanding
from respgate.gateway.model_call import ModelCall
from respgate.gateway.reservation import Reservation, worst_cost

_NOT_CODEX = CodexHeaders()

log = logging.getLogger("respgate")


class Bill:
    def __init__(self, context: RequestContext, response_id: str) -> None:
        self.notices: Notices = set()
        self.requested = ""
        self.cache_miss: CacheMiss | None = None
        # Told when the turn starts to wait for other turns' reservations.
        self.on_wait: Callable[[str], Awaitable[None]] | None = None
        self._context = context
        self._codex = context.codex or _NOT_CODEX
        self._response_id = response_id
        self._start_time, self._start = time.time(), now()
        self._reservation: Reservation | None = None  # Only under a cap.
        if context.runtime.caps.apply_to(context.caller):
            self._reservation = Reservation(context, response_id, self._start_time)
        self._first_token: float | None = None
        self._attempts = 0
        self._failover = False
        self._targets: tuple[Target, ...] = ()
        self.model = self._provider = ""  # The last that was tried.
        self._first_priced: tuple[Price, Usage] | None = None  # Of that model's calls.
        self._failures: dict[str, str] = {}  # The latest cause, by model.
        self._charges: dict[str, Charge] = {}  # By model.

    async def admit(self, name: str | None) -> tuple[Target, ...]:
        """The models behind `name` that the caller may spend on. Raises if there is none."""
        runtime, caller = self._context.runtime, self._context.caller
        signed_in = self._context.sign_in is not None
        targets = self._targets = runtime.allowed(caller, name, signed_in=signed_in)
        if self._context.codex:
            runtime.recorder.known.refresh(caller.name, self._codex.thread)
        if self._reservation:
            await runtime.recorder.catch_up()
            # A plan costs nothing, so it works past a cap. A paid fallback's reservation does not.
            on_plan = signed_in and any(is_plan(target.provider) for target in targets)
            read = runtime.ledger.caps if on_plan else runtime.ledger.check
            self._reservation.caps = await read(caller, runtime.caps)
        await runtime.catalog.metadata.ready(target.provider for target in targets)
        if self._reservation:
            self._targets = tuple(t for t in targets if runtime.catalog.describe(t).price)
        if not self._targets:
            raise _no_price(runtime.catalog.describe(targets[0]).model.id)
        return self._targets

    def standing(self) -> SpendStanding:
        """What is known now, without asking the store. Only Codex's turns keep the costs known."""
        caps = tuple(self._reservation.caps) if self._reservation else ()
        known = self._context.runtime.recorder.known
        return known.standing(self._context.caller.name, self._codex.thread, caps)

    def side(self) -> "Bill":
        """For calls that serve this turn, such as a search by another model. It is never closed.

        They share the turn's charges, reservation and notices, but not its model or its timing.
        """
        side = copy.copy(self)
        side._failures = {}
        return side

    async def admit_side_call(self) -> None:
        """A turn may pass a cap to finish its reply, but not to search or to describe an image."""
        if self._reservation:
            await self._reservation.refuse_if_spent()

    def attempt(self, resolved: ResolvedModel, *, failover: bool) -> None:
        self._attempts += 1
        self._failover = failover
        if resolved.model.id != self.model:
            self._first_priced = None
        self.model, self._provider = resolved.model.id, resolved.model.provider.name

    def failed(self, error: GatewayError) -> None:
        """Notes why the latest attempt failed."""
        self._failures[self.model] = (error.cause or error.kind).value

    async def reserve(self, resolved: ResolvedModel, call: ModelCall) -> None:
        """Comes before each call, and `charge` after it. Under a cap it may wait, or raise."""
        if self._reservation:
            if not (price := resolved.price_at(self._start_time)):
                raise _no_price(resolved.model.id)
            worst = worst_cost(call.request, call.model.profile, price)
            await self._reservation.begin(call, worst, self.on_wait)

    def charge(self, resolved: ResolvedModel, call: ModelCall) -> Usage:
        """Adds a call that has ended, well or not."""
        self._first_token = self._first_token or call.first_event_time
        if not (billed := call.usage()):
            self._add(call, None)
            return Usage()
        usage, estimated = billed
        cost = usage.cost if usage.cost is not None and usage.cost >= 0 else None
        saving = None
        if price := resolved.price_at(self._start_time):
            listed = price.cost(usage)
            uncached = replace(usage, cache_read=0, cache_write=0, cache_write_1h=0)
            cost, saving = listed if cost is None else cost, price.cost(uncached) - listed
            self._first_priced = self._first_priced or (price, usage)
        self._add(call, Charge(resolved.model.id, usage, estimated, cost, saving))
        return usage

    @contextlib.asynccontextmanager
    async def fixed_price(self, service: str, dollars: float | None) -> AsyncIterator[None]:
        """Reserves one search of a service, and charges for it if the block ends well."""
        call, charge = object(), None
        if self._reservation:
            if dollars is None:
                message = f"A spending cap applies, and the price of {service} is unknown."
                raise GatewayError(ErrorKind.FORBIDDEN, message, cause=Cause.NO_PRICE)
            await self._reservation.begin(call, dollars, self.on_wait)
        try:
            yield
            charge = Charge(service, Usage(searches=1), cost=dollars)
        finally:
            self._add(call, charge)

    async def close(
        self,
        outcome: Outcome,
        error: ErrorKind | None,
        deadline: float | None,
        cause: Cause | None = None,
    ) -> None:
        runtime, record = self._context.runtime, self._record(outcome, error, cause)
        capped = self._reservation
        hold = capped.close if capped and (capped.is_placed or record.cost) else None
        try:
            if not await runtime.recorder.save(record, hold, deadline and deadline - now()):
                self.notices.add("the usage record could not be stored in time")
        finally:
            self._log(record)
            if runtime.host.on_turn:
                runtime.host.on_turn(record)

    def _add(self, call: object, charge: Charge | None) -> None:
        if self._reservation:
            self._reservation.end(call, (charge.cost or 0) if charge else 0)
        if charge:
            earlier = self._charges.get(charge.model)
            self._charges[charge.model] = earlier + charge if earlier else charge

    def _skipped(self) -> tuple[Skipped, ...]:
        if not (self._failover or self._failures):
            return ()
        causes = self._failures
        if self._failover and self._targets:  # A cooldown or the thread may have passed it over.
            first = self._context.runtime.catalog.describe(self._targets[0]).model.id
            causes = {first: "not_tried"} | causes
        return tuple(Skipped(*one) for one in causes.items() if one[0] not in ("", self.model))

    def _cache_miss_cost(self) -> float:
        if not (self.cache_miss and self._first_priced):
            return 0.0
        price, usage = self._first_priced
        missed = max(min(self.cache_miss.tokens, usage.input - usage.cache_read), 0)
        written = max(usage.cache_write - missed, 0)
        hit = replace(usage, cache_read=usage.cache_read + missed, cache_write=written)
        return max(price.cost(usage) - price.cost(hit), 0.0)

    def _record(self, outcome: Outcome, error: ErrorKind | None, cause: Cause | None) -> TurnRecord:
        charges = [*self._charges.values()] or [Charge(self.model)]
        total = sum(charges[1:], charges[0])
        return TurnRecord(
            id=self._response_id,
            time=self._start_time,
            key=self._context.caller.name,
            requested=self.requested[:200],
            model=self.model,
            provider=self._provider,
            usage=total.usage,
            estimated=total.estimated,
            cost=total.cost,
            cache_saving=total.cache_saving,
            first_token_ms=self._ms(self._first_token) if self._first_token else None,
            duration_ms=self._ms(now()),
            outcome=outcome,
            error=error and error.value,
            attempts=self._attempts,
            failover=self._failover,
            charges=tuple(charges) if self._charges.keys() - {self.model} else (),
            cause=cause and cause.value,
            skipped=self._skipped(),
            thread=self._codex.thread,
            parent_thread=self._codex.parent_thread,
            root_thread=self._codex.session if self._codex.parent_thread else "",
            project=self._codex.project,
            cache_miss=self.cache_miss,
            cache_miss_cost=self._cache_miss_cost(),
        )

    def _log(self, record: TurnRecord) -> None:
        # An error's message stays out: a provider's may quote the prompt.
        usage = record.usage
        fields = {
            "request_id": self._context.request_id,
            "response_id": record.id,
            "key": record.key,
            "requested": record.requested,
            "model": record.model,
            "outcome": record.outcome,
            "error": record.error,
            "cause": record.cause,
            "attempts": record.attempts,
            "first_token_ms": record.first_token_ms,
            "duration_ms": record.duration_ms,
            "input_tokens": usage.input,
            "cache_read_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
            "output_tokens": usage.output,
            "reasoning_tokens": usage.reasoning,
            "estimated": record.estimated,
            "cost": record.cost,
            "cache_miss": record.cache_miss and record.cache_miss.cause,
            "notices": sorted(map(str, self.notices))[:20],  # msgspec encodes no subclass of str.
        }
        log.info("turn", extra=fields)

    def _ms(self, moment: float) -> int:
        return round((moment - self._start) * 1000)


def _no_price(model: str) -> GatewayError:
    return GatewayError(
        ErrorKind.FORBIDDEN,
        f"A spending cap applies, and the price of {model} is unknown. "
        f'Set `price` under [models."{model}"] in respgate.toml.',
        param="model",
        cause=Cause.NO_PRICE,
    )
