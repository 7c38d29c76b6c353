"""A private gateway on this machine, for the length of one command."""

import contextlib
import os
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO
from urllib.parse import urlsplit

from respgate.catalog.providers import address_variables
from respgate.catalog.shipped import presets
from respgate.cli.client import Client
from respgate.core.collector import starting_up
from respgate.core.errors import GatewayError
from respgate.settings import CONFIG_KEY, TOKEN, Settings, files

NEXT_STEP = (
    "Save a provider's key with `respgate secrets set --local OPENROUTER_API_KEY` "
    "(or ANTHROPIC_API_KEY, GEMINI_API_KEY, OPENAI_API_KEY...)"
)
_LOG_BYTES = 5 * 2**20


def private_settings(wanted: Iterable[str] = (), *, use_untrusted: bool = True) -> Settings:
    """With a one-off token. A running Ollama is used if `wanted` names it, or nothing is set."""
    environ, cwd = {**os.environ, TOKEN: files.new_token()}, Path.cwd()

    def load() -> Settings:
        return files.load(environ, cwd, use_untrusted=use_untrusted)

    values = files.gather(environ, cwd, use_untrusted=use_untrusted).values
    names = (*wanted, values.get("INFERENCE_MODEL", ""))
    needed = any(name.startswith("ollama/") for name in names) or not load().providers
    if needed and "OLLAMA_HOST" not in values and (address := running_ollama()):
        environ["OLLAMA_HOST"] = address
    return load()


def running_ollama() -> str | None:
    address = urlsplit(presets()["ollama"].base_url or "")
    try:
        with socket.create_connection((address.hostname, address.port or 80), timeout=0.5):
            return address.geturl()
    except OSError:
        return None


def ignored_files() -> str | None:
    """A sentence, if `respgate codex` passes over settings here. Other programs' do not count."""
    cwd = Path.cwd()
    if files.is_trusted(os.environ, cwd):
        return None
    names = [CONFIG_KEY] if (cwd / CONFIG_KEY).is_file() else []
    ours = {*address_variables(), *address_variables().values(), "INFERENCE_MODEL"}
    with contextlib.suppress(GatewayError):
        written = files.read_env_file(cwd / files.ENV_FILE)
        if any(name in ours or name.startswith("RESPGATE_") for name in written):
            names.insert(0, files.ENV_FILE)
    if not names:
        return None
    return (
        f"`respgate codex` ignores {' and '.join(names)} in this folder. "
        "If the folder is yours, run `respgate trust`."
    )


def log_file() -> Path:
    return files.data_folder(os.environ) / "gateway.log"


@contextlib.contextmanager
def private_gateway(settings: Settings) -> Iterator[Client]:
    """It logs to a file, since the terminal belongs to Codex."""
    with starting_up():
        from respgate.cli.server import Server, in_background, log_to

    with _open_log() as log:
        log_to(log)
        with (
            in_background(Server(settings)) as url,
            contextlib.closing(Client(url, settings.token)) as client,
        ):
            yield client


def _open_log() -> TextIO:
    path = log_file()
    with contextlib.suppress(OSError):
        if path.stat().st_size > _LOG_BYTES:
            path.replace(path.with_suffix(".log.1"))
    if not path.exists():
        files.write_private(path, "", replace=False)
    return path.open("a", encoding="utf-8")
