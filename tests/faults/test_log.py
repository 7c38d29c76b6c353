"""A log that takes no lines stops no turn."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.faults.parts import wait_until
from tests.harness import machine
from tests.harness.gateway import TOKEN
from tests.harness.ports import free_ports

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets a pipe's size; /dev/full")


@pytest.fixture
def serve_to(stack, tmp_path):
    """Starts `serve` with that standard error, and gives a function that takes one turn."""

    def start(log):
        (port,) = free_ports(1)
        env = machine.clean_environment(RESPGATE_HOME=str(tmp_path), GATEWAY_AUTH_TOKEN=TOKEN)
        command = [machine.BIN / "respgate", "serve", "--port", str(port)]
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env, stderr=log))
        stack.callback(process.kill)
        url, headers = f"http://127.0.0.1:{port}", {"authorization": f"Bearer {TOKEN}"}
        http = stack.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=20))

        def is_up():
            try:
                return http.get("/health").is_success
            except httpx2.ConnectError:
                return False

        wait_until(is_up, 60)
        return lambda: http.post("/responses", json={"model": "echo", "input": "x"}).json()["id"]

    return start


def test_lines_wait_while_a_pipe_is_full(serve_to, stack):
    reader, writer = os.pipe()
    for end in (reader, writer):
        stack.callback(os.close, end)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    take_turn = serve_to(writer)

    ids, written = [take_turn() for _ in range(20)], b""
    while ids[-1].encode() not in written:
        written += os.read(reader, 2**16)
        take_turn()

    lines = [json.loads(line) for line in written.splitlines() if line.startswith(b"{")]
    assert [line["response_id"] for line in lines][:20] == ids


def test_a_log_on_a_full_disk_does_not_keep_serve_from_starting(serve_to):
    with Path("/dev/full").open("w") as full:
        assert serve_to(full)().startswith("resp_")
