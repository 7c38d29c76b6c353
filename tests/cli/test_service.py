"""`respgate service`, under a stand-in for systemctl. No test installs a real service."""

import os
import plistlib
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from respgate.cli.service import managers
from tests.cli import systemctl
from tests.cli.user import EXEC
from tests.harness.ports import free_ports

ODD = "a b%h$HOME\"'é\\"


@pytest.fixture
def port():
    return str(*free_ports(1))


def unit(user):
    return user.home / systemctl.UNIT_FILE


def test_install_serves_codex_and_follows_keys_and_the_token(user, upstream, stack, port):
    systemctl.install(user, stack)
    provider = upstream("chat")
    user.env["XAI_API_KEY"] = "only-in-this-shell"
    assert "not installed" in user.fails("service", "status")

    said = user.run("service", "install", "--port", port).output

    assert "secrets set --local XAI_API_KEY" in said
    assert "only-in-this-shell" not in unit(user).read_text()
    stop, kill = re.findall(r'(?:--stop-seconds" "|TimeoutStopSec=)(\d+)', unit(user).read_text())
    assert int(stop) < int(kill)
    assert stat.S_IMODE(unit(user).stat().st_mode) == 0o600
    assert systemctl.is_enabled(user.home)
    pid = (user.home / "pid").read_text()
    user.run("secrets", "set", *provider.env, input="\n".join(provider.env.values()))
    user.run("connect", "--default", "-m", provider.model)
    user.run("secrets", "rotate", "--local")
    assert user.shell("codex", *EXEC, "Hello.").answer == "Hello from the fake."
    assert (user.home / "pid").read_text() == pid
    status = user.run("service", "status").stdout
    assert f"127.0.0.1:{port}/v1. Providers: openrouter.\nIt is Codex's default." in status

    (user.config / "respgate.toml").write_text("[limit]\n")
    assert "last good settings" in user.fails("service", "status")
    events = user.shell("codex", *EXEC, "--json", "Hello.").stdout
    assert "Hello from the fake." in events
    assert "Did you mean limits? The gateway keeps its last good settings" in events
    (user.config / "respgate.toml").unlink()
    systemctl.stop(user.home)
    assert "journalctl" in user.fails("service", "status")

    user.run("service", "install")  # As that message advises.
    assert "respgate disconnect" in user.run("service", "uninstall").output
    assert not (unit(user).exists() or systemctl.is_enabled(user.home))
    assert not (user.home / "pid").exists()


def test_what_would_keep_it_from_starting_installs_nothing(user, port):
    program = user.home / "bin" / "systemctl"
    program.write_text("#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1\n")
    program.chmod(0o755)
    said = user.fails("service", "install", "--port", port)
    assert "Failed to connect to bus. Run `respgate serve` instead" in said
    with socket.create_server(("127.0.0.1", int(port))):
        assert "is in use" in user.fails("service", "install", "--port", port)
    (user.config / "respgate.toml").write_text("[limit]\n")
    assert "no key limit" in user.fails("service", "install", "--port", port)
    assert not unit(user).exists()


@pytest.mark.slow
def test_systemd_accepts_the_unit(tmp_path):
    program, folder = tmp_path / "my %h $tools" / "python", tmp_path / ODD
    program.parent.mkdir()
    program.symlink_to(sys.executable)
    text = managers.Systemd().definition([str(program), ODD], folder, {"RESPGATE_HOME": ODD})

    def verify(text):
        (tmp_path / "respgate.service").write_text(text)
        done = subprocess.run(
            ["systemd-analyze", "--user", "verify", tmp_path / "respgate.service"],
            env={"XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path), "PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    assert verify(text) == (0, "")
    assert verify(text.replace("%%", "%"))[0] != 0


def test_launchd_gets_a_job_that_is_kept_alive(user, monkeypatch):
    calls = []
    monkeypatch.setattr(managers, "_run", lambda *words, check=True: calls.append(words))
    manager = managers.Launchd()
    monkeypatch.setattr(managers, "for_this_system", lambda: manager)
    manager.path = user.home / "respgate.plist"
    command = ["/python", "serve", "--port", "8123"]

    manager.path.write_text(manager.definition(command, Path(ODD), {"A": "<&>"}))
    manager.start()

    job = plistlib.loads(manager.path.read_bytes())
    assert (job["ProgramArguments"], job["WorkingDirectory"]) == (command, ODD)
    assert job["EnvironmentVariables"] == {"A": "<&>"}
    assert job["KeepAlive"]
    assert managers.installed_port() == 8123
    assert calls[-1] == ("launchctl", "bootstrap", f"gui/{os.getuid()}", str(manager.path))
