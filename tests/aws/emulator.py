"""Runs a package under AWS's Runtime Interface Emulator and runtime client, without Docker."""

import platform
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection

from tests.aws.places import PYTHON, RUNTIME_CLIENT, SAM
from tests.harness.ports import free_ports, wait_until_listening


@contextmanager
def emulate(package, handler, env):
    """Yields a function from an event to the raw result."""
    machine = "x86_64" if platform.machine() == "x86_64" else "arm64"
    pattern = f"lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-{machine}"
    (emulator,) = SAM.resolve().parents[1].glob(pattern)
    emulator.chmod(0o755)  # Wheels do not keep the bit.
    port, runtime_port = free_ports(2)
    command = [
        emulator,
        f"--runtime-interface-emulator-address=127.0.0.1:{port}",
        f"--runtime-api-address=127.0.0.1:{runtime_port}",
        *(package / "stream.sh", PYTHON, "-m", "awslambdaric", handler),
    ]
    own = {
        "PYTHONPATH": str(RUNTIME_CLIENT),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PATH": "/usr/bin:/bin",
    }

    def invoke(event):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("POST", "/2015-03-31/functions/function/invocations", event)
            return connection.getresponse().read()
        finally:
            connection.close()

    with subprocess.Popen(command, cwd=package, env=env | own, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until_listening(port, process)
            yield invoke
        finally:
            process.terminate()  # The emulator then ends the runtime that it started.
