"""`respgate serve`"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from respgate.cli.tables import tell
from respgate.core.collector import starting_up

if TYPE_CHECKING:
    from respgate.settings import Settings

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8080,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The port to listen on; 0 takes a free one.",
)
def command(host: str, port: int) -> None:
    """Run the gateway on this machine.

    Settings come from the environment, then .env and respgate.toml in this folder, then those in
    your config folder. Each turn is logged to standard error. Ctrl-C lets running turns finish.
    """
    with starting_up():
        from respgate.cli.server import Server, listen, log_to
        from respgate.settings import files

        settings = files.load(os.environ, Path.cwd())
        server = Server(settings)
        server.check_store()
    listener = listen(host, port)
    for line in _welcome(settings, host, listener.getsockname()[1]):
        tell(line)
    log_to(sys.stderr)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def _welcome(settings: "Settings", host: str, port: int) -> Iterator[str]:
    from respgate.catalog.providers import is_loopback
    from respgate.cli.local import NEXT_STEP
    from respgate.settings import TOKEN, files

    name = _REACHED_AT.get(host, host)
    url = f"http://[{name}]:{port}/v1" if ":" in name else f"http://{name}:{port}/v1"
    yield f"respgate is serving {url}"
    found = files.gather(os.environ, Path.cwd())
    if found.origins:
        yield f"Settings: {', '.join(map(str, dict.fromkeys(found.origins.values())))}"
    if TOKEN in found.values:
        yield f"Token: {TOKEN} in {found.origins.get(TOKEN, 'the environment')}"
    else:
        yield f"Token: in {files.token_file(os.environ)}"
    if host in _REACHED_AT or not is_loopback(url):
        yield "Warning: other machines can reach it, without TLS. Put an HTTPS proxy in front."
    if settings.providers:
        hosts = (
            f"{n} ({urlsplit(p.base_url).netloc})" for n, p in settings.routes.providers.items()
        )
        yield f"Providers: {', '.join(hosts)}"
        yield f"For Codex: `respgate connect --url {url}`, then `codex -p respgate`."
    else:
        yield "No provider is set up, so only the diagnostic model `echo` is served."
        yield f"Next: {NEXT_STEP}, or put it in .env, and start again."
        yield "For Ollama, set OLLAMA_HOST=127.0.0.1 instead."
