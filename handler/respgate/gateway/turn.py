"""One turn: from a request's bytes to its one record and its one terminal event."""

import asyncio
import time

from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.usage import Outcome
from respgate.gateway import abandoned
from respgate.gateway.billing import Bill
from respgate.gateway.client_output import ClientOutput
from respgate.gateway.codex.spend import status_headers
from respgate.gateway.codex.thread_cache import ThreadCache
from respgate.gateway.context import RequestContext, now
from respgate.gateway.event_writer import ClientGoneError, Transport
from respgate.gateway.faults import as_gateway_error, drop_tracebacks, log_bug
from respgate.gateway.generation import Generation
from respgate.gateway.prepare import prepare
from respgate.gateway.turn_history import save_history
from respgate.responses import compaction, ids, request
from respgate.responses.envelope import envelope

CLOSING_SECONDS = 5  # Kept back from the platform's deadline, to store and end the turn.


class Turn:
    def __init__(self, context: RequestContext, *, compacts: bool = False) -> None:
        """`compacts` is for the compact endpoint."""
        self.id = ids.new_response_id()
        self._context = context
        self._compacts = compacts
        self._bill = Bill(context, self.id)
        self._cache = ThreadCache(context.runtime.threads, context, self.id)
        self._output: ClientOutput | None = None
        self._time_limit: asyncio.Timeout | None = None  # While the turn can be cancelled.
        self._cancel_reason: str | None = None
        self._watch = abandoned.watch(context, self.cancel)
        self._deadline = now() + context.runtime.limits.turn_seconds
        self._closing: float = CLOSING_SECONDS
        if context.deadline:
            self._closing = min(CLOSING_SECONDS, (context.deadline - now()) / 4)
            self._deadline = min(self._deadline, context.deadline - self._closing)

    def reply_headers(self) -> dict[str, str]:
        """For a stream that is about to open."""
        if not self._context.codex:
            return {}
        bill, sign_in = self._bill, self._context.sign_in
        spend = status_headers(bill.standing(), has_plan=sign_in is not None)
        return sign_in.turn_headers(bill.requested, bill.model, spend) if sign_in else spend

    def cancel(self, reason: str) -> None:
        """Stops a running turn, which is recorded as abandoned. `reason` is shown and logged."""
        if self._time_limit and not self._time_limit.expired():
            self._cancel_reason = reason
            self._time_limit.reschedule(0)

    async def run(self, body: bytes, transport: Transport | None) -> Json | None:
        """Streams to `transport` if the request asks for that, and otherwise returns the response.

        A failure is raised for as long as it can still be an HTTP status.
        """
        try:
            response = await self._respond(body, transport)
        except asyncio.CancelledError:
            await self._record("abandoned")
            raise
        except Exception as cause:
            await self._fail(cause)
            return None
        else:
            await self._record(response.get("status", "completed"))
            return None if self._output and await self._output.end(response) else response
        finally:
            if self._output:
                self._output.close()
            # The transport and the watch refer to this turn, and a cycle would keep its request.
            self._output = self._watch = self._bill.on_wait = None

    async def _respond(self, body: bytes, transport: Transport | None) -> Json:
        context, params = self._context, request.parse(body)
        self._bill.requested = params.model or ""
        opening = envelope(params, self.id, int(time.time()))
        transport = transport if params.stream or context.held else None
        output = self._output = ClientOutput(context, opening, transport, self._bill.notices)
        self._bill.on_wait = output.status
        try:
            async with asyncio.timeout_at(self._deadline) as self._time_limit:
                params = await self._cache.open(params)
                turn = await prepare(context, self._bill, params, body, compacts=self._compacts)
                generation = Generation(
                    context, self._bill, self._cache, output, params, self._deadline
                )
                response = await generation.run(turn, body)
                if self._compacts:
                    return compaction.endpoint_reply(response, turn.history.items)
                if turn.history.is_saved:
                    if self._deadline - now() < self._closing and not self._cancel_reason:
                        # A reply that only just made it gets half of the closing time.
                        self._time_limit.reschedule(self._deadline + self._closing / 2)
                    await save_history(context, turn.history, response)
                return response
        except TimeoutError:
            if reason := self._cancel_reason:
                self._bill.notices.add(f"cancelled: {reason}")
                raise GatewayError(ErrorKind.CANCELLED, f"Cancelled: {reason}.") from None
            message = "The turn reached the gateway's time limit."
            raise GatewayError(ErrorKind.TIMEOUT, message) from None
        finally:
            self._time_limit = None

    async def _fail(self, cause: Exception) -> None:
        output = self._output
        if isinstance(cause, ClientGoneError) or (output and output.client_is_gone):
            drop_tracebacks(cause)
            await self._record("abandoned")
            return
        error = as_gateway_error(cause, self._context.request_id)
        drop_tracebacks(cause)
        if error.kind is ErrorKind.CANCELLED:
            await self._record("abandoned")
        else:
            await self._record("failed", error)
        if not (output and await output.end(error)):
            raise error from None

    async def _record(self, outcome: Outcome, error: GatewayError | None = None) -> None:
        # The last third of the closing time is for the terminal event.
        deadline = self._context.deadline and self._context.deadline - self._closing / 3
        watch_closed = self._watch and asyncio.create_task(self._watch.close())
        kind, reason = (error.kind, error.cause) if error else (None, None)
        try:
            await self._bill.close(outcome, kind, deadline, reason)
            await self._cache.saved()
        except Exception as cause:  # The answer has been paid for, so it still goes out.
            log_bug(cause, self._context.request_id)
        if watch_closed:
            await watch_closed
