"""One SQLite file: its schema, and running work on it without stalling the event loop."""

import asyncio
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from respgate.core.errors import misconfigured
from respgate.state.store import unavailable

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

LOCK_WAIT = 5.0  # Seconds to wait for another process.
_APPLICATION_ID = 0x52455350
_VERSION = 1
# Upkeep runs after this many small writes, fewer large ones, or this many seconds.
_UPKEEP_WRITES = 500
_UPKEEP_SECONDS = 600
_SWEEP_ROWS = 2_000

_SCHEMA = (
    """CREATE TABLE rows (
        pk TEXT NOT NULL, sk TEXT NOT NULL, expires INTEGER, grp TEXT, counts BLOB,
        value BLOB NOT NULL, PRIMARY KEY (pk, sk))""",
    "CREATE INDEX rows_by_expiry ON rows (expires) WHERE expires IS NOT NULL",
    "CREATE INDEX rows_by_group ON rows (grp) WHERE grp IS NOT NULL",
    """CREATE TABLE groups (
        name TEXT PRIMARY KEY, used REAL NOT NULL, bytes INTEGER NOT NULL) WITHOUT ROWID""",
    "CREATE INDEX groups_by_use ON groups (used)",
    "CREATE TABLE total (bytes INTEGER NOT NULL)",
    "INSERT INTO total VALUES (0)",
    # A row counts as its value, and 300 bytes for its keys and index entries.
    """CREATE TRIGGER added AFTER INSERT ON rows WHEN new.grp IS NOT NULL BEGIN
        UPDATE groups SET bytes = bytes + length(new.value) + 300 WHERE name = new.grp;
        UPDATE total SET bytes = bytes + length(new.value) + 300;
    END""",
    """CREATE TRIGGER changed AFTER UPDATE OF value ON rows WHEN new.grp IS NOT NULL BEGIN
        UPDATE groups SET bytes = bytes + length(new.value) - length(old.value)
            WHERE name = new.grp;
        UPDATE total SET bytes = bytes + length(new.value) - length(old.value);
    END""",
    """CREATE TRIGGER removed AFTER DELETE ON rows WHEN old.grp IS NOT NULL BEGIN
        UPDATE groups SET bytes = bytes - length(old.value) - 300 WHERE name = old.grp;
        UPDATE total SET bytes = bytes - length(old.value) - 300;
        DELETE FROM groups WHERE name = old.grp AND bytes = 0;
    END""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)


class SqliteFile:
    """Small work runs on the event loop, because a thread hop would cost more than the work.

    That is safe since the connection never waits for a lock, and leaves checkpoints, with their
    disk flushes, to the worker thread.
    """

    def __init__(self, path: str) -> None:
        try:
            self._db = _connect(path)
        except (OSError, RuntimeError, sqlite3.Error) as error:
            raise misconfigured(f"The SQLite store {path} cannot be opened: {error}.") from None
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "respgate-sqlite")
        self._writes = 0
        self._upkeep_due = 0.0
        self._closed = False

    async def run(self, work: Work[T], *, small: bool) -> T:
        """Runs `work` with no transaction, again if another process holds the lock."""
        deadline = time.monotonic() + LOCK_WAIT
        pause = 0.001
        while not self._closed:
            try:
                if small and self._lock.acquire(blocking=False):
                    try:
                        return work(self._db)
                    finally:
                        self._lock.release()
                return await asyncio.wrap_future(self._worker.submit(self._locked, work))
            except sqlite3.Error as error:
                if not _busy(error) or time.monotonic() > deadline:
                    raise unavailable("SQLite", str(error)) from None
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 2, 0.025)
        raise unavailable("SQLite", "it is closed")

    async def write(self, work: Work[T], *, small: bool) -> T:
        """Runs `work` in one transaction."""
        result = await self.run(lambda db: _transaction(db, work), small=small)
        self._writes += 1 if small else _UPKEEP_WRITES // 20
        now = time.monotonic()
        if (self._writes >= _UPKEEP_WRITES or now > self._upkeep_due) and not self._closed:
            self._writes, self._upkeep_due = 0, now + _UPKEEP_SECONDS
            self._worker.submit(self._locked, _upkeep)
        return result

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.wrap_future(self._worker.submit(self._locked, sqlite3.Connection.close))
            self._worker.shutdown(wait=False)

    def _locked(self, work: Work[T]) -> T:
        with self._lock:
            return work(self._db)


def _transaction(db: sqlite3.Connection, work: Work[T]) -> T:
    db.execute("BEGIN IMMEDIATE")
    with db:
        return work(db)


def _upkeep(db: sqlite3.Connection) -> None:
    sweep = "DELETE FROM rows WHERE rowid IN (SELECT rowid FROM rows WHERE expires <= ? LIMIT ?)"
    with suppress(sqlite3.Error):  # Another process is writing; the next round catches up.
        db.execute(sweep, (time.time(), _SWEEP_ROWS))
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    # The first write after a checkpoint flushes the log's header, so make that write here.
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _connect(path: str) -> sqlite3.Connection:
    file = None if path == ":memory:" else Path(path).expanduser().absolute()
    if file:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(file or path, timeout=0, isolation_level=None, check_same_thread=False)
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            _prepare(db, file)
            return db
        except BaseException as error:
            # SQLite's own busy time-out does not cover the change to WAL.
            if not (isinstance(error, sqlite3.Error) and _busy(error)) or (
                time.monotonic() > deadline
            ):
                db.close()
                raise
        time.sleep(random.uniform(0.002, 0.02))


def _prepare(db: sqlite3.Connection, file: Path | None) -> None:
    empty = _is_empty(db)  # First, so that someone else's database is left as it is.
    if file and file.stat().st_mode & 0o077:
        file.chmod(0o600)
    for pragma in (
        "journal_mode = WAL",
        "synchronous = NORMAL",
        "wal_autocheckpoint = 0",
        "journal_size_limit = 33554432",
        "secure_delete = ON",
    ):
        db.execute(f"PRAGMA {pragma}").fetchall()
    if empty:
        _transaction(db, _create)


def _create(db: sqlite3.Connection) -> None:
    if _is_empty(db):  # Another process may have got here first.
        for statement in _SCHEMA:
            db.execute(statement)


def _is_empty(db: sqlite3.Connection) -> bool:
    """Raises unless the database is empty, or is a store that this release can read."""
    [(application, version, tables)] = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    )
    if tables and application != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    if version > _VERSION:
        raise sqlite3.DatabaseError("it was written by a newer respgate")
    return not tables
