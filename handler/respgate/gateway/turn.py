"""One turn: from a request's bytes to its terminal event."""

import asyncio
import time

import msgspec
from msgspec import Struct

from respgate.catalog.routing import Target
from respgate.core import tokens, window
from respgate.core.answer import Referee
from respgate.core.conversation import Json
from respgate.core.errors import GatewayError, Kind
from respgate.core.events import Event
from respgate.core.fit import fit
from respgate.core.usage import Usage
from respgate.gateway.attempts import Attempts
from respgate.gateway.exchange import Exchange
from respgate.gateway.faults import as_gateway_error
from respgate.gateway.meter import Meter
from respgate.gateway.outlet import Outlet, Write
from respgate.gateway.runtime import Runtime
from respgate.gateway.stored import History, Responses
from respgate.responses import compaction, errors, ids, request
from respgate.responses.emitter import Emitter
from respgate.responses.envelope import envelope
from respgate.responses.request import Item, Params
from respgate.responses.tools import toolset
from respgate.responses.translate import Translated, translate
from respgate.state.keys import Caller

_CLOSING_SECONDS = 5  # Kept back from the platform's deadline, to store and end the turn.
_SOFT_LIMIT = 2 / 3  # Of the platform's request limit: room for a few more screenshots.


class Inbound(Struct, frozen=True):
    """What is known of a request besides its body."""

    caller: Caller
    request_id: str
    codex: bool = False
    codex_compacting: bool = False
    deadline: float | None = None  # Seconds since the epoch.


class Turn:
    def __init__(self, runtime: Runtime, inbound: Inbound) -> None:
        self.id = ids.new_response_id()
        self._runtime = runtime
        self._inbound = inbound
        self._responses = Responses(runtime.chains, inbound.caller)
        self._meter = Meter(self.id, inbound.request_id, inbound.caller)
        self._emitter: Emitter | None = None
        self._outlet: Outlet | None = None
        self._deadline = time.time() + runtime.limits.turn_seconds
        if inbound.deadline:
            left = inbound.deadline - time.time()
            self._deadline = min(self._deadline, inbound.deadline - min(_CLOSING_SECONDS, left / 4))

    async def run(self, body: bytes, write: Write | None) -> Json | None:
        """Streams to `write` if the request asks for that, and otherwise returns the response.

        A failure is raised for as long as it can still be an HTTP status. With no `write`, this
        is the compact endpoint.
        """
        try:
            response = await self._respond(body, write)
        except asyncio.CancelledError:
            await self._meter.close(self._runtime, "abandoned")
            raise
        except Exception as cause:
            await self._fail(as_gateway_error(cause, self._inbound.request_id))
            return None
        else:
            await self._meter.close(self._runtime, response["status"])
            if not (self._outlet and self._emitter):
                return response
            self._emitter.complete(response)
            await self._outlet.flush(last=True)
            return None
        finally:
            if self._outlet:
                self._outlet.stop()

    async def _respond(self, body: bytes, write: Write | None) -> Json:
        runtime, meter = self._runtime, self._meter
        params = request.parse(body)
        meter.requested = params.model or ""
        tools = toolset((bytes(params.tools),))
        emitter = self._emitter = Emitter(envelope(params, self.id, int(time.time()), tools.echo))
        if params.stream and write:
            self._outlet = Outlet(emitter, write, runtime.limits.heartbeat_seconds)
        keep = params.store is not False and write is not None
        try:
            async with asyncio.timeout(self._deadline - time.time()):
                targets = await self._admit(params)
                history = await self._responses.history(params, body, keep=keep)
                if write is None:
                    history.items.append(Item(type=compaction.TRIGGER))
                translated = translate(params, history.items, meter.notices)
                self._check_size(len(body), translated)
                emitter.expect(translated.tools, _call_ids(history), compacts=translated.compacts)
                response = await self._generate(params, translated, targets, history.size, emitter)
        except TimeoutError:
            raise GatewayError(Kind.TIMEOUT, "The turn reached the gateway's time limit.") from None
        if keep:
            await self._responses.save(history, response)
        return response

    async def _admit(self, params: Params) -> tuple[Target, ...]:
        runtime, caller = self._runtime, self._inbound.caller
        targets = runtime.allowed(caller, params.model)
        await runtime.ledger.check(caller, runtime.caps)
        await runtime.catalog.metadata.ready(target.provider for target in targets)
        if not runtime.caps.apply_to(caller):
            return targets
        if priced := tuple(t for t in targets if runtime.catalog.describe(t).price):
            return priced
        model = runtime.catalog.describe(targets[0]).model.id
        raise GatewayError(
            Kind.FORBIDDEN,
            f"A spending cap applies, and the price of {model} is unknown. "
            f'Set `price` under [models."{model}"] in respgate.toml.',
            param="model",
        )

    def _check_size(self, size: int, translated: Translated) -> None:
        """Makes Codex compact while its requests still get through the platform."""
        limit, inbound = self._runtime.host.request_limit, self._inbound
        if not (limit and inbound.codex and size > limit * _SOFT_LIMIT):
            return
        can_shrink = any(message.role == "assistant" for message in translated.request.messages)
        if can_shrink and not (inbound.codex_compacting or translated.compacts):
            raise GatewayError(Kind.OVERFLOW, "The thread is near the request size limit.")

    async def _generate(
        self,
        params: Params,
        translated: Translated,
        targets: tuple[Target, ...],
        size: int,
        emitter: Emitter,
    ) -> Json:
        runtime = self._runtime
        attempts = Attempts(
            translated.request,
            targets,
            runtime.catalog,
            runtime.health,
            runtime.limits,
            self._meter.notices,
            truncates=params.truncation == "auto",
        )
        while True:
            try:
                response = await self._attempt(attempts, size, emitter)
            except GatewayError as error:
                if not emitter.can_restart:
                    attempts.failed(error)
                    raise
                await attempts.recover(error, self._deadline)
            else:
                attempts.succeeded()
                return response

    async def _attempt(self, attempts: Attempts, size: int, emitter: Emitter) -> Json:
        meter, outlet = self._meter, self._outlet
        described = meter.described = attempts.describe()
        meter.attempts, meter.failover = attempts.count, attempts.failed_over
        model = described.model
        emitter.begin(
            attempts.target.label, model.origin, reset=attempts.reset, marked=attempts.failed_over
        )
        fitted = fit(attempts.request, model, meter.notices)
        fitted, model = window.check(fitted, model, size, meter.notices)
        referee = Referee(attempts.request, fitted, meter.notices)

        async def deliver(events: list[Event]) -> None:
            meter.output_began()
            emitter.feed(referee.filter(events))
            if outlet and emitter.has_news and not emitter.finish:
                await outlet.flush()

        exchange = Exchange(fitted, model, deliver)
        try:
            await exchange.run(
                self._runtime.upstream, self._runtime.limits.stall_seconds, meter.notices
            )
        except asyncio.CancelledError:
            exchange.accepted = True  # The provider has most likely started on it.
            raise
        finally:
            usage = self._bill(exchange, emitter)
        if self._inbound.codex and emitter.finish and emitter.finish.reason == "filter":
            # Codex would send it five more times, and then blame the connection.
            raise GatewayError(Kind.FILTERED, f"{model.id} stopped: its content filter objected.")
        return emitter.settle(usage, int(time.time()))

    def _bill(self, exchange: Exchange, emitter: Emitter) -> Usage:
        usage = emitter.finish.usage if emitter.finish else None
        if usage:
            self._meter.bill(usage, estimated=False)
            return usage
        if not (exchange.accepted or emitter.finish):
            return Usage()
        known = exchange.usage or Usage()
        usage = msgspec.structs.replace(
            known,
            input=known.input or tokens.estimate(exchange.request),
            output=max(known.output, -(-emitter.characters // tokens.CHARS_PER_TOKEN)),
        )
        self._meter.bill(usage, estimated=True)
        return usage

    async def _fail(self, error: GatewayError) -> None:
        await self._meter.close(self._runtime, "failed", error.kind)
        emitter, outlet, codex = self._emitter, self._outlet, self._inbound.codex
        if not (emitter and outlet) or not (
            outlet.opened or (codex and errors.codex_needs_event(error))
        ):
            raise error
        emitter.fail(errors.as_event(error, codex=codex))
        await outlet.flush(last=True)


def _call_ids(history: History) -> set[str]:
    return {item.call_id for item in history.items if item.call_id}
