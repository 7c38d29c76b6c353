"""A private gateway on this machine, for the length of one command."""

import contextlib
import functools
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO
from urllib.parse import urlsplit

from respgate.catalog.shipped import presets
from respgate.cli.client import Client
from respgate.cli.tables import tell
from respgate.core.conversation import Json
from respgate.core.usage import TurnRecord
from respgate.gc_tuning import starting_up
from respgate.settings import Settings, disk, files

if TYPE_CHECKING:  # It imports asyncio, which a command for a remote gateway does not need.
    from respgate.settings.reloading import ReloadingSettings

NEXT_STEP = (
    "Save a provider's key with `respgate secrets set --local OPENROUTER_API_KEY` "
    "(or ANTHROPIC_API_KEY, GEMINI_API_KEY, OPENAI_API_KEY...)"
)
NO_PROVIDER = f"No provider is set up. Run `respgate setup`, or start Ollama. By hand: {NEXT_STEP}."
_LOG_BYTES = 5 * 2**20


def private_settings(
    wanted: Iterable[str] = (), *, use_untrusted: bool = True, writable: Sequence[Path] = ()
) -> "ReloadingSettings":
    """Settings with a one-off token. A running Ollama is added if wanted, or if nothing is set.

    A model's commands can write to the `writable` folders, and must not lift their own cap there.
    """
    from respgate.settings.reloading import ReloadingSettings

    environ, cwd = dict(os.environ), Path.cwd()

    def load() -> ReloadingSettings:
        return ReloadingSettings(
            environ, cwd, use_untrusted=use_untrusted, token=files.new_token(), unfollowed=writable
        )

    values = files.gather(environ, cwd, use_untrusted=use_untrusted).values
    names = (*wanted, values.get("INFERENCE_MODEL", ""))
    latest = None if any(name.startswith("ollama/") for name in names) else load()
    if latest and latest.current.providers:
        return latest
    if "OLLAMA_HOST" not in values and (address := running_ollama()):
        environ["OLLAMA_HOST"] = address
        return load()
    return latest or load()


def running_ollama() -> str | None:
    address = urlsplit(presets()["ollama"].base_url or "")
    try:
        with socket.create_connection((address.hostname, address.port or 80), timeout=0.5):
            return address.geturl()
    except OSError:
        return None


def key_fix(name: str, *, use_untrusted: bool = True) -> str:
    """How to correct a key, which depends on where it is set."""
    found = files.gather(os.environ, Path.cwd(), use_untrusted=use_untrusted)
    if found.origins.get(name) == files.config_folder(os.environ) / files.ENV_FILE:
        return f"Correct it with `respgate secrets set --local {name}`."
    return f"Correct {name} in {found.source(name)}."


def explain_if_empty(settings: Settings, catalog: Json, *, use_untrusted: bool = True) -> None:
    """Says what is wrong with each provider, if the catalog has nothing but `echo`."""
    if len(catalog["models"]) > 1:
        return
    from respgate.cli.doctor.provider_probes import try_providers

    fix = functools.partial(key_fix, use_untrusted=use_untrusted)
    for name, outcome in try_providers(settings, fix).items():
        tell(f"{name}: {outcome}")


@contextlib.contextmanager
def private_gateway(
    settings: Settings,
    on_turn: Callable[[TurnRecord], None] | None = None,
    latest: "ReloadingSettings | None" = None,
) -> Iterator[Client]:
    """Runs a gateway for the block. It logs to a file, since the terminal belongs to Codex."""
    with starting_up():
        from respgate.cli.log import log_to
        from respgate.cli.server import Server, in_background
        from respgate.gateway.service import Host

    with _open_log() as log:
        log_to(log)
        with (
            in_background(Server(settings, Host(on_turn=on_turn), latest=latest)) as url,
            contextlib.closing(Client(url, settings.token)) as client,
        ):
            yield client


def _open_log() -> TextIO:
    path = files.data_folder(os.environ) / "gateway.log"
    with contextlib.suppress(OSError):
        if path.stat().st_size > _LOG_BYTES:
            path.replace(path.with_suffix(".log.1"))
    if not path.exists():
        disk.write_private(path, "", replace=False)
    return path.open("a", encoding="utf-8")
