"""Read deadlines for `serve`. uvicorn has one only for the pause between two requests.

A connection is idle while the gateway waits for its client: for a request's head, or for more of a
body. That is seen from asyncio's protocol interface and from ASGI, not from uvicorn's own state.
"""

import asyncio
import time
from itertools import takewhile
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from respgate.core import limits

_STATE_KEY = "respgate.connection"


class IdleConnections:
    """Closes each soon after its deadline, and the oldest when there are over `most`."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._since: dict[asyncio.BaseTransport, float] = {}  # Oldest first.

    def add(self, transport: asyncio.BaseTransport) -> None:
        if not transport.is_closing():
            self._since[transport] = time.monotonic()
            while len(self._since) > self.most:
                self._close(next(iter(self._since)))

    def discard(self, transport: asyncio.BaseTransport) -> None:
        self._since.pop(transport, None)

    def close_overdue(self) -> None:
        """The server calls this once a second, which costs less than a timer for every read."""
        limit = time.monotonic() - limits.READ_SECONDS
        for transport in [*takewhile(lambda one: self._since[one] < limit, self._since)]:
            self._close(transport)

    def close_all(self) -> None:
        """Also those that become idle later."""
        self.most = 0
        for transport in [*self._since]:
            self._close(transport)

    def _close(self, transport: asyncio.BaseTransport) -> None:
        self.discard(transport)
        transport.close()  # The rest of the last response still goes out.


class _Connection:
    transport: asyncio.BaseTransport

    def __init__(self, idle: IdleConnections) -> None:
        self._idle = idle
        self._working = 0  # One request can start before the app has returned from the last.

    def start_work(self) -> None:
        self._working += 1
        self._idle.discard(self.transport)

    def stop_work(self) -> None:
        self._working -= 1
        if not self._working:
            self._idle.add(self.transport)


def http_protocol(idle: IdleConnections) -> type[asyncio.Protocol]:
    """For uvicorn's `http` option. The app must be wrapped in `with_read_deadlines`."""

    class Protocol(H11Protocol):
        def __init__(self, *, app_state: dict[str, Any], **options: Any) -> None:
            self.__connection = _Connection(idle)
            # Each request's scope gets a copy of this state.
            super().__init__(app_state=app_state | {_STATE_KEY: self.__connection}, **options)

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self.__connection.transport = transport
            idle.add(transport)

        def connection_lost(self, exc: Exception | None) -> None:
            idle.discard(self.__connection.transport)
            super().connection_lost(exc)

    return Protocol


def with_read_deadlines(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        connection: _Connection = scope["state"][_STATE_KEY]
        more_body = scope["type"] == "http"

        async def receive_in_time() -> Message:
            nonlocal more_body
            if not more_body:
                return await receive()
            connection.stop_work()
            try:
                message = await receive()
            finally:
                connection.start_work()
            more_body = message.get("more_body", False)
            return message

        connection.start_work()
        try:
            await app(scope, receive_in_time, send)
        finally:
            # uvicorn ends a WebSocket after its closing handshake. If it were closed before, a
            # client that is behind would get a reset for its pong, and lose what it has not read.
            if scope["type"] == "http":
                connection.stop_work()

    return serve
