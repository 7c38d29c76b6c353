"""`respgate trust`"""

import os
from pathlib import Path

import click

from respgate.cli.tables import plain, tell


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--remove", is_flag=True, help="Stop trusting the folder.")
@click.option("--list", "show", is_flag=True, help="List the trusted folders.")
def command(folder: Path, remove: bool, show: bool) -> None:
    """Let a folder's .env and respgate.toml apply in full.

    They can send your keys and prompts anywhere, now or after a later `git pull`, so trust only a
    folder that you control. FOLDER is by default this one; its subfolders are not included.
    """
    from respgate.settings import files

    if show:
        for name in files.trusted_folders(os.environ):
            click.echo(plain(name))
        return
    if not (remove or folder.is_dir()):
        raise click.UsageError(plain(f"There is no folder {folder}."))
    files.set_trust(os.environ, folder, trusted=not remove)
    tell(f"{folder.resolve()} is {'no longer' if remove else 'now'} trusted.")
