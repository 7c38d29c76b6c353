"""The embedded store: one SQLite file, shared safely by several processes."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from msgspec import msgpack

from respgate.core.encoding import to_msgpack
from respgate.core.errors import ErrorKind, GatewayError
from respgate.state.sqlite_file import SqliteFile
from respgate.state.store import Group, Key, Row

# The most that is done on the event loop.
_SMALL_ROWS = 4
_SMALL_BYTES = 64_000

_SELECT = "SELECT pk, sk, value, expires, counts FROM rows"
_INSERT = "INSERT INTO rows (pk, sk, value, expires, grp, counts) VALUES (?, ?, ?, ?, ?, ?)"
_AT = "WHERE pk = ? AND sk = ?"


class SqliteStore:
    def __init__(self, path: str, max_bytes: int) -> None:
        self._file = SqliteFile(path)
        self._max_bytes = max_bytes

    async def get(self, keys: Sequence[Key]) -> dict[Key, Row]:
        def work(db: sqlite3.Connection) -> dict[Key, Row]:
            return {key: _row(*row) for key in keys for row in db.execute(f"{_SELECT} {_AT}", key)}

        return await self._file.run(work, small=len(keys) <= _SMALL_ROWS) if keys else {}

    async def put(self, rows: Sequence[Row], group: Group | None = None) -> None:
        name = group.name if group else None

        def work(db: sqlite3.Connection) -> bool:
            before = _join(db, group) if group else 0
            db.executemany(
                f"{_INSERT} ON CONFLICT (pk, sk) DO UPDATE "
                "SET value = excluded.value, expires = excluded.expires",
                [(*row.key, row.value, row.expires, name, None) for row in rows],
            )
            if group is None or not group.evicts or _total(db, group.owner) <= self._max_bytes:
                return False
            if _size(db, group.name) > max(self._max_bytes, before):
                raise GatewayError(
                    ErrorKind.TOO_LARGE,
                    f"This chain of responses is larger than the store's limit of "
                    f"{self._max_bytes:,} bytes. Raise the limit, or send store=false.",
                )
            return True

        size = sum(len(row.value) for row in rows)
        if await self._file.write(work, small=size <= _SMALL_BYTES, size=size) and group:
            await self._file.write(lambda db: self._evict(db, group), small=False)

    async def create(self, key: Key, value: bytes, expires: int | None = None) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            db.execute(f"{_INSERT} ON CONFLICT DO NOTHING", (*key, value, expires, None, None))
            return db.execute(f"SELECT value FROM rows {_AT}", key).fetchall() == [(value,)]

        return await self._file.write(work, small=True)

    async def add(self, records: Sequence[Row], counters: Sequence[Row]) -> None:
        def work(db: sqlite3.Connection) -> None:
            first, *others = [(*row.key, row.value, row.expires, None, None) for row in records]
            if db.execute(f"{_INSERT} ON CONFLICT DO NOTHING", first).rowcount:
                db.executemany(f"{_INSERT} ON CONFLICT DO NOTHING", others)
                for counter in counters:
                    _count(db, counter, adds=True)

        await self._file.write(work, small=True)

    async def assign(self, counter: Row) -> Row:
        counts = await self._file.write(lambda db: _count(db, counter, adds=False), small=True)
        return Row(counter.key, counter.value, counter.expires, counts)

    async def query(
        self, partition: str, first: str = "", last: str = "~", *, limit: int | None = None
    ) -> list[Row]:
        sql = f"{_SELECT} WHERE pk = ? AND sk BETWEEN ? AND ? ORDER BY sk DESC LIMIT ?"
        values = (partition, first, last, limit or -1)
        return await self._file.run(
            lambda db: [_row(*row) for row in db.execute(sql, values)], small=False
        )

    async def renew(self, keys: Sequence[Key], expires: int) -> None:
        if keys:
            sql = f"UPDATE rows SET expires = ? {_AT} AND expires < ?"
            values = [(expires, *key, expires) for key in keys]
            await self._file.write(lambda db: db.executemany(sql, values).rowcount, small=False)

    async def touch(self, group: str) -> None:
        await self._file.write(lambda db: _touch(db, group), small=True)

    async def has_room(self, owner: str) -> bool:
        return await self._file.run(lambda db: _total(db, owner), small=True) < self._max_bytes

    async def delete(self, keys: Sequence[Key]) -> None:
        sql = f"DELETE FROM rows {_AT}"
        await self._file.write(lambda db: db.executemany(sql, keys).rowcount, small=False)
        # The log still holds what was deleted or overwritten.
        await self._file.run(
            lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall(), small=False
        )

    async def close(self) -> None:
        await self._file.close()

    def _evict(self, db: sqlite3.Connection, written: Group) -> None:
        # Going a little under the limit keeps a full store from evicting on every save.
        while _total(db, written.owner) > self._max_bytes * 0.98:
            oldest = db.execute(
                "SELECT name FROM groups WHERE owner = ? AND name != ? ORDER BY used LIMIT 1",
                (written.owner, written.name),
            ).fetchone()
            if oldest is None:
                return
            db.execute("DELETE FROM rows WHERE grp = ?", oldest)
            db.execute("DELETE FROM groups WHERE name = ?", oldest)


def _row(pk: str, sk: str, value: bytes, expires: int | None, counts: bytes | None) -> Row:
    return Row((pk, sk), value, expires, msgpack.decode(counts) if counts else {})


def _count(db: sqlite3.Connection, counter: Row, *, adds: bool) -> dict[str, int]:
    found = db.execute(f"SELECT rowid, counts FROM rows {_AT}", counter.key).fetchone()
    if found is None:
        packed = to_msgpack(counter.counts)
        db.execute(_INSERT, (*counter.key, counter.value, counter.expires, None, packed))
        return counter.counts
    counts: dict[str, int] = msgpack.decode(found[1])
    for name, amount in counter.counts.items():
        counts[name] = counts.get(name, 0) + amount if adds else amount
    for name in counter.drop:
        counts.pop(name, None)
    db.execute("UPDATE rows SET counts = ? WHERE rowid = ?", (to_msgpack(counts), found[0]))
    return counts


def _join(db: sqlite3.Connection, group: Group) -> int:
    """Marks the group as used, and returns its size so far."""
    if _touch(db, group.name):
        return _size(db, group.name)
    if not group.new:
        raise GatewayError(
            ErrorKind.CHAIN_NOT_FOUND,
            "The earlier responses of this chain expired or were evicted during the request.",
        )
    db.execute("INSERT INTO groups VALUES (?, ?, 0, ?)", (group.name, time.time(), group.owner))
    return 0


def _touch(db: sqlite3.Connection, name: str) -> bool:
    sql = "UPDATE groups SET used = max(used, ?) WHERE name = ?"
    return db.execute(sql, (time.time(), name)).rowcount > 0


def _size(db: sqlite3.Connection, name: str) -> int:
    return _number(db, "SELECT bytes FROM groups WHERE name = ?", name)


def _total(db: sqlite3.Connection, owner: str) -> int:
    return _number(db, "SELECT total(bytes) FROM owners WHERE name = ?", owner)


def _number(db: sqlite3.Connection, sql: str, *values: Any) -> int:
    [(number,)] = db.execute(sql, values)
    return int(number)
