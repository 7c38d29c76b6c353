"""Calls that a turn makes for itself, to the model or service that a `[tools]` setting names."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from msgspec import Struct
from msgspec.structs import replace

from respgate.catalog.routing import Target
from respgate.core.conversation import Request
from respgate.core.errors import ErrorKind, GatewayError, filtered
from respgate.core.events import Event, NewMessage, TextDelta
from respgate.core.model import ModelProfile
from respgate.gateway.billing import Bill
from respgate.gateway.candidates import PROBLEMS
from respgate.gateway.context import RequestContext, now
from respgate.gateway.retry import RetryPolicy
from respgate.gateway.steps import StepLoop, Transcript

AT_ONCE = 4  # Side calls of one turn.
_MODEL_SECONDS = 120
_SLOW_MODEL_SECONDS = 900
# A provider's own message may quote the query, so it reaches neither a log nor the thread.
_PROBLEMS = PROBLEMS | {
    ErrorKind.PROVIDER_AUTH: "refused the gateway's key",
    ErrorKind.UNKNOWN_MODEL: "was not found at its address",
    ErrorKind.FILTERED: "was stopped by its content filter",
    ErrorKind.CAPPED: "was not asked, because a spending cap is used up",
    ErrorKind.FORBIDDEN: "has no known price, and a spending cap applies",
    ErrorKind.UNAVAILABLE: "could not be checked against the spending caps",
}


class SideCallError(Exception):
    """Says what went wrong in the gateway's own words, as the rest of a sentence about the tool."""


class Answer(Struct, frozen=True):
    text: str
    events: list[Event]
    profile: ModelProfile  # Of the model that answered, after any correction.
    is_cut_off: bool


class SideCalls:
    def __init__(self, context: RequestContext, bill: Bill, deadline: float) -> None:
        # Codex sends no failed side call again, so they get the retries of any other client.
        self.context = replace(context, codex=None)
        self.bill = bill
        self._deadline = deadline
        self._slots = asyncio.Semaphore(AT_ONCE)

    def profiles(self, name: str) -> list[ModelProfile]:
        """Of the models behind `name` that the caller's key may use."""
        try:
            targets = self.context.runtime.allowed(self.context.caller, name)
        except GatewayError:
            return []
        return list(map(self._profile, targets))

    def policy(self, targets: tuple[Target, ...], request: Request) -> RetryPolicy:
        # Its notices are dropped: they would read as if they were about the turn's own model.
        return RetryPolicy(self.context, targets, request, set(), self._deadline)

    @contextlib.asynccontextmanager
    async def attempt(self, seconds: float) -> AsyncIterator[None]:
        """Raises SideCallError for any failure, and leaves the turn time to go on after one."""
        last = now() + (self._deadline - now()) / 2
        try:
            async with asyncio.timeout_at(last), self._slots, asyncio.timeout(seconds):
                await self.bill.admit_side_call()
                yield
        except TimeoutError:
            raise SideCallError(_PROBLEMS[ErrorKind.TIMEOUT]) from None
        except GatewayError as error:
            raise SideCallError(_PROBLEMS.get(error.kind, "refused the request")) from None

    async def ask(
        self, name: str, request: Request, is_fit: Callable[[ModelProfile], bool], unfit: str
    ) -> Answer:
        """A reply from a model behind `name`. `unfit` is the problem if none of them is fit."""
        bill, transcript = self.bill.side(), Transcript()
        is_slow = any(profile.slow for profile in self.profiles(name))
        async with self.attempt(_SLOW_MODEL_SECONDS if is_slow else _MODEL_SECONDS):
            targets = tuple(t for t in await bill.admit(name) if is_fit(self._profile(t)))
            if not targets:
                raise SideCallError(unfit)
            # No later request starts like this one, and writing to a cache can cost extra.
            policy = self.policy(targets, replace(request, cache_use="off"))
            reply = await StepLoop(self.context, policy, bill, transcript, size=0).run()
            if reply.finish.reason == "filter":
                raise filtered(reply.model.id)
        if not is_fit(reply.model.profile):
            raise SideCallError(unfit)
        pieces = (
            event.text if type(event) is TextDelta else "\n\n"
            for event in transcript.events
            if isinstance(event, TextDelta | NewMessage)
        )
        text, is_cut_off = "".join(pieces).strip(), reply.finish.reason == "length"
        return Answer(text, transcript.events, reply.model.profile, is_cut_off)

    def _profile(self, target: Target) -> ModelProfile:
        profile: ModelProfile = self.context.runtime.catalog.describe(target).model.profile
        return profile
