"""The real Codex binary, set up to reach nothing but a gateway.

RESPGATE_TEST_CODEX names another binary than the pinned one.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import codex_cli_bin

from tests.fakes import Call, Reply
from tests.harness import machine

BINARY = os.environ.get("RESPGATE_TEST_CODEX") or str(
    Path(codex_cli_bin.__file__).with_name("bin") / "codex"
)
OFFLINE = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
allow_login_shell = false
"""


class Codex:
    """`config` is more top-level TOML; `provider` is more for the gateway's own table."""

    def __init__(self, base_url, token, model, folder, *, config="", provider="", catalog=True):
        self.workspace = Path(folder, "workspace")
        self.workspace.mkdir(exist_ok=True)
        self._scratch = machine.scratch_folder()
        self.home = Path(self._scratch.name)
        self.env = machine.clean_environment(CODEX_HOME=str(self.home), GATEWAY_TOKEN=token)
        catalog_url = f"{base_url.rstrip('/')}/models?model={model}"
        (self.home / "config.toml").write_text(
            f'model = "{model}"\nmodel_provider = "respgate"\n{OFFLINE}{config}\n'
            f'[model_providers.respgate]\nname = "respgate"\nbase_url = "{base_url}"\n'
            f'env_key = "GATEWAY_TOKEN"\n{provider}\n'
            + (f'model_catalog_url = "{catalog_url}"\n' if catalog else "")
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._scratch.cleanup()

    def run(self, *arguments, timeout=120):
        return subprocess.run(
            [BINARY, *arguments],
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def exec(self, *arguments, check=True, timeout=120):
        """`codex exec`. The result also has `events`, `answer` and `errors`."""
        flags = ("--strict-config", "--skip-git-repo-check", "--json", "-s", "workspace-write")
        done = self.run("exec", *flags, *arguments, timeout=timeout)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        done.events = [json.loads(line) for line in done.stdout.splitlines()]
        items = [event["item"] for event in done.events if event["type"] == "item.completed"]
        answers = [item["text"] for item in items if item["type"] == "agent_message"]
        done.answer = answers[-1] if answers else None
        done.errors = [e["message"] for e in (*done.events, *items) if e["type"] == "error"]
        return done


def shell(command):
    return Call("exec_command", {"cmd": command})


def apply_patch(patch):
    return Call("apply_patch", {"input": patch})


class CodingTask:
    """A failing test, the replies of a model that fixes it, and the proof that it was fixed."""

    prompt = "Fix the failing test."
    answer = "Fixed: add now returns the sum."
    patch = (
        "*** Begin Patch\n*** Update File: calc.py\n@@ def add(a, b):\n"
        "-    return a - b\n+    return a + b  # naïve → right\n*** End Patch\n"
    )

    def __init__(self, workspace, fake):
        self.workspace, self.fake = workspace, fake
        subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
        (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
        test = "from calc import add\n\nassert add(2, 3) == 5\nprint('1 test passed')\n"
        (workspace / "test_calc.py").write_text(test)
        fake.script(
            Reply("I will read it.", "Look before editing.", [shell("cat calc.py")]),
            Reply("", "The sign is wrong.", [apply_patch(self.patch)]),
            Reply("", "Now check.", [shell(f"{sys.executable} -B test_calc.py")]),
            Reply(self.answer),
        )

    def check(self, result):
        assert not self.fake.refusals
        assert result.answer == self.answer
        assert not result.errors
        fixed = "def add(a, b):\n    return a + b  # naïve → right\n"
        assert (self.workspace / "calc.py").read_text() == fixed
        last = self.fake.requests[-1]
        assert len(self.fake.requests) == 4
        assert [call.name for call in last.calls] == ["exec_command", "apply_patch", "exec_command"]
        read, patched, tested = last.results
        assert "return a - b" in read
        assert "Success" in patched
        assert "1 test passed" in tested
        assert "You are a software engineer" in last.system
        assert len(last.states) >= 3
