"""The step loop: gets one whole reply from a model, in as many billed calls as that takes."""

from collections.abc import Awaitable, Iterable
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from respgate.core.conversation import Request
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.events import Event, Finish, ReplyFilter
from respgate.core.model import Model, ModelProfile
from respgate.core.usage import Usage
from respgate.gateway.billing import Bill
from respgate.gateway.compaction import SummaryValidator
from respgate.gateway.context import RequestContext
from respgate.gateway.faults import drop_tracebacks
from respgate.gateway.model_call import ModelCall
from respgate.gateway.offload import offload
from respgate.gateway.reply_filters import reply_filters, think_tags
from respgate.gateway.retry import RetryPolicy
from respgate.transforms import history, window
from respgate.transforms.prepare import prepare_request

MOST_STEPS = 32


class Output(Protocol):
    """Where a reply's events go."""

    def can_restart(self) -> bool:
        """Whether what was written can still be taken back."""

    def begin(self, label: str, origin: str, *, reset: bool, marked: bool) -> None:
        """Starts a reply, in place of any earlier one. See `Emitter.begin`."""

    async def write(self, events: Iterable[Event]) -> None: ...

    def keep(self) -> None:
        """Makes what was written final. `begin` and `can_restart` then concern what follows it."""

    async def status(self, text: str) -> None:
        """Says what the turn is waiting for, where the client can show that."""


class Tools(Protocol):
    """The tools that the gateway itself runs for a model. What they add goes to the policy."""

    def model_for(self, model: Model[ModelProfile]) -> Model[ModelProfile]: ...

    async def describe_images(self, model: Model[ModelProfile]) -> bool:
        """Describes the images that the model cannot see. True if that wrote to the output."""

    def offer(self, request: Request, model: Model[ModelProfile]) -> Request:
        """The request for a new reply, with the functions that the gateway adds."""

    def reply_filters(self) -> list[ReplyFilter]:
        """They take that reply's calls to those functions out of it."""

    async def run_calls(self) -> bool:
        """Runs them, once the reply has finished. True if the model is to reply again."""


class Transcript:
    """The output of a model call that has no client attached."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._kept = 0

    def can_restart(self) -> bool:
        return True

    def begin(self, label: str, origin: str, *, reset: bool, marked: bool) -> None:
        del self.events[self._kept :]

    async def write(self, events: Iterable[Event]) -> None:
        self.events += events

    def keep(self) -> None:
        self._kept = len(self.events)

    async def status(self, text: str) -> None:
        pass


class Reply(Struct, frozen=True):
    model: Model[Any]
    finish: Finish
    usage: Usage  # Of the steps that make up this reply, without failed attempts.
    follows_tools: bool = False  # The gateway ran a tool for an earlier reply in this response.


class StepLoop:
    def __init__(
        self,
        context: RequestContext,
        policy: RetryPolicy,
        bill: Bill,
        output: Output,
        *,
        size: int,
        summary: SummaryValidator | None = None,
        tools: Tools | None = None,
    ) -> None:
        """`size` is the history's, in bytes."""
        self._context = context
        self._runtime = context.runtime
        self._policy = policy
        self._bill = bill
        self._output = output
        self._size = size
        self._summary = summary
        self._tools = tools
        self._goes_on = False  # The latest reply called only tools that the gateway has run.
        self._filters: list[ReplyFilter] = []
        self._steps: list[tuple[ModelCall, Usage]] = []  # Those of the reply so far.

    async def run(self) -> Reply:
        """The last reply. The tools bound how many come before it."""
        reply = await self._reply()
        while self._goes_on:
            self._output.keep()
            self._policy.renew_budget()
            self._steps, earlier = [], reply.usage
            reply = await self._reply()
            # The last prompt holds the earlier ones, and is the one that fills the window.
            usage = reply.usage
            output, reasoning = earlier.output + usage.output, earlier.reasoning + usage.reasoning
            usage = replace(usage, output=output, reasoning=reasoning)
            reply = replace(reply, usage=usage, follows_tools=True)
        return reply

    async def _reply(self) -> Reply:
        furthest = 0
        while len(self._steps) < MOST_STEPS:
            call = await self._step()
            if call.finish:
                self._policy.succeeded()
                first, *later = (usage for _, usage in self._steps)
                return Reply(call.model, call.finish, sum(later, first))
            if len(self._steps) > furthest:  # A reply that began again earns no new budget.
                furthest = len(self._steps)
                self._policy.renew_budget()
        raise GatewayError(ErrorKind.REFUSED, f"The reply did not end in {MOST_STEPS} steps.")

    async def _step(self) -> ModelCall:
        policy = self._policy
        while True:
            call = None
            try:
                call = (
                    self._steps[-1][0].continuation() if self._steps else await self._first_call()
                )
                self._steps.append((call, await self._send(call)))
            except GatewayError as error:
                drop_tracebacks(error)
                self._bill.failed(error)
                can_restart = self._output.can_restart()
                can_resend = self._steps and call and not call.events
                if can_resend and await policy.wait(error, can_fail_over=can_restart):
                    self._bill.attempt(self._resolved, failover=policy.failed_over)
                    continue
                if not can_restart:
                    policy.failed(error)
                    raise
                self._begin()  # Or a heartbeat during a wait would send the failed reply's events.
                await policy.recover(error)
            else:
                return call

    def _begin(self) -> None:
        policy, origin = self._policy, self._resolved.model.origin
        reset, marked = policy.state_was_reset, policy.failed_over
        self._output.begin(policy.target.label, origin, reset=reset, marked=marked)
        self._steps = []

    async def _first_call(self) -> ModelCall:
        tools = self._tools
        self._resolved = self._policy.resolve()
        model = tools.model_for(self._resolved.model) if tools else self._resolved.model
        self._begin()
        if tools and await tools.describe_images(model):
            self._output.keep()
            self._policy.renew_budget()
            self._begin()
        self._bill.attempt(self._resolved, failover=self._policy.failed_over)
        request = tools.offer(self._policy.request, model) if tools else self._policy.request
        return await offload(self._size, lambda: self._encoded(request, model))

    def _encoded(self, request: Request, model: Model[ModelProfile]) -> ModelCall:
        notices, tools = self._bill.notices, self._tools
        if self._summary:
            request, model = self._summary.begin(request, model)
        if relayed := self._policy.relayed(request, model):
            self._filters = [self._summary] if self._summary else []
            return relayed
        sent, model = window.check(
            prepare_request(request, model, notices), model, self._size, notices
        )
        self._filters = (
            [*think_tags(self._context, model, notices), self._summary]
            if self._summary
            else reply_filters(self._context, model, request, sent, notices)
        )
        self._filters += tools.reply_filters() if tools else ()
        return ModelCall.of(sent, model, notices)

    async def _send(self, call: ModelCall) -> Usage:
        stall_timeout = self._runtime.limits.stall_timeout(slow=call.model.profile.slow)
        await self._bill.reserve(self._resolved, call)
        try:
            await call.run(
                self._runtime.upstream, stall_timeout, self._write, self._context.sign_in
            )
        finally:
            usage = self._bill.charge(self._resolved, call)
        if call.finish:  # It can still fail here, as a bad reply.
            marks = history.image_marks(call.model.profile)
            await self._write([*call.last_events[:-1], *marks, call.finish])
            self._goes_on = bool(self._tools and await self._tools.run_calls())
        return usage

    def _write(self, events: Iterable[Event]) -> Awaitable[None]:
        for reply_filter in self._filters:
            events = reply_filter.filter(events)
        return self._output.write(events)
