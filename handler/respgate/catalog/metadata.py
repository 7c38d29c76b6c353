"""What each provider says of its own models, kept in memory and in the store."""

import asyncio
import contextlib
import functools
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from respgate.catalog.plan import is_plan
from respgate.catalog.profiles import is_sound
from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import GatewayError
from respgate.core.model import Provider
from respgate.net.addresses import is_loopback
from respgate.providers import adapter_for
from respgate.providers.adapter import HttpRequest
from respgate.state.cache import Cache

Listing = dict[str, Json]
WAIT_SECONDS = 3.0  # Codex gives up on the catalog after five.
_FRESH_SECONDS = 3600
_KEPT_SECONDS = 7 * 86_400  # An old listing serves while a new one is fetched, or cannot be.
_LOCAL_SECONDS = 30  # A local server's models come and go.
_RETRY_SECONDS = 60
_FETCH_SECONDS = 20
_STORE_SECONDS = 1
_MOST_TOKENS = 10**9  # Some servers write "no limit" as a number that Codex cannot read.

log = logging.getLogger("respgate")


class _Stored(msgspec.Struct, frozen=True):
    fetched: float
    listing: Listing


class _Entry:
    def __init__(self) -> None:
        self.listing: Listing = {}
        self.due = 0.0
        self.task: asyncio.Task[None] | None = None
        self.first = asyncio.Event()  # Set once the first fetch ends, or has taken too long.

    def adopt(self, listing: Listing, provider: Provider) -> None:
        named = (name for name in listing if name.strip() and name.isprintable())
        self.listing = {name: _usable(listing[name], provider) for name in named}
        self.first.set()


class Metadata:
    def __init__(
        self, fetch: Callable[[Provider, HttpRequest], Awaitable[Any]], cache: Cache | None
    ) -> None:
        self._fetch = fetch
        self._cache = cache
        self._entries: dict[str, _Entry] = {}

    async def ready(self, providers: Iterable[Provider]) -> None:
        """Waits a little for listings never seen. Old ones are renewed in the background.

        The plan's listing is its user's own, so it is never kept here.
        """
        entries = [self._renewed(provider) for provider in providers if not is_plan(provider)]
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
        is_local = provider.key is None and is_loopback(provider.base_url)
        cache = None if is_local else self._cache
        account = hashlib.sha256(to_json((provider.key, provider.headers))).hexdigest()
        name = f"models 1 {provider.dialect} {provider.base_url} {account}"
        entry.due = time.time() + (_LOCAL_SECONDS if is_local else _RETRY_SECONDS)
        try:
            if cache and not entry.listing and (stored := await _stored(cache, name)):
                entry.adopt(stored.listing, provider)
                if time.time() < stored.fetched + _FRESH_SECONDS:
                    entry.due = stored.fetched + _FRESH_SECONDS
                    return
            entry.adopt(await self._ask(provider), provider)
            if entry.listing and not is_local:
                entry.due = time.time() + _FRESH_SECONDS
            if entry.listing and cache:
                record = to_json(_Stored(time.time(), entry.listing))
                await cache.put(name, record, _KEPT_SECONDS)
        except Exception as error:  # Any listing may be odd, and no turn should suffer for it.
            cause = error.kind if isinstance(error, GatewayError) else type(error).__name__
            log.info("metadata unavailable", extra={"provider": provider.name, "cause": cause})
        finally:
            entry.first.set()

    async def _ask(self, provider: Provider) -> Listing:
        fetch = functools.partial(self._fetch, provider)
        async with asyncio.timeout(_FETCH_SECONDS):
            return await adapter_for(provider.format).list_models(provider, fetch)


def stated(listing: Listing, name: str) -> Json | None:
    return listing.get(name, listing.get(f"{name}:latest"))  # Ollama's default tag.


async def _stored(cache: Cache, name: str) -> _Stored | None:
    with contextlib.suppress(GatewayError, TimeoutError, msgspec.DecodeError):
        async with asyncio.timeout(_STORE_SECONDS):
            return msgspec.json.decode(await cache.get(name) or b"null", type=_Stored | None)
    return None


def _usable(facts: Json, provider: Provider) -> Json:
    """The stated facts that are valid. One invalid fact does not cost the others."""
    facts = {n: v for n, v in facts.items() if type(v) is not int or v <= _MOST_TOKENS}
    if is_sound(facts, provider):
        return facts
    return {name: value for name, value in facts.items() if is_sound({name: value}, provider)}
