"""Carries the emitter's events to a streaming client, and keeps the line alive."""

import asyncio
from collections.abc import Awaitable, Callable

from respgate.gateway.silence import Silence
from respgate.responses.emitter import Emitter

# Sends bytes, and whether they are the last. The first call sends the headers too.
Write = Callable[[bytes, bool], Awaitable[None]]


class Outlet:
    def __init__(self, emitter: Emitter, write: Write, heartbeat_seconds: float) -> None:
        self.opened = False  # From then on an error can no longer be an HTTP status.
        self._emitter = emitter
        self._write = write
        self._lock = asyncio.Lock()
        self._beat: asyncio.Task[None] | None = None
        # Codex's idle timer is reset only by an event with data, never by an SSE comment.
        self._silence = Silence(heartbeat_seconds, self._heartbeat)

    async def flush(self, *, last: bool = False) -> None:
        if last:
            self.stop()
        async with self._lock:
            self.opened = True
            self._silence.touch()
            await self._write(self._emitter.drain(), last)

    def stop(self) -> None:
        self._silence.stop()
        if self._beat:
            self._beat.cancel()

    def _heartbeat(self) -> None:
        if not self._lock.locked():
            self._beat = asyncio.create_task(self.flush())
