"""`respgate secrets`"""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from respgate.cli.stack import find_stack, has_region, stack_options
from respgate.cli.tables import plain, tell
from respgate.cli.trust import default_files
from respgate.core.errors import invalid

if TYPE_CHECKING:
    from respgate.cli.secret_stores import SecretStore


# Without AWS set up, only these go on with this machine. A user who rotates or removes something
# must not come away believing that a stack has changed.
_FALL_BACK_TO_LOCAL = {"set", "list"}


def _with_store(action: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose a place, and passes that place as the first argument."""

    @click.option("--local", is_flag=True, help="Work on this machine, not on a stack.")
    @stack_options
    @functools.wraps(action)
    def run(local: bool, stack: str | None, region: str | None, **arguments: Any) -> None:
        from respgate.cli.secret_stores import LocalSecrets, StackSecrets

        if local and (stack or region):
            raise click.UsageError("Give --local or --stack, not both.")
        hint = "To work on this machine instead, add --local."
        if not (local or stack or region or has_region()):
            problem = "This machine has no AWS settings to find a stack with"
            if click.get_current_context().info_name not in _FALL_BACK_TO_LOCAL:
                raise invalid(f"{problem}. {hint} For a stack, add --region.")
            tell(f"{problem}, so this works on the machine itself. For a stack, add --region.")
            local = True
        store = LocalSecrets() if local else StackSecrets(find_stack(stack, region, otherwise=hint))
        action(store, **arguments)

    return run


def _names(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) for name in names):
        # The argument is not repeated, since it may be a key.
        raise click.UsageError(
            "Give only names, such as OPENAI_API_KEY. Values come from a prompt or standard "
            "input, so that they stay out of your shell's history."
        )
    return tuple(dict.fromkeys(names))


@click.group()
def command() -> None:
    """Manage provider keys and the token.

    Each command works on the deployed stack `respgate`, on another with --stack, or with --local
    on the private .env in your config folder. No redeployment is needed. On a machine with no AWS
    region, `set` and `list` need no --local.
    """


@command.command("set")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, callback=_names)
@_with_store
def set_values(store: "SecretStore", names: tuple[str, ...]) -> None:
    """Set keys or other settings, from a prompt or standard input.

    \b
    respgate secrets set --local ANTHROPIC_API_KEY
    respgate secrets set INFERENCE_API_KEY INFERENCE_MODEL
    """
    from respgate.catalog.spelling import suggestion
    from respgate.cli.importing import unfit_for_stack
    from respgate.cli.prompts import ask_secrets
    from respgate.cli.secret_stores import StackSecrets
    from respgate.settings import files

    values = ask_secrets(names, store)
    for name, value in values.items():
        if isinstance(store, StackSecrets) and (reason := unfit_for_stack(name, value)):
            raise invalid(f"{name} was not set: {reason}.")
    store.change(values)
    tell(f"Saved {', '.join(names)} in {store}. {store.takes_effect}")
    known = files.known_variables(store.toml())
    for name in (n for n in names if n not in known and not n.startswith("AWS_")):
        tell(f"Warning: no provider uses {name} yet.{suggestion(name, known)}")


@command.command("import")
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@_with_store
def import_values(store: "SecretStore", file: Path | None) -> None:
    """Copy provider keys and INFERENCE_* from a .env file.

    FILE is by default .env in this folder if you trust it, else the one in your config folder. The
    token, the store and AWS credentials are never copied, nor this machine's addresses to a stack.
    """
    from respgate.cli.importing import select
    from respgate.cli.secret_stores import StackSecrets
    from respgate.settings import CONFIG_KEY, disk, files
    from respgate.settings.config import lost_caps

    candidates = [] if file else default_files(files.ENV_FILE)
    source = file or next((path for path in candidates if disk.read_env_file(path)), None)
    if source is None:
        raise invalid(
            "There is no .env with a value in your config folder, nor a trusted one here. "
            "Try `respgate secrets set NAME`."
        )
    beside = source.with_name(CONFIG_KEY)
    keys = files.key_names(store.toml())
    if beside.is_file():
        keys |= files.key_names(disk.read_text(beside))
    written = disk.parse_env(disk.read_text(source), source)  # FILE may be a pipe.
    taken, left = select(written, keys, for_stack=isinstance(store, StackSecrets))
    for name, reason in left.items():
        tell(f"Left out {name}: {reason}.")
    if not taken:
        raise invalid(f"{source} has nothing to import.")
    store.change(taken)
    tell(f"Copied {', '.join(taken)} from {source} to {store}. {store.takes_effect}")
    if isinstance(store, StackSecrets):
        own = files.gather(os.environ, Path.cwd(), use_untrusted=False).toml
        if caps := " and ".join(lost_caps(own, store.toml())):
            tell(f"Warning: {store} does not have your {caps}. Run `respgate config push`.")


@command.command("list")
@_with_store
def list_names(store: "SecretStore") -> None:
    """List the names that are set, never their values."""
    names = sorted(store.read())
    tell(f"In {store}:" if names else f"Nothing is set in {store}.")
    for name in names:
        click.echo(plain(name))


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, callback=_names)
@_with_store
def remove(store: "SecretStore", names: tuple[str, ...]) -> None:
    """Remove keys or other settings."""
    from respgate.catalog.spelling import suggestion

    held = store.read()
    for name in (name for name in names if name not in held):
        raise invalid(f"{name} is not set in {store}.{suggestion(name, held) if held else ''}")
    store.change(dict.fromkeys(names))
    tell(f"Removed {', '.join(names)} from {store}. {store.takes_effect}")


@command.command()
@_with_store
def rotate(store: "SecretStore") -> None:
    """Replace the gateway's token with a new one."""
    tell(f"Saved a new token in {store.rotate()}. {store.takes_effect}")
    tell(
        "The old one stops working then. Run `respgate connect` again wherever you use Codex, "
        "with the same options as before."
    )


@command.command()
@_with_store
def token(store: "SecretStore") -> None:
    """Print the gateway's token, for a client other than Codex."""
    click.echo(store.token())
