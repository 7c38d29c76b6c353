"""What each provider says of its own models, kept in memory and in the store."""

import asyncio
import contextlib
import functools
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

import msgspec

from respgate.catalog.facts import is_sound
from respgate.core.conversation import Json
from respgate.core.errors import GatewayError
from respgate.core.model import Provider
from respgate.providers import adapter_for
from respgate.providers.adapter import HttpRequest
from respgate.state.cache import Cache

Listing = dict[str, Json]
WAIT_SECONDS = 3.0  # Codex gives up on the catalog after five.
_FRESH_SECONDS = 3600
_LOCAL_SECONDS = 30  # A local server's models come and go.
_RETRY_SECONDS = 60
_FETCH_SECONDS = 20
_STORE_SECONDS = 1

log = logging.getLogger("respgate")


class _Entry:
    def __init__(self) -> None:
        self.listing: Listing = {}
        self.due = 0.0
        self.task: asyncio.Task[None] | None = None
        self.first = asyncio.Event()  # Set once there is no more point in waiting.


class Metadata:
    def __init__(
        self, fetch: Callable[[Provider, HttpRequest], Awaitable[Any]], cache: Cache | None
    ) -> None:
        self._fetch = fetch
        self._cache = cache
        self._entries: dict[str, _Entry] = {}

    async def ready(self, providers: Iterable[Provider]) -> None:
        """Waits a little for listings never seen. Old ones are renewed in the background."""
        entries = [self._renewed(p) for p in providers if p.format != "echo"]
        if waiting := [entry for entry in entries if not entry.first.is_set()]:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    for entry in waiting:
                        await entry.first.wait()
            for entry in waiting:
                entry.first.set()

    def listing(self, provider: Provider) -> Listing:
        entry = self._entries.get(provider.name)
        return entry.listing if entry else {}

    def close(self) -> None:
        for entry in self._entries.values():
            if entry.task:
                entry.task.cancel()

    def _renewed(self, provider: Provider) -> _Entry:
        entry = self._entries.get(provider.name) or self._entries.setdefault(
            provider.name, _Entry()
        )
        if entry.due <= time.time() and (entry.task is None or entry.task.done()):
            entry.task = asyncio.create_task(self._load(provider, entry))
        return entry

    async def _load(self, provider: Provider, entry: _Entry) -> None:
        is_local = urlsplit(provider.base_url).hostname in ("localhost", "127.0.0.1", "::1")
        is_local &= provider.key is None
        cache = None if is_local else self._cache
        account = hashlib.sha256((provider.key or "").encode()).hexdigest()
        name = f"models 1 {provider.dialect} {provider.base_url} {account}"
        entry.due = time.time() + _RETRY_SECONDS
        try:
            stored = await _stored(cache, name) if cache and not entry.listing else None
            listing = stored or await self._ask(provider)
            entry.listing = {n: f if is_sound(f, provider) else {} for n, f in listing.items()}
            entry.due = time.time() + (_LOCAL_SECONDS if is_local else _FRESH_SECONDS)
            entry.first.set()
            if cache and not stored:
                await cache.put(name, msgspec.json.encode(listing), _FRESH_SECONDS)
        except Exception as error:  # Any listing may be odd, and no turn should suffer for it.
            cause = error.kind if isinstance(error, GatewayError) else type(error).__name__
            log.info("metadata unavailable", extra={"provider": provider.name, "cause": cause})
        finally:
            entry.first.set()

    async def _ask(self, provider: Provider) -> Listing:
        fetch = functools.partial(self._fetch, provider)
        async with asyncio.timeout(_FETCH_SECONDS):
            return await adapter_for(provider.format).list_models(provider, fetch)


async def _stored(cache: Cache, name: str) -> Listing | None:
    with contextlib.suppress(GatewayError, TimeoutError, msgspec.DecodeError):
        async with asyncio.timeout(_STORE_SECONDS):
            return msgspec.json.decode(await cache.get(name) or b"{}", type=Listing)
    return None
