"""Loopback ports for programs that cannot pick their own."""

import secrets
import socket
import time
from contextlib import suppress

# Below the range from which systems hand out ports. One from that range could go to any other
# test's socket while the program is still starting.
_UNASSIGNED = range(10_000, 32_768)


def free_ports(count):
    ports = set()
    while len(ports) < count:
        port = secrets.choice(_UNASSIGNED)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


def wait_until_listening(port, process):
    deadline = time.monotonic() + 60
    while True:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return
        except ConnectionRefusedError:
            assert process.poll() is None, f"{process.args[0]} exited with {process.returncode}"
            assert time.monotonic() < deadline, f"{process.args[0]} did not start"
            time.sleep(0.02)
