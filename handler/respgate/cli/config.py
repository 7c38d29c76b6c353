"""`respgate config`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from respgate.cli.stack import find_stack, stack_options
from respgate.cli.tables import tell
from respgate.cli.trust import ask_or_isolate, default_files
from respgate.core.errors import invalid

if TYPE_CHECKING:
    from respgate.cli.secret_stores import StackSecrets

_file = click.argument(
    "file", required=False, type=click.Path(True, dir_okay=False, path_type=Path)
)


@click.group()
def command() -> None:
    """Check respgate.toml, or push it to a deployed stack.

    FILE is by default respgate.toml in this folder if you trust it, else the one in your config
    folder. The stack is `respgate` unless --stack names another.
    No redeployment is needed.
    """


@command.command()
@_file
@stack_options
def check(file: Path | None, stack: str | None, region: str | None) -> None:
    """Check the file against this machine's keys, or with --stack against a stack's."""
    from respgate.settings import CONFIG_KEY, disk, files, preview

    ask_or_isolate()
    found = files.gather(os.environ, Path.cwd())
    path = file or found.origins.get(CONFIG_KEY) or _usual_file()
    text = disk.read_text(path)
    if stack or region:
        store = _stack_secrets(stack, region)
        settings = store.settings(store.read() | {CONFIG_KEY: text})
    else:
        settings = preview(found.values, text)
        files.check_addresses(found, settings)
    providers, aliases = (
        ", ".join(n) or "none" for n in (settings.providers, settings.config.aliases)
    )
    tell(f"{path} is valid. Providers: {providers}. Aliases: {aliases}.")


@command.command()
@_file
@stack_options
def push(file: Path | None, stack: str | None, region: str | None) -> None:
    """Check the file, then make it the stack's."""
    from respgate.net.addresses import is_loopback
    from respgate.settings import CONFIG_KEY, disk
    from respgate.settings.config import lost_caps, parse_config

    path = file or _usual_file()
    text = disk.read_text(path)
    entries = parse_config(text).providers
    store = _stack_secrets(stack, region)
    if caps := " and ".join(lost_caps(store.toml(), text)):
        raise invalid(
            f"Nothing was pushed, since {store} has {caps} and {path} does not. Add that under "
            "[limits]. To lift a cap, run `respgate config remove` first."
        )
    store.change({CONFIG_KEY: text})
    tell(f"Pushed {path} to {store}. {store.takes_effect}")
    for name, entry in entries.items():
        if entry.base_url and is_loopback(entry.base_url):
            tell(f"Warning: {name} is on this machine, which the stack cannot reach.")


@command.command()
@stack_options
def show(stack: str | None, region: str | None) -> None:
    """Print the stack's respgate.toml."""
    store = _stack_secrets(stack, region)
    if text := store.toml():
        click.echo(text, nl=not text.endswith("\n"))
    else:
        tell(f"There is no respgate.toml in {store}.")


@command.command()
@stack_options
def remove(stack: str | None, region: str | None) -> None:
    """Remove the stack's respgate.toml."""
    from respgate.settings import CONFIG_KEY

    store = _stack_secrets(stack, region)
    store.change({CONFIG_KEY: None})
    tell(f"There is now no {CONFIG_KEY} in {store}. {store.takes_effect}")


def _stack_secrets(stack: str | None, region: str | None) -> "StackSecrets":
    from respgate.cli.secret_stores import StackSecrets

    return StackSecrets(find_stack(stack, region))


def _usual_file() -> Path:
    from respgate.settings import CONFIG_KEY, files

    if path := next((path for path in default_files(CONFIG_KEY) if path.is_file()), None):
        return path
    folder = files.config_folder(os.environ)
    raise invalid(f"There is no {CONFIG_KEY} in {folder}, nor a trusted one here.")
