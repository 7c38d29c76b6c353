"""The service managers: each one's file, and the commands that start and stop it."""

import os
import plistlib
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from respgate.core.errors import invalid, misconfigured
from respgate.settings import files

STOP_SECONDS = 20  # Running turns get this long to finish.
_KILL_SECONDS = STOP_SECONDS + 10  # The rest is for recording those that did not.
_COMMAND_SECONDS = 60


class Systemd:
    unit = "respgate.service"
    log_advice = "See `journalctl --user -u respgate`."

    def __init__(self) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = config / "systemd" / "user" / self.unit

    def definition(self, command: Sequence[str], folder: Path, environ: Mapping[str, str]) -> str:
        program, *arguments = command
        # After a colon, systemd expands no $VARIABLE in the command.
        words = " ".join(map(_quoted, (f":{program}", *arguments)))
        lines = (
            "[Unit]",
            "Description=respgate, a model gateway for Codex",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={words}",
            # The slash keeps a space or a backslash at the end of the name.
            f"WorkingDirectory={_literal(str(folder))}/",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environ.items()),
            "Restart=always",
            "RestartSec=3",
            f"TimeoutStopSec={_KILL_SECONDS}",
            "SyslogIdentifier=respgate",
            "",
            "[Install]",
            "WantedBy=default.target",
        )
        return "".join(f"{line}\n" for line in lines)

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self.unit)
        _run("systemctl", "--user", "restart", self.unit)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self.unit)


class Launchd:
    label = "respgate"

    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self.label}.plist"
        self._log = files.data_folder(os.environ).absolute() / "service.log"
        self._domain = f"gui/{os.getuid()}"
        self.log_advice = f"See {self._log}."

    def definition(self, command: Sequence[str], folder: Path, environ: Mapping[str, str]) -> str:
        job = {
            "Label": self.label,
            "ProgramArguments": list(command),
            "WorkingDirectory": str(folder),
            "EnvironmentVariables": dict(environ),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ExitTimeOut": _KILL_SECONDS,
            "ProcessType": "Interactive",  # Otherwise macOS throttles it.
            "StandardErrorPath": str(self._log),
            "Umask": 0o077,
        }
        return plistlib.dumps(job).decode()

    def start(self) -> None:
        self._log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.stop()
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        target = f"{self._domain}/{self.label}"
        if _run("launchctl", "print", target, check=False):
            _run("launchctl", "bootout", target)
            # `bootout` returns before the job has ended, and `bootstrap` fails until it has.
            deadline = time.monotonic() + _COMMAND_SECONDS
            while _run("launchctl", "print", target, check=False) and time.monotonic() < deadline:
                time.sleep(0.2)


Manager = Systemd | Launchd


def for_this_system() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def installed_port() -> int | None:
    path = for_this_system().path
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    found = re.search(r"--port\D+(\d+)", text)
    return int(found[1]) if found else None


def _literal(text: str) -> str:
    if not text.isprintable():
        raise invalid("A path or a variable holds a character that a systemd unit cannot.")
    return text.replace("%", "%%")


def _quoted(text: str) -> str:
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _run(*command: str, check: bool = True) -> bool:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
        )
    except FileNotFoundError:
        raise misconfigured(f"This machine has no {command[0]}.") from None
    except subprocess.TimeoutExpired:
        raise misconfigured(f"`{' '.join(command)}` did not finish.") from None
    if check and done.returncode:
        reason = done.stderr.strip()[-300:].rstrip(".")
        raise misconfigured(f"`{' '.join(command)}` failed: {reason}.")
    return not done.returncode
