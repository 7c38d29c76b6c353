import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from respgate.core.errors import ErrorKind, GatewayError
from respgate.state import sqlite_file
from respgate.state.backends import open_store
from respgate.state.chains import Chains, StoredTurn
from respgate.state.keys import Keys
from respgate.state.ledger import Ledger
from respgate.state.store import Row
from tests.state.samples import TTL, Clock, fails, new_id, noise, record, say
from tests.state.stores import only
from tests.state.test_formats import restore

pytestmark = [pytest.mark.anyio, only(["sqlite"])]


@pytest.fixture
def path(backend):
    return Path(backend.url.removeprefix("sqlite:"))


@pytest.fixture
async def store(backend):
    store = backend.open(max_bytes=1_000_000)
    yield store
    await store.close()


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


async def test_the_files_are_private(store, path):
    await Keys(store).add("ci")
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    assert path.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("suffix", ["", "-wal"])
@pytest.mark.parametrize("is_replaced", [False, True])
async def test_a_file_that_is_gone_is_not_used_in_silence(
    store, path, monkeypatch, suffix, is_replaced
):
    monkeypatch.setattr(sqlite_file, "_CHECK_SECONDS", -1)
    token = await Keys(store).add("ci")
    path.with_name(path.name + suffix).unlink()
    if is_replaced:
        path.with_name(path.name + suffix).touch()

    with pytest.raises(GatewayError, match="deleted or replaced"):
        await Keys(store).authenticate(token)


async def test_a_restored_copy_that_has_no_log_yet_opens(store, path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_CHECK_SECONDS", -1)
    await Keys(store).add("ci")
    sql(path, f"VACUUM INTO '{path}.copy'")
    copy = open_store(f"sqlite:{path}.copy", max_bytes=10**6, env={})
    await Keys(copy).add("more")
    assert len(await Keys(copy).list()) == 2
    await copy.close()


async def test_another_process_may_come_and_go(backend, store, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_CHECK_SECONDS", -1)
    for name in ("one", "two"):
        other = backend.open()
        await Keys(other).add(name)
        await other.close()
        assert (await Keys(store).list())[-1].name == name


async def test_eviction_takes_whole_chains_least_recently_used_first(store, path):
    chains, ledger = Chains(store, TTL), Ledger(store, TTL)
    token = await Keys(store).add("ci")
    await ledger.record(record(time.time()))
    roots = [await say(chains, None, noise(150_000)) for _ in range(3)]
    tips = [await say(chains, root, noise(150_000)) for root in roots]
    await chains.load(tips[0], "owner")

    newest = await say(chains, None, noise(200_000))

    kept = {pk for (pk,) in sql(path, "SELECT pk FROM rows WHERE pk LIKE 'resp%'")}
    assert kept == {roots[0], tips[0], roots[2], tips[2], newest}
    with fails(ErrorKind.CHAIN_NOT_FOUND):
        await chains.load(tips[1], "owner")
    assert await Keys(store).authenticate(token)
    assert len(await ledger.recent(5)) == 1


async def test_the_file_stays_near_its_limit(store, path):
    chains = Chains(store, TTL)
    for seed in range(300):
        id = await say(chains, await say(chains, None, noise(30_000, seed)))
        if seed % 50 == 0:
            await chains.delete(id, "owner")
    await store.close()
    assert path.stat().st_size < 1_300_000
    held = sql(path, "SELECT sum(length(value) + 300) FROM rows")
    assert (
        held == sql(path, "SELECT bytes FROM owners") == sql(path, "SELECT sum(bytes) FROM groups")
    )


async def test_a_turn_whose_chain_was_evicted_meanwhile_is_refused(store):
    chains = Chains(store, TTL)
    root = await say(chains, None, noise(600_000))
    chain = await chains.load(root, "owner")
    await say(chains, None, noise(600_000))
    with fails(ErrorKind.CHAIN_NOT_FOUND, "evicted"):
        await chains.save(StoredTurn(new_id(), root, "owner", b"[]", b"{}"), chain)


async def test_a_chain_over_the_limit_is_refused_and_evicts_nothing(store):
    chains = Chains(store, TTL)
    other, root = await say(chains, None), await say(chains, None, noise(600_000))
    with fails(ErrorKind.TOO_LARGE, "1,000,000 bytes"):
        await say(chains, root, noise(600_000))
    for id in (other, root):
        assert (await chains.load(id, "owner")).ids == [id]


@pytest.mark.parametrize("size", [2_000, 400_000])
async def test_deleted_content_leaves_the_disk(store, path, size):
    def on_disk():
        return noise(size)[900:932] in Path(f"{path}-wal").read_bytes() + main.read()

    chains = Chains(store, TTL)
    id = await say(chains, None, noise(size))
    with path.open("rb") as main:
        assert on_disk()
        await chains.delete(id, "owner")
        main.seek(0)
        assert not on_disk()


async def use_at(backend, monkeypatch, *moments):
    """Starts a process at each moment, which writes and does its upkeep."""
    for moment in moments:
        monkeypatch.setattr(sqlite_file, "time", Mock(wraps=time, time=lambda at=moment: at))
        store = backend.open()
        await store.create(("p", "s"), b"kept")
        await store.close()


async def test_expired_rows_are_swept_after_a_day_of_use(backend, store, path, monkeypatch):
    await say(Chains(store, TTL, clock=Clock(time.time() - 2 * TTL)), None)
    await store.close()
    await use_at(backend, monkeypatch, *(time.time() + hour * 3600 for hour in range(24)))
    assert sql(path, "SELECT value FROM rows") == [(b"kept",)]
    assert sql(path, "SELECT * FROM groups") == []


@pytest.mark.parametrize("hours_of_use", [0, 30])
async def test_a_clock_that_is_years_ahead_erases_nothing(backend, monkeypatch, hours_of_use):
    now = time.time()
    await use_at(backend, monkeypatch, *(now - hour * 3600 for hour in range(hours_of_use, 0, -1)))
    store = backend.open()
    id = await say(Chains(store, TTL), None)
    await Ledger(store, TTL).record(record(now))
    await store.close()
    wrong = now + 3650 * 86_400
    await use_at(backend, monkeypatch, wrong, wrong + 60, wrong + 3600, wrong + 7200, now)
    store = backend.open()
    await Ledger(store, TTL).record(record(wrong))
    assert (await Chains(store, TTL).load(id, "owner")).ids == [id]
    assert (await Ledger(store, TTL, clock=Clock(now)).spend()).today == 0.1
    assert [turn.time for turn in await Ledger(store, TTL).recent(1)] == [now]
    await store.close()


async def test_a_key_evicts_only_its_own_chains(store):
    chains = Chains(store, TTL)
    own = await say(chains, None, noise(900_000))
    others = [await say(chains, None, noise(400_000), owner="key_1") for _ in range(5)]
    assert (await chains.load(own, "owner")).items == [noise(900_000)]
    assert await chains.load(others[-2], "key_1")
    with fails(ErrorKind.CHAIN_NOT_FOUND):
        await chains.load(others[-3], "key_1")


async def test_version_1_chains_keep_their_owner(backend, path):
    restore(backend)
    [(size,)] = sql(path, "SELECT bytes FROM total")
    await backend.open().close()
    assert sql(path, "SELECT name, bytes FROM owners") == [("owner", size)]


async def test_the_log_does_not_grow_with_large_turns(backend, path):
    store = backend.open()
    for seed in range(8):
        await say(Chains(store, TTL), None, noise(2_000_000, seed))
    assert path.with_name("store.db-wal").stat().st_size < 7_000_000
    await store.close()


async def test_a_large_log_that_an_earlier_process_left_is_cut_back(backend, path):
    await backend.open().close()
    log = path.with_name("store.db-wal")
    # While this connection is open, SQLite does not remove the log at a close.
    with closing(sqlite3.connect(path, isolation_level=None)) as earlier:
        earlier.execute("CREATE TABLE filler AS SELECT randomblob(3000000)")
        assert log.stat().st_size > 3_000_000
        store = backend.open()
        await store.create(("p", "s"), b"v")
        await store.close()
        assert log.stat().st_size < 100_000


async def test_another_writer_is_awaited_without_stalling_the_loop(store, path, monkeypatch):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, fails(ErrorKind.UNAVAILABLE, "locked"):
            patch.setattr(sqlite_file, "LOCK_WAIT", 0.05)
            await store.put([Row(("p", "s"), b"v")])
        write = asyncio.create_task(store.put([Row(("p", "s"), b"v")]))
        await asyncio.sleep(0.05)
        assert await store.get([("p", "s")]) == {}
        assert not write.done()
        other.execute("COMMIT")
    await write
    assert await store.get([("p", "s")])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("CREATE TABLE notes (text)", "another program's"),
        ("PRAGMA user_version = 3", "newer respgate"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_ours_is_left_alone(backend, path, statement, cause):
    path.parent.mkdir()
    if statement:
        sql(path, statement)
    else:
        path.write_text("my notes\n" * 100)
    before = path.read_bytes(), path.stat().st_mode
    with fails(ErrorKind.MISCONFIGURED, cause):
        backend.open()
    assert (path.read_bytes(), path.stat().st_mode) == before


async def test_memory_stores_are_separate_and_write_no_file(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one, two = (open_store("sqlite::memory:", max_bytes=10**7, env={}) for _ in range(2))
    id = await say(Chains(one, TTL), None, noise(900_000))
    assert (await Chains(one, TTL).load(id, "owner")).items == [noise(900_000)]
    assert await two.get([(id, "head")]) == {}
    assert list(tmp_path.iterdir()) == []
    await asyncio.gather(one.close(), two.close())
