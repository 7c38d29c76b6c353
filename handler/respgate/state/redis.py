"""The Redis store. A row is a hash; a sorted set lists the rows of a partition for queries.

Each write is one script, so it is atomic, and safe to send again when a connection drops.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff

from respgate.core.encoding import to_msgpack
from respgate.core.errors import misconfigured
from respgate.state.store import Group, Key, Row, unavailable

DEADLINE = 12  # Seconds for one operation, with its retries.
_COUNT = "n_"  # Starts the name of each counter field.

# ARGV[1] is a MessagePack list of rows. Numbers travel as text, since Lua's are only doubles.
_WRITING = """
local rows = cmsgpack.unpack(ARGV[1])
for index, row in ipairs(rows) do row.value = ARGV[index + 1] end

local function write(row)
    redis.call('HSET', row.name, 'v', row.value)
    if row.expires == '' then
        redis.call('HDEL', row.name, 'expires')
        redis.call('PERSIST', row.name)
    else
        redis.call('HSET', row.name, 'expires', row.expires)
        redis.call('EXPIREAT', row.name, row.expires)
    end
end

local function count(row, command)
    for field, amount in pairs(row.counts) do redis.call(command, row.name, field, amount) end
    for _, field in ipairs(row.drop) do redis.call('HDEL', row.name, field) end
    write(row)
end

local function list(row)
    -- Drop the first entries once their rows have expired, faster than new ones come.
    for _, place in ipairs(redis.call('ZRANGE', row.index, 0, 2)) do
        if redis.call('EXISTS', row.prefix .. place) == 0 then
            redis.call('ZREM', row.index, place)
        end
    end
    local life = redis.call('PTTL', row.name)
    if life == -2 then return end
    local index_life = redis.call('PTTL', row.index)
    redis.call('ZADD', row.index, 0, row.place)
    if life == -1 then
        redis.call('PERSIST', row.index)
    elseif index_life ~= -1 and index_life < life then
        redis.call('EXPIREAT', row.index, row.expires)
    end
end
"""
_PUT = _WRITING + "for _, row in ipairs(rows) do write(row) end"
_CREATE = f"""{_WRITING}
local held = redis.call('HGET', rows[1].name, 'v')
if held then return held == rows[1].value end
write(rows[1])
list(rows[1])
return true
"""
_ADD = f"""{_WRITING}
if redis.call('EXISTS', rows[1].name) == 1 then return end
for _, row in ipairs(rows) do
    count(row, 'HINCRBY')
    list(row)
end
"""
_ASSIGN = f"""{_WRITING}
count(rows[1], 'HSET')
list(rows[1])
return redis.call('HGETALL', rows[1].name)
"""
_RENEW = """
for _, name in ipairs(KEYS) do
    local expires = redis.call('HGET', name, 'expires')
    if expires and tonumber(expires) < tonumber(ARGV[1]) then
        redis.call('HSET', name, 'expires', ARGV[1])
        redis.call('EXPIREAT', name, ARGV[1])
    end
end
"""


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            pool: Any = BlockingConnectionPool.from_url(
                url,
                max_connections=32,
                socket_connect_timeout=2,
                socket_timeout=5,
                retry=Retry(ExponentialBackoff(cap=0.2, base=0.02), 2),
            )
            pool.make_connection()  # Checks the URL's options; it does not connect.
        except (ValueError, TypeError, exceptions.RedisError):
            raise misconfigured(
                "RESPGATE_STORE is not a valid Redis URL. The form is "
                "redis://USER:PASSWORD@HOST:PORT/DB, with the password percent-encoded."
            ) from None
        self._redis = Redis.from_pool(pool)
        self._put, self._create, self._add, self._assign, self._renew = map(
            self._redis.register_script, (_PUT, _CREATE, _ADD, _ASSIGN, _RENEW)
        )

    async def get(self, keys: Sequence[Key]) -> dict[Key, Row]:
        if not keys:
            return {}
        async with _guarded(), self._redis.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.hgetall(_name(key))
            found = await pipeline.execute()
        return {key: _row(key, fields) for key, fields in zip(keys, found, strict=True) if fields}

    async def put(self, rows: Sequence[Row], group: Group | None = None) -> None:
        await _write(self._put, rows)

    async def create(self, key: Key, value: bytes, expires: int | None = None) -> bool:
        return bool(await _write(self._create, [Row(key, value, expires)]))

    async def add(self, records: Sequence[Row], counters: Sequence[Row]) -> None:
        await _write(self._add, [*records, *counters])

    async def assign(self, counter: Row) -> Row:
        fields = await _write(self._assign, [counter])
        return _row(counter.key, dict(zip(fields[::2], fields[1::2], strict=True)))

    async def query(
        self, partition: str, first: str = "", last: str = "~", *, limit: int | None = None
    ) -> list[Row]:
        async with _guarded():
            places: Any = await self._redis.zrevrangebylex(
                _index(partition), f"[{last}", f"[{first}", 0, limit or -1
            )
        return list((await self.get([(partition, place.decode()) for place in places])).values())

    async def renew(self, keys: Sequence[Key], expires: int) -> None:
        if keys:
            async with _guarded():
                await self._renew([_name(key) for key in keys], [expires])

    async def touch(self, group: str) -> None:
        """The store has no size limit of its own, so nothing is evicted."""

    async def has_room(self, owner: str) -> bool:
        return True

    async def delete(self, keys: Sequence[Key]) -> None:
        async with _guarded(), self._redis.pipeline() as pipeline:
            for key in keys:
                pipeline.delete(_name(key))
                pipeline.zrem(_index(key[0]), key[1])
            await pipeline.execute()

    async def close(self) -> None:
        await self._redis.aclose()


@asynccontextmanager
async def _guarded() -> AsyncIterator[None]:
    # The library's messages are left out: they can hold the address, or a command's arguments.
    try:
        async with asyncio.timeout(DEADLINE):
            yield
    except exceptions.AuthenticationError:
        raise unavailable("Redis", "it refused the user name or password") from None
    except (exceptions.TimeoutError, TimeoutError):
        raise unavailable("Redis", "it did not answer in time") from None
    except (exceptions.ConnectionError, OSError):
        raise unavailable("Redis", "it cannot be reached") from None
    except exceptions.RedisError as error:
        raise unavailable("Redis", f"it refused a command ({type(error).__name__})") from None


async def _write(script: Any, rows: Sequence[Row]) -> Any:
    packed = [
        {
            "name": _name(row.key),
            "prefix": _name((row.key[0], "")),
            "index": _index(row.key[0]),
            "place": row.key[1],
            "expires": "" if row.expires is None else str(row.expires),
            "counts": {_COUNT + name: str(amount) for name, amount in row.counts.items()},
            "drop": [_COUNT + name for name in row.drop],
        }
        for row in rows
    ]
    # Values go as arguments of their own, since Redis's MessagePack has no binary type.
    async with _guarded():
        return await script(
            [row["name"] for row in packed], [to_msgpack(packed), *(row.value for row in rows)]
        )


def _name(key: Key) -> str:
    return f"respgate:1:row:{key[0]}|{key[1]}"


def _index(partition: str) -> str:
    return f"respgate:1:index:{partition}"


def _row(key: Key, fields: dict[bytes, bytes]) -> Row:
    value, expires = fields.pop(b"v", b""), fields.pop(b"expires", None)
    counts = {name.decode().removeprefix(_COUNT): int(count) for name, count in fields.items()}
    return Row(key, value, int(expires) if expires else None, counts)
