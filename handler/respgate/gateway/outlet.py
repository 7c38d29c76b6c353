"""Carries the emitter's events to a streaming client, and keeps the line alive."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from respgate.gateway.silence import Silence
from respgate.responses.emitter import Emitter

# Sends bytes, and whether they are the last. The first call sends the headers too.
Write = Callable[[bytes, bool], Awaitable[None]]


class ClientGoneError(Exception):
    """The client has left, or has stopped reading."""


class Outlet:
    """One write at a time: the turn waits for a heartbeat, and a heartbeat yields to the turn."""

    def __init__(self, emitter: Emitter, write: Write, heartbeat_seconds: float) -> None:
        self.opened = False  # From then on an error can no longer be an HTTP status.
        # It stays set if a write fails or is cancelled. Events are then lost, and none may follow.
        self._writing = False
        self._emitter = emitter
        self._write = write
        self._beat: asyncio.Task[None] | None = None
        # Codex's idle timer is reset only by an event with data, never by an SSE comment.
        self._silence = Silence(heartbeat_seconds, self._heartbeat)

    @property
    def is_jammed(self) -> bool:
        """Between the turn's own writes: whether one was cut short."""
        return self._writing and not self._running_beat()

    async def flush(self, *, last: bool = False) -> None:
        while self._beat and (beat := self._running_beat()):
            await beat
        await self._send(last)

    async def quiet(self) -> None:
        """Ends the heartbeats, so that none can take the terminal event or open the stream."""
        self._silence.stop()
        if beat := self._running_beat():
            await beat

    def close(self) -> None:
        self._silence.stop()
        if self._beat:
            self._beat.cancel()

    async def _send(self, last: bool) -> None:
        if self._writing:
            raise ClientGoneError
        data = self._emitter.drain()
        self.opened = self._writing = True
        self._silence.length = 0
        try:
            await self._write(data, last)
        except OSError:
            raise ClientGoneError from None
        self._writing = False

    def _heartbeat(self) -> None:
        if not (self._writing or self._running_beat()):
            self._beat = asyncio.create_task(self._pulse())

    async def _pulse(self) -> None:
        with contextlib.suppress(ClientGoneError):  # The turn's next write meets it too.
            await self._send(last=False)

    def _running_beat(self) -> asyncio.Task[None] | None:
        if self._beat and self._beat.done():
            self._beat = None
        return self._beat
