"""A real `respgate serve` process."""

import json
import re
import resource
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx2

from tests.faults.parts import wait_until
from tests.harness import machine
from tests.harness.gateway import TOKEN, Gateway


class Process(Gateway):
    """It is asked like a `Gateway`. `memory` caps its address space, and `files` its open files."""

    def __init__(
        self, *upstreams, env=None, toml="", memory=None, files=None, prefix=(), options=()
    ):
        self.token, self.model = TOKEN, upstreams[0].model if upstreams else "echo"
        self._folder = tempfile.TemporaryDirectory()
        folder = self.folder = Path(self._folder.name)
        (folder / "respgate.toml").write_text(toml)
        self._log = folder / "log"
        values = {"GATEWAY_AUTH_TOKEN": TOKEN, "RESPGATE_STORE": f"sqlite:{folder / 'store'}"}
        values["RESPGATE_HOME"] = str(folder)
        for upstream in upstreams:
            values |= upstream.env

        def prepare():
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
            for kind, most in ((resource.RLIMIT_AS, memory), (resource.RLIMIT_NOFILE, files)):
                if most:
                    resource.setrlimit(kind, (most, most))

        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, machine.BIN / "respgate", "serve", "--port", "0", *options],
                cwd=folder,
                env=machine.clean_environment(**values | (env or {})),
                stdout=log,
                stderr=log,
                preexec_fn=prepare,
            )

    def __enter__(self):
        try:
            self.url = wait_until(lambda: re.search(r"http://127\S+/v1", self.log), 60)[0]
        except AssertionError:
            self.process.kill()
            raise AssertionError(self.log) from None
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        self.http.get("/health")
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    def status_mib(self, field):
        """From /proc, such as VmHWM: the most memory that has been resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    @property
    def log(self):
        return self._log.read_text()

    @property
    def records(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]

    @property
    def turns(self):
        return [record for record in self.records if record["message"] == "turn"]
