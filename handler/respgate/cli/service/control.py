"""Installs, checks and removes the service, whichever manager runs it."""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

import click

from respgate.catalog.routing import ECHO
from respgate.cli.client import Client
from respgate.cli.codex import default
from respgate.cli.service import managers
from respgate.cli.tables import plain, progress, tell
from respgate.core.errors import ErrorKind, GatewayError, misconfigured
from respgate.settings import Settings, disk, files

DEFAULT_PORT = 8080
START_SECONDS = 30
# A service inherits nothing from the shell. These say where its files are, and how to get out.
_PATHS = (
    *("RESPGATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "SSL_CERT_FILE"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"),
)
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_OTHERS = ("PATH", "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION")


def url_of(port: int | None) -> str:
    return f"http://127.0.0.1:{port or DEFAULT_PORT}/v1"


def open_client(port: int) -> Client:
    token = files.own_settings(_environment()).token()
    return Client(url_of(port), token, "the token in your config folder")


def install(port: int | None) -> int:
    """Gives the port, once the gateway answers on it."""
    manager, installed = managers.for_this_system(), managers.installed_port()
    port = port or installed or DEFAULT_PORT
    _warn_of_shell_settings()
    _settings()
    if port != installed:
        _require_free(port)
    # -P keeps the working folder off the import path.
    command = [sys.executable, "-P", "-m", "respgate.cli", "serve", "--port", str(port)]
    command += ["--stop-seconds", str(managers.STOP_SECONDS)]
    folder = files.config_folder(os.environ).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # It is private, since a proxy's address may hold a password.
    disk.write_private(manager.path, manager.definition(command, folder, _environment()))
    with progress("Starting the service"):
        try:
            manager.start()
        except GatewayError as error:
            if not installed:
                with contextlib.suppress(GatewayError):
                    manager.stop()
                manager.path.unlink()
            raise misconfigured(f"{error.message} Run `respgate serve` instead.") from None
        _wait_for_answer(port, manager, START_SECONDS)
    tell(f"Wrote {manager.path}. The gateway runs at {url_of(port)}, and starts when you log in.")
    if installed and port != installed and default.base_url() == url_of(installed):
        tell("Warning: Codex still has the old port. Run `respgate connect --default` again.")
    return port


def status() -> None:
    manager, port = managers.for_this_system(), managers.installed_port()
    if port is None:
        raise misconfigured("The service is not installed. Run `respgate service install`.")
    try:
        providers = ", ".join(_settings().providers) or "none"
    except GatewayError as error:
        advice = "Until that is corrected, a running service keeps its last good settings."
        raise misconfigured(f"{error.message} {advice}") from None
    _wait_for_answer(port, manager, 0)
    click.echo(plain(f"The service answers at {url_of(port)}. Providers: {providers}."))
    if default.base_url() == url_of(port):
        click.echo("It is Codex's default.")


def uninstall() -> None:
    manager, port = managers.for_this_system(), managers.installed_port()
    if not manager.path.exists():
        tell("The service is not installed.")
        return
    manager.stop()
    manager.path.unlink()
    tell(f"Stopped the service, and removed {manager.path}.")
    if default.base_url() == url_of(port):
        tell("Warning: it is still Codex's default. Run `respgate disconnect`.")


def _environment() -> dict[str, str]:
    given = {name: value for name, value in os.environ.items() if value.strip()}
    paths = {name: str(Path(given[name]).absolute()) for name in _PATHS if name in given}
    names = (*_PROXIES, *map(str.lower, _PROXIES), *_OTHERS)
    return paths | {name: given[name] for name in names if name in given}


def _settings() -> Settings:
    """The settings that the service would read now."""
    environ = _environment()
    return files.load(environ, files.config_folder(environ))


def _warn_of_shell_settings() -> None:
    saved, in_shell = files.own_settings(_environment()), files.own_settings(os.environ).values
    known = files.known_variables(saved.toml) & in_shell.keys()
    if names := sorted(n for n in known if in_shell[n].strip() != saved.values.get(n)):
        tell(
            "Warning: the service does not see your shell's variables. "
            f"To give it these, run `respgate secrets set --local {' '.join(names)}`."
        )


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise misconfigured(
            f"Port {port} is in use, or not yours to take. Choose another with --port."
        ) from None


def _wait_for_answer(port: int, manager: managers.Manager, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with contextlib.closing(open_client(port)) as client:
        while True:
            try:
                return client.require(ECHO)
            except GatewayError as error:
                is_down = error.kind is ErrorKind.UNAVAILABLE
                if not is_down or time.monotonic() >= deadline:
                    problem = f"Nothing answers at {client.url}." if is_down else error.message
                    advice = "`respgate service install` starts the service again."
                    raise misconfigured(f"{problem} {manager.log_advice} {advice}") from None
            time.sleep(0.1)
