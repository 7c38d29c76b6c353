"""aiohttp as an httpx2 transport. It reads a stream for a fraction of the CPU."""

import ssl
from collections.abc import AsyncIterator

import aiohttp
import httpx2
import yarl

from respgate.core.errors import misconfigured
from respgate.gateway.upstream import BAD_TRUST

_HEADER_BYTES = 2**16  # aiohttp's own limit is less than some services send, or httpx2 takes.


class AiohttpTransport(httpx2.AsyncBaseTransport):
    def __init__(self, connect_seconds: float, idle_seconds: float) -> None:
        self._tls: ssl.SSLContext | None = None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=idle_seconds),
            timeout=aiohttp.ClientTimeout(connect=connect_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._tls is None and request.url.scheme == "https":
            try:
                self._tls = httpx2.create_ssl_context()  # The same trust as the default transport.
            except OSError:
                raise misconfigured(BAD_TRUST) from None
        try:
            reply = await self._session.request(
                request.method,
                yarl.URL(str(request.url), encoded=True),
                headers=request.headers.multi_items(),
                data=request.content or None,
                allow_redirects=False,
                ssl=self._tls or True,
            )
        except (aiohttp.ClientConnectorError, TimeoutError) as error:
            raise httpx2.ConnectError(str(error)) from error
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(type(error).__name__) from error
        return httpx2.Response(reply.status, headers=reply.raw_headers, stream=_Download(reply))

    async def aclose(self) -> None:
        await self._session.close()


class _Download(httpx2.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while data := await self._reply.content.readany():
                yield data
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # aiohttp raises ahead of the bytes that it still holds, which may end the reply.
            if data := self._reply.content._read_nowait(-1):
                yield data
            raise httpx2.ReadError(type(error).__name__) from error

    async def aclose(self) -> None:
        self._reply.release()  # A connection with unread data is closed, not pooled.
