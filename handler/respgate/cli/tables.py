"""How commands show things. Names come from providers and clients, so text stays text."""

import contextlib
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

import click

_UNBOUNDED = 10_000


def plain(text: object) -> str:
    """One line that cannot move the cursor or change the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in str(text))


def tell(message: str) -> None:
    """A line for the user. Standard output is kept for results."""
    click.echo(plain(message), err=True)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    title: str | None = None,
) -> None:
    """`right` names the columns of numbers. No cell is cut short, nor wrapped in a pipe."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(
            Text(plain(header)), justify="right" if header in right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNBOUNDED)
    if title:
        console.print(Text(plain(title), style="bold"))
    console.print(table)


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """A spinner on a terminal, gone when the block ends."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(plain(doing))):
        yield
