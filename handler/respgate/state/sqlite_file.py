"""One SQLite file: opening it, its upkeep, and running work without stalling the event loop."""

import asyncio
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from respgate.core.errors import Cause, GatewayError, misconfigured
from respgate.state import sqlite_schema
from respgate.state.store import unavailable

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

LOCK_WAIT = 5.0  # Seconds to wait for another process.
_CHECK_SECONDS = 1.0  # Between two looks at whether the files are still the ones that were opened.
# Upkeep runs after this many small writes, bytes of values, or seconds.
_UPKEEP_WRITES = 500
_UPKEEP_BYTES = 4_000_000
_UPKEEP_SECONDS = 600
_LARGE_WRITE_BYTES = 1_000_000
_SWEEP_ROWS = 2_000
# A row is removed once it has been expired in this many separate hours of use, so that a clock
# which is wrong for a while erases nothing.
_CONFIRMING_HOURS = 24
_DISK_FULL = "its disk is full. Free some space, and it works again without a restart"


class SqliteFile:
    """Small work runs on the event loop, because a thread hop would cost more than the work.

    That is safe since the connection never waits for a lock, and leaves checkpoints, with their
    disk flushes, to the worker thread.
    """

    def __init__(self, path: str) -> None:
        try:
            file = None if path == ":memory:" else Path(path).expanduser().absolute()
            self._db = _connect(file)
        except (OSError, RuntimeError, sqlite3.Error) as error:
            raise misconfigured(f"The SQLite store {path} cannot be opened: {error}.") from None
        # SQLite would go on with the files that it has open, while other processes see new ones.
        self._opened = _inodes([file, Path(f"{file.resolve()}-wal")] if file else [])
        self._check_due = 0.0
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "respgate-sqlite")
        self._writes = 0
        self._upkeep_due = 0.0
        self._closed = False

    async def run(self, work: Work[T], *, small: bool) -> T:
        """Runs `work` with no transaction, again if another process holds the lock."""
        if (now := time.monotonic()) > self._check_due:
            if _inodes(self._opened) != self._opened:
                raise unavailable("SQLite", "its file was deleted or replaced. Restart the gateway")
            self._check_due = now + _CHECK_SECONDS
        deadline, pause = now + LOCK_WAIT, 0.001
        while not self._closed:
            try:
                if small and self._lock.acquire(blocking=False):
                    try:
                        return work(self._db)
                    finally:
                        self._lock.release()
                return await asyncio.wrap_future(self._worker.submit(self._locked, work))
            except sqlite3.Error as error:
                if _code(error) == sqlite3.SQLITE_FULL:
                    raise unavailable("SQLite", _DISK_FULL, Cause.DISK_FULL) from None
                if not _busy(error) or time.monotonic() > deadline:
                    raise unavailable("SQLite", str(error)) from None
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 2, 0.025)
        raise unavailable("SQLite", "it is closed")

    async def write(self, work: Work[T], *, small: bool, size: int = 0) -> T:
        """Runs `work`, which writes about `size` bytes, in one transaction."""
        # A write that fails leaves the log holding all the free space. It can be cut back only if
        # it has no earlier pages, since the database would have to grow to take those.
        first = _after_emptying_log if size > _LARGE_WRITE_BYTES else _transaction
        try:
            result = await self.run(lambda db: first(db, work), small=small)
        except GatewayError as error:
            if error.cause is not Cause.DISK_FULL:
                raise
            # The log may be what fills the disk. A failed write leaves it at its largest.
            result = await self.run(lambda db: _after_emptying_log(db, work), small=False)
        self._writes += 1 if small else _UPKEEP_WRITES // 20
        self._writes += size * _UPKEEP_WRITES // _UPKEEP_BYTES
        now = time.monotonic()
        overdue = now > self._upkeep_due
        if (self._writes >= _UPKEEP_WRITES or overdue) and not self._closed:
            self._writes, self._upkeep_due = 0, now + _UPKEEP_SECONDS
            self._worker.submit(self._locked, lambda db: _upkeep(db, shrink=overdue))
        return result

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.wrap_future(self._worker.submit(self._locked, sqlite3.Connection.close))
            self._worker.shutdown(wait=False)

    def _locked(self, work: Work[T]) -> T:
        with self._lock:
            return work(self._db)


def _inodes(paths: Iterable[Path]) -> dict[Path, int]:
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = path.stat().st_ino
    return found


def _transaction(db: sqlite3.Connection, work: Work[T]) -> T:
    db.execute("BEGIN IMMEDIATE")
    with db:
        return work(db)


def _after_emptying_log(db: sqlite3.Connection, work: Work[T]) -> T:
    try:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return _transaction(db, work)
    except sqlite3.Error:
        with suppress(sqlite3.Error):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        raise


def _upkeep(db: sqlite3.Connection, *, shrink: bool) -> None:
    with suppress(sqlite3.Error):  # Another process is writing; the next round catches up.
        _transaction(db, _sweep)
    db.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if shrink else 'PASSIVE'})").fetchall()
    # The first write after a checkpoint flushes the log's header, so make that write here.
    db.execute(f"PRAGMA application_id = {sqlite_schema.APPLICATION_ID}")


def _sweep(db: sqlite3.Connection) -> None:
    db.execute("INSERT OR IGNORE INTO hours (start) VALUES (?)", (time.time() // 3600 * 3600,))
    db.execute(
        "DELETE FROM hours WHERE seen <= (SELECT max(seen) FROM hours) - ?", (_CONFIRMING_HOURS,)
    )
    [(hours, earliest)] = db.execute("SELECT count(*), min(start) FROM hours")
    if hours == _CONFIRMING_HOURS:
        db.execute(
            "DELETE FROM rows WHERE rowid IN (SELECT rowid FROM rows WHERE expires <= ? LIMIT ?)",
            (min(earliest, time.time()), _SWEEP_ROWS),
        )


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _busy(error: sqlite3.Error) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def _connect(file: Path | None) -> sqlite3.Connection:
    if file:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(
        file or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
    )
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
    # The version is read first, so that someone else's database is left as it is.
    version = sqlite_schema.version_of(db)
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
    if version < sqlite_schema.VERSION:
        _transaction(db, sqlite_schema.migrate)
