"""Runs the gateway in this process."""

import asyncio
import contextlib
import math
import signal
import socket
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterator
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn

from respgate.cli.connections import IdleConnections, http_protocol, with_read_deadlines
from respgate.core import limits
from respgate.core.errors import misconfigured
from respgate.gateway.service import Gateway, Host
from respgate.settings import Settings
from respgate.web.app import create_app

_OPEN_FILES = 10_240  # The most that macOS grants.
_HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none.


def _allow_more_files() -> int:
    """Each stream takes two sockets, and a shell's usual limit is 256 or 1,024.

    Returns how many open files the server can count on.
    """
    if sys.platform == "win32":
        return _OPEN_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        reason = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise misconfigured(f"Cannot listen on {host}:{port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _websocket_protocol(**options: Any) -> asyncio.Protocol:
    """uvicorn's `websockets-sansio`, imported at the first upgrade. By name it slows start-up."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

    return WebSocketsSansIOProtocol(**options)


class Server(uvicorn.Server):
    """On a signal it takes no more requests and lets running turns finish; a second ends them."""

    def __init__(
        self,
        settings: Settings,
        host: Host | None = None,
        *,
        latest: Callable[[], Awaitable[Settings]] | None = None,
        stop_seconds: float = math.inf,
    ) -> None:
        """`latest` is asked on every request, if the settings can change.

        At a stop, running turns get `stop_seconds` to finish.
        """

        async def current() -> Settings:
            return settings

        self._hurry = False
        self._stop_seconds = stop_seconds
        self._wake: Callable[[], object] | None = None
        self._unread_ms = int(max(settings.config.limits.stall_timeout(slow=True), 1) * 2000)
        self.gateway = Gateway(latest or current, host or Host())
        self._idle = IdleConnections(most=_allow_more_files() // 4)
        self._stopping = asyncio.Event()
        config = uvicorn.Config(
            with_read_deadlines(create_app(self.gateway, self._stopping)),
            lifespan="off",
            http=http_protocol(self._idle),
            h11_max_incomplete_event_size=limits.HEAD_BYTES,
            ws=cast("type[asyncio.Protocol]", _websocket_protocol),
            ws_max_size=limits.BODY_BYTES,
            ws_per_message_deflate=False,  # It would cost CPU on every delta.
            ws_ping_timeout=None,  # A client that is running a tool may not answer pings.
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=limits.READ_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Closing waits for unsent bytes, so only the kernel can drop a client that never reads.
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            for listener in sockets or ():
                listener.setsockopt(socket.IPPROTO_TCP, option, self._unread_ms)
        await super().startup(sockets)

    async def main_loop(self) -> None:
        """Ticks once a second, which renews the `date` header. uvicorn's own ticks ten times."""
        woken = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        while not await self.on_tick(0):
            self._idle.close_overdue()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await woken.wait()

    def stop(self) -> None:
        """From another thread, or from a signal handler."""
        self.should_exit = True
        if self._wake:
            with contextlib.suppress(RuntimeError):  # Its loop has closed already.
                self._wake()

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Adds SIGHUP, which a closing terminal sends, unless `nohup` has it ignored."""
        with super().capture_signals(), contextlib.ExitStack() as undo:
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and _HANGUP and signal.getsignal(_HANGUP) != signal.SIG_IGN:
                undo.callback(signal.signal, _HANGUP, signal.signal(_HANGUP, self.handle_exit))
            yield

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # One closing terminal can send SIGHUP twice: from the shell, and from the kernel.
        self._hurry |= self.should_exit and sig != _HANGUP
        super().handle_exit(sig, frame)
        self.stop()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Replaces uvicorn's, which cuts a WebSocket's turn short and waits on a stalled body."""
        for server in self.servers:
            server.close()
        self._idle.close_all()
        self._stopping.set()
        running, deadline = self.server_state, time.monotonic() + self._stop_seconds
        while running.connections or running.tasks:
            if self._hurry or time.monotonic() > deadline:
                # Each turn then ends as it does when its client leaves.
                for connection in list(running.connections):
                    connection.transport.abort()
            await asyncio.sleep(0.01)
        await self.gateway.close()

    def check_store(self) -> None:
        """Opens the store now, so that a mistake in its setting shows at start."""
        asyncio.run(self.gateway.runtime())


@contextlib.contextmanager
def in_background(server: Server) -> Iterator[str]:
    """Serves on a free loopback port until the block ends. Gives the base URL."""
    server.check_store()
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.stop()
            thread.join(timeout=10)
