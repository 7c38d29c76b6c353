import pytest

from respgate.state.cache import Cache
from tests.state.samples import Watched, noise

pytestmark = pytest.mark.anyio


async def test_values_are_replaced_and_expire(store, clock):
    cache = Cache(store, clock=clock)
    assert await cache.get("models") is None
    for value in (noise(2_000_000), b"", noise(500_000, 1), b"small"):
        await cache.put("models", value, 600)
        assert await cache.get("models") == value
    clock.now += 601
    assert await cache.get("models") is None


async def test_pieces_of_two_writes_are_a_miss(store):
    watched = Watched(store)
    cache = Cache(watched)
    await cache.put("models", noise(500_000), 600)
    await cache.put("models", noise(500_000, 1), 600)
    await store.put(watched.firsts("put")[:1])
    assert await cache.get("models") is None
