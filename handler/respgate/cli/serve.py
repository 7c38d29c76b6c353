"""`respgate serve`"""

import contextlib
import os
import sys
from pathlib import Path

import click


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8080, show_default=True, type=click.IntRange(0, 65535))
def command(host: str, port: int) -> None:
    """Run the gateway on this machine."""
    from respgate.cli.server import Server, listen, log_to
    from respgate.settings import files

    settings = files.load(os.environ, Path.cwd())
    server = Server(settings)
    server.check_store()
    listener = listen(host, port)
    click.echo(f"respgate is serving http://{host}:{listener.getsockname()[1]}/v1", err=True)
    click.echo(f"Token: GATEWAY_AUTH_TOKEN, or else {files.token_file(os.environ)}", err=True)
    if not settings.providers:
        click.echo("Only `echo` is served. Next: put a provider's key in .env.", err=True)
    log_to(sys.stderr)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
