"""A turn's response as its client gets it. Nothing else in the gateway changes the emitter."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

from respgate.core.conversation import Json, Notices
from respgate.core.errors import GatewayError
from respgate.core.events import Event, Finish
from respgate.core.usage import Usage
from respgate.gateway.codex.display import Display
from respgate.gateway.codex.policy import asking_again
from respgate.gateway.context import RequestContext
from respgate.gateway.event_writer import ClientGoneError, EventWriter, Transport
from respgate.gateway.prepare import PreparedTurn
from respgate.responses import errors
from respgate.responses.carrier import GATEWAY, Mark
from respgate.responses.emitter import Emitter


class ClientOutput:
    """A `steps.Output`. With no `transport`, the client gets only the final response."""

    def __init__(
        self, context: RequestContext, envelope: Json, transport: Transport | None, notices: Notices
    ) -> None:
        self.steps = 0  # Finished ones, which the client keeps as replies in its history.
        self._limits = context.runtime.limits
        self._is_codex = context.codex is not None
        # OpenAI's SDKs raise only at an `error` event. On a WebSocket one ends a request by itself.
        self._announces_errors = not (self._is_codex or context.held)
        self._emitter = emitter = Emitter(envelope, for_codex=self._is_codex)
        emitter.notices = notices
        self._display = Display(envelope["id"], emitter.drain, notices) if context.codex else None
        drain, heartbeat = (self._display or emitter).drain, self._limits.heartbeat_seconds
        self._writer = EventWriter(drain, transport, heartbeat) if transport else None

    @property
    def client_is_gone(self) -> bool:
        return bool(self._writer and self._writer.write_interrupted)

    @property
    def finish(self) -> Finish | None:
        """The reply's, as its filters left it."""
        return self._emitter.finish

    @property
    def is_empty(self) -> bool:
        return not (self._emitter.has_calls or self._emitter.has_text)

    def expect(self, turn: PreparedTurn) -> None:
        call_ids = {item.call_id for item in turn.history.items if item.call_id}
        self._emitter.expect(
            turn.translated.tools, call_ids, compacts=turn.translated.compacts, summary=turn.summary
        )
        # Nobody reads the thread of a summary, a title or a review of an approval.
        if self._display and not (turn.summarises or turn.translated.request.output):
            self._display.shown = turn.shown_notices

    def can_restart(self) -> bool:
        if self.client_is_gone:  # Then a stall was the client's, and no model is to blame.
            raise ClientGoneError
        return self._emitter.can_restart

    def begin(self, label: str, origin: str, *, reset: bool, marked: bool) -> None:
        self._emitter.begin(label, origin, reset=reset, marked=marked)

    async def write(self, events: Iterable[Event]) -> None:
        if self._emitter.feed(events):
            if self._writer:
                await self._writer.flush()
            else:
                self._emitter.drop_events()

    def keep(self) -> None:
        self.steps += 1
        self._emitter.keep()

    async def status(self, text: str) -> None:
        if self._writer and self._display and self._display.set_status(text):
            await self._writer.flush()

    def only_mark(self, mark: Mark) -> None:
        """Puts a mark in place of the reply, if none has gone out."""
        if self._emitter.can_restart:
            self._emitter.begin(self._emitter.response["model"], GATEWAY)
            self._emitter.leave(mark)

    def settle(self, usage: Usage, mark: Mark | None = None, *, may_compact: bool = False) -> Json:
        """The final response, which is not sent yet. With a `mark`, it makes Codex ask again."""
        emitter = self._emitter
        if mark and emitter.finish:
            emitter.leave(mark)
        elif mark and emitter.can_restart:  # No model has answered.
            self.only_mark(mark)
            emitter.feed([Finish("stop", None)])
        elif mark:  # The window filled in the middle of a reply.
            emitter.feed([Finish("length", None)])
            emitter.leave(mark)
        response = emitter.settle(usage, int(time.time()))
        if not mark:
            return response
        return asking_again(response, mark, is_codex=self._is_codex, may_compact=may_compact)

    async def end(self, result: Json | GatewayError) -> bool:
        """Sends the terminal event. False if `result` is to be a plain HTTP reply instead."""
        if not (writer := self._writer):
            return False
        with contextlib.suppress(ClientGoneError, TimeoutError):
            async with asyncio.timeout(self._limits.stall_timeout()):
                await writer.stop_heartbeats()
                if not isinstance(result, GatewayError):
                    self._emitter.complete(result)
                elif writer.opened or (self._is_codex and errors.codex_needs_event(result)):
                    body = errors.as_http(result, codex=False).body["error"]
                    event = errors.as_event(result, codex=self._is_codex)
                    self._emitter.fail(event, body if self._announces_errors else None)
                else:
                    return False
                await writer.flush(last=True)
        return True

    def close(self) -> None:
        if self._writer:
            self._writer.close()
