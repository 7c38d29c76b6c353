"""Sends requests with aiohttp, directly or through the environment's proxy.

It follows no redirect, keeps no cookie and reads no .netrc, so credentials go only where the
settings send them.
"""

import asyncio
import contextlib
import functools
import os
import socket
import ssl
import sys
import time
import traceback
import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from yarl import URL

from respgate.core import limits
from respgate.core.errors import misconfigured
from respgate.net.addresses import is_loopback


@contextlib.contextmanager
def _no_ca_file() -> Iterator[None]:
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        if before is not None:
            os.environ["SSL_CERT_FILE"] = before


# On import, aiohttp reads the system's certificates into two TLS contexts that we never use.
# That would be a tenth of start-up.
with _no_ca_file():
    import aiohttp

CONNECT_SECONDS = 10
IDLE_SECONDS = 50  # Under the usual 60 s after which a load balancer drops a connection.
PROBE_SECONDS = 5  # Between TCP keepalive probes on a quiet connection.
DEAD_SECONDS = 25  # A connection whose packets go unanswered for this long is closed.
_FREEZE_SECONDS = 1  # After a pause this long, Lambda may have frozen the process.
_HEADER_BYTES = 2**16
_PIECE_BYTES = 2**16  # A larger request is sent in pieces, and can be refused part-way.
_READ_BYTES = 2**20  # Of a reply that has piled up, before other streams get a turn.
# Options that Python has no names for: TCP_RXT_CONNDROPTIME and TCP_MAXRT, both in seconds.
_RETRANSMIT_LIMIT = {"darwin": 0x80, "win32": 5}
_LIBRARY_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class Failure(Enum):
    UNSENDABLE = auto()  # The URL or a header is not valid HTTP.
    UNREACHABLE = auto()
    PROXY = auto()
    CERTIFICATE = auto()
    BROKEN = auto()


class NetworkError(Exception):
    """Holds none of aiohttp's own text, which can quote the request's headers."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # Looked up by names in any case.
    body: AsyncIterator[bytes]  # Decompressed, a bounded piece at a time. Raises NetworkError.

    async def read(self, limit: int) -> bytes:
        """The body's first `limit` bytes."""
        body = bytearray()
        async for data in self.body:
            body += data
            if len(body) >= limit:
                break
        return bytes(body[:limit])


class Client:
    def __init__(self) -> None:
        self._pools: dict[URL, _Pool] = {}

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | bytearray
    ) -> AsyncIterator[Response]:
        """Leaving before the body ends closes the connection, which stops a provider's work."""
        try:
            origin, target = _parse(url)
        except ValueError:
            raise NetworkError(Failure.UNSENDABLE) from None
        old = pool = self._pools.get(origin)
        if not pool or pool.is_stale():
            pool = self._pools[origin] = _Pool(origin)
        pool.requests += 1
        try:
            if old and old is not pool:
                await old.retire()
            async with await pool.send(method, target, headers, body) as reply:
                if reply.status >= 300 and len(body) > _PIECE_BYTES:
                    pool.is_retired = True  # The TLS layer may still hold the request's end.
                with _failing_on_bad_framing(reply):
                    yield Response(reply.status, reply.headers, pool.receive(reply.content))
        finally:
            pool.requests -= 1
            pool.last_used = time.time()
            if pool.is_retired:
                await pool.retire()

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].retire()


class _Pool:
    """The connections to one origin.

    When one breaks, the whole pool is replaced: the others have probably died with it, and each
    would cost a wait and a retry.
    """

    def __init__(self, origin: URL) -> None:
        self.requests = 0  # In progress.
        self.last_used = time.time()  # aiohttp's monotonic clock stops in a sleep or a freeze.
        self.is_retired = False
        proxy = _proxy_for(origin)
        uses_tls = "https" in (origin.scheme, proxy and proxy.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=IDLE_SECONDS,
                # Loopback loses no packets, and a busy engine's full buffer would look like that.
                socket_factory=None if is_loopback(str(origin)) else _keepalive_socket,
                ssl=_tls_context(os.environ.get("SSL_CERT_FILE")) if uses_tls else True,
            ),
            proxy=proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            max_field_size=_HEADER_BYTES,
            read_bufsize=limits.UNREAD_BYTES // 2,  # aiohttp pauses reading at twice this.
        )

    def is_stale(self) -> bool:
        return self.is_retired or time.time() > self.last_used + IDLE_SECONDS

    async def retire(self) -> None:
        """Takes no more requests, and closes once those in progress have ended."""
        self.is_retired = True
        if not self.requests:
            await self._session.close()

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | bytearray
    ) -> aiohttp.ClientResponse:
        if time.time() > self.last_used + _FREEZE_SECONDS:
            # The event loop needs a few rounds to learn which connections closed meanwhile.
            for _ in range(4):
                await asyncio.sleep(0)
        data: Any = body or None
        if len(body) > _PIECE_BYTES:
            # TLS copies what it is given three times, and its connection keeps a buffer that size.
            # Between two pieces, an early refusal is read before the next write can fail.
            data = _pieces(body, _PIECE_BYTES)
            headers = {**headers, "content-length": str(len(body))}
        try:
            return await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False
            )
        except _LIBRARY_ERRORS as error:
            raise self._failed(error) from None

    async def receive(self, content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        if content.at_eof() and not content.exception():
            return
        unread = content._buffer  # No public method gives these chunks.
        try:
            while True:
                if len(unread) > 1:  # aiohttp would run its flow control again for each chunk.
                    joined = b"".join(unread)
                    unread.clear()
                    unread.append(joined)
                if not (data := await content.readany()):
                    return
                if len(data) <= _READ_BYTES:
                    yield data
                    continue
                async for piece in _pieces(data, _READ_BYTES):
                    yield bytes(piece)
        except _LIBRARY_ERRORS as error:
            self._failed(error)
        # After a break, aiohttp withholds the bytes that came before it. They can be the end of
        # a reply that has been paid for.
        if rest := b"".join(unread):
            yield rest
        raise NetworkError(Failure.BROKEN)

    def _failed(self, error: BaseException) -> NetworkError:
        self.is_retired = True
        failure = _classify(error)
        # aiohttp keeps its errors in reference cycles, and their frames hold the request's body.
        link: BaseException | None = error
        while link:
            traceback.clear_frames(link.__traceback__)
            link.__traceback__, link = None, link.__cause__
        return NetworkError(failure)


async def _pieces(body: bytes | bytearray, size: int) -> AsyncIterator[memoryview]:
    """The event loop gets a round after each."""
    for start in range(0, len(body), size):
        yield memoryview(body)[start : start + size]
        await asyncio.sleep(0)


@contextlib.contextmanager
def _failing_on_bad_framing(reply: aiohttp.ClientResponse) -> Iterator[None]:
    """At a malformed chunk, aiohttp closes the connection but leaves the body's reader waiting."""
    protocol = reply.connection.protocol if reply.connection else None
    if protocol is None:  # The whole body has arrived.
        yield
        return

    def wake_reader(_: object) -> None:
        error = protocol.exception()
        if isinstance(error, aiohttp.http.HttpProcessingError) and not reply.content.is_eof():
            reply.content.set_exception(error)

    wake_reader(None)
    closed = protocol.closed or asyncio.Future()  # It has none once it has closed.
    closed.remove_done_callback(_ignore_error)  # An earlier request on this connection added it.
    closed.add_done_callback(_ignore_error)
    closed.add_done_callback(wake_reader)
    try:
        yield
    finally:
        closed.remove_done_callback(wake_reader)


def _ignore_error(future: asyncio.Future[None]) -> None:
    """asyncio logs a future's error unless something has looked at it."""
    if not future.cancelled():
        future.exception()


def _classify(error: BaseException) -> Failure:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return Failure.CERTIFICATE
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return Failure.PROXY
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError() | UnicodeError():
            return Failure.UNREACHABLE
        case ValueError():
            return Failure.UNSENDABLE
    return Failure.BROKEN


@functools.lru_cache(maxsize=256)
def _parse(url: str) -> tuple[URL, URL]:
    """The origin and the whole URL. Escapes stay as they are, since a signature covers them."""
    origin, parts = URL(url).origin(), urlsplit(url)
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return origin, URL(str(origin) + quote(target, safe="%/?:@!$&'()*+,;="), encoded=True)


def _proxy_for(origin: URL) -> URL | None:
    """aiohttp's `trust_env` would also read .netrc, and use a thread for every request."""
    if is_loopback(str(origin)):  # The proxy would get the prompt, and cannot reach this machine.
        return None
    proxies = urllib.request.getproxies()
    address = proxies.get(origin.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    with contextlib.suppress(ValueError):
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise misconfigured("A proxy variable must hold an http:// or https:// URL.")


def _keepalive_socket(address: tuple[Any, ...]) -> socket.socket:
    """A socket that the kernel closes when its packets vanish, as after a change of Wi-Fi."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {
        "TCP_KEEPIDLE": PROBE_SECONDS,
        "TCP_KEEPALIVE": PROBE_SECONDS,  # macOS's name for TCP_KEEPIDLE.
        "TCP_KEEPINTVL": PROBE_SECONDS,
        "TCP_KEEPCNT": DEAD_SECONDS // PROBE_SECONDS - 1,
        # No probe is sent while data is unacknowledged, so that case has a limit of its own.
        "TCP_USER_TIMEOUT": DEAD_SECONDS * 1000,
    }
    numbered = {getattr(socket, name, None): value for name, value in options.items()}
    numbered[_RETRANSMIT_LIMIT.get(sys.platform)] = DEAD_SECONDS
    for option, value in numbered.items():
        if option:
            with contextlib.suppress(OSError):  # A sandbox's kernel may lack an option.
                sock.setsockopt(socket.IPPROTO_TCP, option, value)
    return sock


@functools.cache
def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    """Shared, since reading the system's certificates costs more than several turns."""
    if ca_file:
        try:
            return ssl.create_default_context(cafile=ca_file)
        except OSError:
            raise misconfigured("SSL_CERT_FILE does not name a file of certificates.") from None
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would use this same file, but read it again for every connection.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
        return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
