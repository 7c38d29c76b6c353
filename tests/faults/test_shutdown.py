"""Signals to a real `respgate serve`."""

import signal
import socket
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from tests.fakes import Reply, Stall
from tests.faults.parts import send_raw, wait_until
from tests.faults.process import Process
from tests.harness.gateway import TOKEN
from tests.harness.socket import Socket

UPGRADE = (
    b"GET /v1/responses HTTP/1.1\r\nhost: localhost\r\n"
    b"upgrade: websocket\r\nconnection: upgrade\r\n"
    b"sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\nsec-websocket-version: 13\r\n"
    b"authorization: Bearer %b\r\n\r\n" % TOKEN.encode()
)
CLOSE_FRAME = b"\x88\x80\0\0\0\0"


def is_closed(gateway):
    try:
        gateway.http.get("/health")
    except httpx2.TransportError:
        return True
    return False


def hold_replies(chat):
    """The provider answers once the returned event is set, and slowly enough to be cut short."""
    release = threading.Event()
    chat.fake.respond = lambda seen: release.wait(60) and Reply("One two three.", gap=0.02)
    return release


@pytest.mark.parametrize("numbers", [[signal.SIGTERM], [signal.SIGHUP, signal.SIGHUP]])
def test_a_signal_lets_running_turns_finish(upstream, numbers):
    chat = upstream()
    release = hold_replies(chat)
    with Process(chat) as gateway, ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.stream)
        wait_until(lambda: chat.fake.requests)
        for number in numbers:
            gateway.process.send_signal(number)
            wait_until(lambda: is_closed(gateway))
        release.set()
        assert (running.result().status, running.result().text) == ("completed", "One two three.")
        gateway.process.wait(20)
        assert [(r["message"], r["outcome"]) for r in gateway.records] == [("turn", "completed")]


def test_under_nohup_a_hangup_changes_nothing(upstream):
    chat = upstream()
    release = hold_replies(chat)
    with Process(chat, prefix=["nohup"]) as gateway, ThreadPoolExecutor() as pool:
        gateway.process.send_signal(signal.SIGHUP)
        running = pool.submit(gateway.stream)
        wait_until(lambda: chat.fake.requests)
        gateway.process.terminate()  # As a second signal, this would end the turn.
        release.set()
        assert running.result().status == "completed"


def test_a_signal_lets_a_websocket_s_turn_finish_and_starts_no_other(upstream):
    chat = upstream()
    release = hold_replies(chat)
    with Process(chat) as gateway:
        busy, idle = Socket(gateway), Socket(gateway)
        with busy.line, idle.line:
            busy.send()
            busy.send()
            wait_until(lambda: chat.fake.requests)
            gateway.process.terminate()
            with pytest.raises(ConnectionClosed, match="received 1012"):
                idle.next()
            release.set()
            assert busy.read().text == "One two three."
            with pytest.raises(ConnectionClosed, match="received 1012"):
                busy.next()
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


def test_turns_that_outlast_the_time_to_stop_are_ended_and_recorded(upstream):
    chat = upstream()
    chat.fake.script(Stall())
    with Process(chat, options=["--stop-seconds", "0.2"]) as gateway, send_raw(gateway):
        wait_until(lambda: chat.fake.requests)
        gateway.process.terminate()
        gateway.process.wait(20)
        assert [record["outcome"] for record in gateway.records] == ["abandoned"]


def test_a_stop_waits_for_a_websocket_s_closing_handshake(upstream):
    """A client that is behind would get a reset for its next pong, and lose the reply's end."""
    with Process(upstream()) as gateway, socket.socket() as client:
        client.settimeout(20)
        client.connect(("127.0.0.1", urlsplit(gateway.url).port))
        client.sendall(UPGRADE)
        assert client.recv(4096).startswith(b"HTTP/1.1 101")
        gateway.process.terminate()
        assert client.recv(4096).startswith(CLOSE_FRAME[:1])
        with pytest.raises(subprocess.TimeoutExpired):
            gateway.process.wait(0.5)
        client.sendall(CLOSE_FRAME)
        gateway.process.wait(20)
