"""What each Codex thread last sent to a model, and the tools that it declared.

It holds no prompt or reply. Losing any of it costs at most one cache miss, so no turn fails or
waits long for it.
"""

import asyncio
import hashlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from respgate.core.encoding import to_json
from respgate.core.errors import GatewayError
from respgate.core.limits import MIB
from respgate.state.cache import Cache

T = TypeVar("T")

WAIT_SECONDS = 2.0
_REST_SECONDS = 30  # After a failure of the store, it is left alone for this long.
_TURN_SECONDS = 30 * 86_400
_TOOLS_SECONDS = 25 * 3_600  # Past the life of any provider's cache.
_RENEW_TOOLS_SECONDS = 3_600
_MOST_TOOL_BYTES = MIB
_REMEMBERED = 1_024


class LastTurn(Struct, frozen=True, kw_only=True):
    """A stored format."""

    version: Literal[1] = 1
    response: str
    time: float  # When the request began, in seconds since the epoch.
    model: str
    prompt_tokens: int
    cache_seconds: int
    uses_cache: bool  # The provider has reported a cache read or write in this thread.
    tools: str  # The digest of the tools as a model gets them.
    declared: str  # The digest of the request's `tools`. Empty if they are of no use to a summary.
    parallel_calls: bool
    summarised: bool = False


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Threads:
    """Each `owner` is a caller's id: no key can reach what another key's threads left."""

    clock = staticmethod(time.time)

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._turns: dict[tuple[str, str], LastTurn] = {}
        self._tools_saved: dict[tuple[str, str], float] = {}
        self._rests_until = 0.0

    def at_hand(self, owner: str, thread: str) -> LastTurn | None:
        """The last turn that this process served. Another may have served a later one."""
        return self._turns.get((owner, thread))

    async def load(self, owner: str, thread: str) -> LastTurn | None:
        stored = await self._attempt(lambda: self._cache.get(f"thread {owner} {thread}"))
        try:
            return msgspec.json.decode(stored, type=LastTurn) if stored else None
        except msgspec.DecodeError:  # A later release wrote it.
            return None

    async def tools(self, owner: str, declared: str) -> bytes | None:
        return await self._attempt(lambda: self._cache.get(f"tools {owner} {declared}"))

    async def save(self, owner: str, thread: str, turn: LastTurn, tools: bytes) -> None:
        """`tools` is what `turn.declared` is the digest of, or empty. Threads share one copy."""
        _remember(self._turns, (owner, thread), turn)
        key = (owner, turn.declared)
        is_due = turn.time - self._tools_saved.get(key, -math.inf) > _RENEW_TOOLS_SECONDS

        async def write() -> None:
            if is_due and 0 < len(tools) <= _MOST_TOOL_BYTES:
                name = f"tools {owner} {turn.declared}"
                await self._cache.put(name, tools, _TOOLS_SECONDS, owner=owner)
                _remember(self._tools_saved, key, turn.time)
            encoded = to_json(turn)
            await self._cache.put(f"thread {owner} {thread}", encoded, _TURN_SECONDS)

        await self._attempt(write)

    async def _attempt(self, operation: Callable[[], Awaitable[T]]) -> T | None:
        if time.monotonic() < self._rests_until:
            return None
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await operation()
        except (GatewayError, TimeoutError):
            self._rests_until = time.monotonic() + _REST_SECONDS
            return None


def _remember(memory: dict[tuple[str, str], T], key: tuple[str, str], value: T) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]
