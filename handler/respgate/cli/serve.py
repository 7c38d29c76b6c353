"""`respgate serve`"""

import contextlib
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from respgate.cli.tables import tell
from respgate.cli.trust import ask_or_isolate
from respgate.core.errors import GatewayError, misconfigured
from respgate.gc_tuning import starting_up

if TYPE_CHECKING:
    from respgate.settings import Settings
    from respgate.settings.files import Found

_REACHED_AT = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8080,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The port to listen on; 0 takes a free one.",
)
@click.option(
    "--stop-seconds",
    default=math.inf,
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="How long running turns may go on after a signal. Set it below the time after which your "
    "service manager kills the process, so that they are recorded.",
)
def command(host: str, port: int, stop_seconds: float) -> None:
    """Run the gateway on this machine.

    Settings come from the environment, then .env and respgate.toml in this folder if you trust it,
    then those in your config folder. With no terminal to ask at, an untrusted folder's files are
    used alone. A change to those files applies from the next request. Each turn is logged to
    standard error. Ctrl-C lets running turns finish.
    """
    with starting_up():
        from respgate.cli.log import log_to
        from respgate.cli.server import Server, listen
        from respgate.settings.reloading import ReloadingSettings

        ask_or_isolate()
        settings = ReloadingSettings(os.environ, Path.cwd())
        server = Server(settings.current, latest=settings, stop_seconds=stop_seconds)
        server.check_store()
    try:
        listener = listen(host, port)
    except GatewayError as error:
        advice = 'Choose another with --host and --port, or `make run ARGS="--port 8081"`.'
        raise misconfigured(f"{error.message} {advice}") from None
    with contextlib.suppress(OSError):  # The log may be on a full disk.
        for line in _welcome(settings.current, settings.found, host, listener.getsockname()[1]):
            tell(line)
    log_to(sys.stderr)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def _welcome(settings: "Settings", found: "Found", host: str, port: int) -> Iterator[str]:
    from respgate.net.addresses import is_loopback
    from respgate.settings import TOKEN

    url = f"http://{_bracketed(_REACHED_AT.get(host, host))}:{port}/v1"
    yield f"respgate is serving {url}"
    yield f"Usage page: {url.removesuffix('/v1')}/dashboard"
    if found.paths:
        yield f"Settings: {', '.join(found.paths)}"
    if TOKEN in found.values:
        yield f"Token: {TOKEN} in {found.source(TOKEN)}"
    else:
        yield f"Token: in {found.token_file}"
    # After `make run`, the command is in a virtual environment that is not active.
    program = "respgate" if shutil.which("respgate") else shlex.quote(sys.argv[0])
    yield (
        f'Try: curl {url}/responses -H "Authorization: Bearer $({program} secrets token --local)" '
        """-d '{"model": "echo", "input": "Hello"}'"""
    )
    if settings.providers:
        hosts = (
            f"{n} ({urlsplit(p.base_url).netloc})" for n, p in settings.routes.providers.items()
        )
        yield f"Providers: {', '.join(hosts)}"
        yield f"For Codex: `{program} connect --url {url}`, then `codex -p respgate`."
    else:
        from respgate.cli.local import NEXT_STEP  # That module imports an HTTP client.

        step = NEXT_STEP.replace("`respgate", f"`{program}")
        yield "No provider is set up, so only the diagnostic model `echo` is served."
        yield f"Next: {step}, or put it in .env. `{program} setup` guides you."
        yield "For Ollama, set OLLAMA_HOST=127.0.0.1 instead."
    if host in _REACHED_AT or not is_loopback(_bracketed(host)):
        yield "Warning: other machines can reach it, without TLS. Put an HTTPS proxy in front."


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
