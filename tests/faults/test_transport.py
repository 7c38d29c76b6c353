"""The HTTP client, on both event loops, with and without TLS."""

import asyncio
import gc
import gzip
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress

import pytest
import uvloop

from respgate.core import limits
from respgate.net.http import Client, NetworkError
from tests.faults.parts import refusing_port, wait_until
from tests.faults.servers import Listener, http, private_ca, read_request

pytestmark = pytest.mark.timeout(30)
CHUNKED = b"HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n"
LARGE = bytes(range(256)) * 2**16  # More than the sockets' buffers hold.


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return private_ca(tmp_path_factory.mktemp("ca"))


class Line:
    """A client and its server. The loop runs only inside `run`, as on Lambda."""

    def __init__(self, stack, runner, certificates, scheme):
        _, self._server_tls = certificates
        self.connections = 0
        self.over = threading.Event()
        self.client = Client()
        self.scheme, self._stack, self._runner = scheme, stack, runner
        stack.callback(self.over.set)

    def serve(self, talk):
        def handle(connection):
            self.connections += 1
            if self.scheme == "https":
                connection = self._server_tls.wrap_socket(connection, server_side=True)
            with connection:
                talk(connection)

        self.port = self._stack.enter_context(Listener(handle)).port

    def answer(self, reply):
        def talk(connection):
            while read_request(connection):
                connection.sendall(reply)

        self.serve(talk)

    def open(self, body=b"", path="/", **headers):
        return self.client.request(
            "POST", f"{self.scheme}://127.0.0.1:{self.port}{path}", headers, body
        )

    async def post(self, body=b"", **options):
        async with self.open(body, **options) as response:
            return response.status, await response.read(2**30)

    def run(self, work):
        return self._runner.run(asyncio.wait_for(work, 20))


@pytest.fixture(
    params=[(loop, scheme) for loop in ("asyncio", "uvloop") for scheme in ("http", "https")],
    ids="-".join,
)
def line(request, stack, certificates, caplog, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates[0]))
    loop, scheme = request.param
    factory = uvloop.new_event_loop if loop == "uvloop" else asyncio.new_event_loop
    with asyncio.Runner(loop_factory=factory) as runner:
        line = Line(stack, runner, certificates, scheme)
        yield line
        line.run(line.client.close())
    logged = (record.getMessage() for record in caplog.get_records("call"))
    # uvloop logs this if TLS bytes arrive just as a cancelled request closes its connection.
    assert not [text for text in logged if not re.search(r"(?s)SSL protocol.*closed=True", text)]


def pass_time(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 100 X\r\n\r\nHTTP/1.1 103 X\r\nlink: a\r\n\r\n" + http(200, b"ok"),
        CHUNKED + b"link: a\r\n\r\n",
    ],
    ids=["1xx", "trailers"],
)
def test_what_surrounds_a_reply_is_skipped(line, reply):
    line.answer(reply)
    assert line.run(line.post()) == line.run(line.post()) == (200, b"ok")
    assert line.connections == 1


def test_a_reply_with_no_body_is_read(line):
    line.answer(b"HTTP/1.1 204 X\r\n\r\n")
    assert line.run(line.post()) == (204, b"")


def test_more_small_chunks_than_are_buffered_arrive_in_order(line):
    chunks = [b"%06d" % number for number in range(100_000)]
    framed = b"".join(b"6\r\n%b\r\n" % chunk for chunk in chunks)
    line.answer(CHUNKED.partition(b"2\r\nok")[0] + framed + b"0\r\n\r\n")

    async def read_late():
        async with line.open() as response:
            await asyncio.sleep(0.05)
            return await response.read(2**30)

    assert line.run(read_late()) == line.run(read_late()) == b"".join(chunks)
    assert line.connections == 1


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 X\r\n", CHUNKED], ids=["header", "trailer"])
def test_an_endless_field_is_cut_off(line, start):
    line.answer(start + b"a: " + b"x" * 2**20)
    with pytest.raises(NetworkError):
        line.run(line.post())


def test_a_malformed_chunk_in_the_middle_of_a_reply_ends_it(line):
    began = threading.Event()

    def talk(connection):
        read_request(connection)
        connection.sendall(CHUNKED.removesuffix(b"0\r\n"))
        began.wait()
        connection.sendall(b"zz\r\n")
        connection.recv(1)

    async def read():
        async with line.open() as response:
            began.set()
            await response.read(9)

    line.serve(talk)
    with pytest.raises(NetworkError):
        line.run(read())


def test_a_second_reply_is_never_given_to_the_next_request(line):
    line.answer(http(200, b"ok") + http(200, b"another's"))
    assert line.run(line.post()) == line.run(line.post()) == (200, b"ok")


@pytest.mark.parametrize("farewell", [b"", http(408)], ids=["closed", "408"])
def test_a_connection_that_ended_during_a_freeze_is_not_used(line, farewell, monkeypatch):
    frozen, ended = threading.Event(), threading.Event()

    def talk(connection):
        read_request(connection)
        connection.sendall(http(200, b"ok"))
        frozen.wait()
        if not ended.is_set():
            connection.sendall(farewell)
            connection.close()
            ended.set()
        line.over.wait()

    line.serve(talk)
    assert line.run(line.post()) == (200, b"ok")
    frozen.set()
    ended.wait()
    pass_time(monkeypatch, 2)
    assert line.run(line.post()) == (200, b"ok")


def test_a_connection_expires_by_the_wall_clock(line, monkeypatch):
    line.answer(http(200, b"ok"))
    line.run(line.post())
    pass_time(monkeypatch, 51)
    line.run(line.post())
    assert line.connections == 2


def test_one_dead_connection_condemns_those_that_waited_longer(line):
    """Otherwise each retry would take another of them."""
    together = threading.Barrier(3)

    def talk(connection):
        read_request(connection)
        if line.connections <= 3:
            together.wait()
        connection.sendall(http(200, b"ok"))
        read_request(connection)

    async def fill():
        await asyncio.gather(*(line.post() for _ in range(3)))

    line.serve(talk)
    line.run(fill())
    with pytest.raises(NetworkError):
        line.run(line.post())
    assert line.run(line.post()) == (200, b"ok")


@pytest.mark.parametrize("then", ["half-closes", "stops reading"])
def test_a_refusal_during_a_large_upload_is_read(line, then):
    def talk(connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.recv(100)
        connection.sendall(http(413, b"No."))
        if then == "half-closes":
            connection.shutdown(socket.SHUT_WR)
        line.over.wait()

    line.serve(talk)
    assert line.run(line.post(LARGE)) == line.run(line.post(LARGE)) == (413, b"No.")


def test_a_slow_reader_holds_the_provider_back_and_loses_nothing(line):
    sent, body = threading.Event(), bytes(limits.UNREAD_BYTES) + LARGE

    def talk(connection):
        read_request(connection)
        connection.sendall(http(200, body))
        sent.set()
        read_request(connection)  # Past UNREAD_BYTES, a close could still drop unread TLS records.

    async def read_slowly():
        pieces = []
        async with line.open() as response:
            await asyncio.sleep(0.2)
            assert not sent.is_set()
            async for piece in response.body:
                pieces.append(piece)
                await asyncio.sleep(0.001)
        return b"".join(pieces)

    line.serve(talk)
    assert line.run(read_slowly()) == body


def framed(framing, body):
    if framing == "length":
        return http(200, body, connection="close")
    if framing == "close":
        return b"HTTP/1.1 200 X\r\n\r\n" + body
    head = b"HTTP/1.1 200 X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    pieces = (body[at : at + 256] for at in range(0, len(body), 256))
    return head + b"".join(b"%x\r\n%b\r\n" % (len(one), one) for one in (*pieces, b""))


@pytest.mark.parametrize("framing", ["length", "chunks", "close"])
def test_a_reader_that_is_behind_when_the_provider_closes_loses_nothing(line, framing):
    bodies = [LARGE[: kib * 1024] for kib in (*range(448, 1100, 64), 15_000)]
    unsent = iter(bodies)

    def talk(connection):
        read_request(connection)
        connection.sendall(framed(framing, next(unsent)))

    async def read_late():
        async with line.open() as response:
            await asyncio.sleep(0.03)
            return await response.read(2**30)

    line.serve(talk)
    for body in bodies:
        assert line.run(read_late()) == body


@pytest.mark.parametrize("value", ["a\r\nb: c", "a\nb", "a\rb"])
def test_a_line_break_in_a_header_is_never_sent(line, value):
    heads = []
    line.serve(lambda connection: heads.append(read_request(connection)))
    with pytest.raises(NetworkError, match="UNSENDABLE"):
        line.run(line.post(note=value))
    assert not any(heads)


def test_a_path_keeps_its_escapes_and_gains_those_that_it_lacks(line):
    heads = []
    line.serve(lambda c: heads.append(read_request(c)) or c.sendall(http(200)))
    line.run(line.post(path="/v1%3A0%2Fa:b/é \x7f?alt=sse&page=a%3D"))
    assert heads[0].startswith(b"POST /v1%3A0%2Fa:b/%C3%A9%20%7F?alt=sse&page=a%3D HTTP/1.1")


def test_a_busy_local_engine_may_leave_a_large_request_unread(line, monkeypatch):
    def talk(connection):
        time.sleep(3)
        read_request(connection)
        connection.sendall(http(200, b"ok"))

    monkeypatch.setattr("respgate.net.http.DEAD_SECONDS", 1)
    line.serve(talk)
    assert line.run(line.post(LARGE)) == (200, b"ok")


def test_a_gzip_reply_is_passed_on_a_little_at_a_time(line):
    async def sizes():
        async with line.open() as response:
            return [len(piece) async for piece in response.body]

    line.answer(http(200, gzip.compress(bytes(2**25), 1), content_encoding="gzip"))
    found = line.run(sizes())
    assert sum(found) == 2**25
    assert max(found) <= 2**20


def test_a_request_in_progress_outlives_the_failure_of_another(line):
    failed = threading.Event()

    def talk(connection):
        if b"/slow" in read_request(connection):
            connection.sendall(http(200, b"o", content_length=2))
            failed.wait()
            connection.sendall(b"k")

    async def overlap():
        async with line.open(path="/slow") as response:
            for _ in range(2):
                with pytest.raises(NetworkError):
                    await line.post()
            failed.set()
            return await response.read(9)

    line.serve(talk)
    assert line.run(overlap()) == b"ok"


@pytest.mark.parametrize(
    "reply", [None, b"", b"SSH-2.0\r\n\r\n", http(200, b"o", content_length=2)]
)
def test_a_failed_request_frees_its_body_without_the_garbage_collector(line, reply):
    async def fail(body):
        with suppress(NetworkError):
            return await line.post(body)

    line.serve(lambda connection: read_request(connection) and connection.sendall(reply))
    body = bytes(1000)
    unused = sys.getrefcount(body)
    gc.disable()
    try:
        with refusing_port() as port:
            line.port = port if reply is None else line.port
            assert line.run(fail(body)) is None
        line.run(asyncio.sleep(0))
        assert sys.getrefcount(body) == unused
    finally:
        gc.enable()


def test_no_socket_outlives_a_cancelled_or_failed_request(line):
    async def cancel_after(steps):
        task = asyncio.create_task(line.post())
        for _ in range(steps):
            await asyncio.sleep(0)
            time.sleep(0.001)  # noqa: ASYNC251 - the server's thread gets its turn.
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    def sockets():
        line.run(asyncio.sleep(0))
        return len(os.listdir("/dev/fd"))  # noqa: PTH208

    line.serve(lambda connection: read_request(connection) and connection.recv(1))
    line.run(cancel_after(20))
    gc.collect()
    gc.disable()  # It would close what was leaked.
    try:
        before = sockets()
        for steps in range(20):
            line.run(cancel_after(steps))
        line.port = line._stack.enter_context(Listener(lambda c: c.recv(1))).port
        line.scheme = "https"
        with pytest.raises(NetworkError):
            line.run(line.post())
        wait_until(lambda: sockets() <= before + 1)  # The second listener.
    finally:
        gc.enable()
