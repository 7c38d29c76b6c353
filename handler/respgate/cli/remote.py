"""The gateway that `--url` or `--stack` names."""

import contextlib
import os
from pathlib import Path

import click

from respgate.catalog.providers import is_loopback
from respgate.cli.asking import ask_secrets
from respgate.cli.client import Client, base_url
from respgate.cli.stack import DEFAULT_STACK, find_stack
from respgate.cli.tables import progress, tell
from respgate.cli.vaults import StackVault
from respgate.core.errors import GatewayError
from respgate.settings import TOKEN, files


def reach(url: str | None, stack: str | None, region: str | None) -> Client:
    if url and (stack or region):
        raise click.UsageError("Give --url or --stack, not both.")
    if url is None:
        with progress("Looking up the stack"):
            vault = StackVault(find_stack(stack or DEFAULT_STACK, region))
            return Client(vault.stack.base_url, vault.token())
    url = base_url(url)
    if url.startswith("http:") and not is_loopback(url):
        tell("Warning: over http://, anyone on the network can read the token and the prompts.")
    token = os.environ.get(TOKEN, "").strip() or (is_loopback(url) and _local_token(url))
    return Client(url, token or ask_secrets([TOKEN], url)[TOKEN])


def _local_token(url: str) -> str | None:
    """The token that `respgate serve` uses on this machine, if it opens this gateway."""
    with contextlib.suppress(GatewayError):
        token = files.gather(os.environ, Path.cwd()).values.get(TOKEN)
        token = token or files.read_text(files.token_file(os.environ)).strip()
        with contextlib.closing(Client(url, token)) as client:
            client.require("echo")
        return token
    return None
