"""Signals to a real `respgate serve`."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.fakes import Reply, Stall
from tests.faults.parts import send_raw, wait_until
from tests.faults.process import Process


def is_closed(gateway):
    try:
        gateway.http.get("/health")
    except httpx2.TransportError:
        return True
    return False


def test_a_signal_lets_running_turns_finish(upstream):
    chat = upstream()
    chat.fake.script(Reply("One two three.", fault=Stall(2, seconds=1)))
    with Process(chat) as gateway, ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.stream)
        wait_until(lambda: chat.fake.requests)
        gateway.process.terminate()
        wait_until(lambda: is_closed(gateway))
        assert (running.result().status, running.result().text) == ("completed", "One two three.")
        gateway.process.wait(20)
        assert [(r["message"], r["outcome"]) for r in gateway.records] == [("turn", "completed")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_ends_them_and_keeps_their_records(upstream, tmp_path, number):
    chat = upstream()
    chat.fake.script(Stall())
    env = {"RESPGATE_STORE": f"sqlite:{tmp_path / 'store'}"}
    with Process(chat, env=env) as gateway, send_raw(gateway):
        wait_until(lambda: chat.fake.requests)
        gateway.process.send_signal(number)
        wait_until(lambda: is_closed(gateway))
        gateway.process.send_signal(number)
        gateway.process.wait(20)
        (record,) = gateway.records
        assert record["outcome"] == "abandoned"
        assert "Traceback" not in gateway.log
    assert record["response_id"] in "".join(sqlite3.connect(tmp_path / "store").iterdump())
