"""`respgate usage`"""

import json
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from respgate.cli.stack import stack_options
from respgate.cli.store import on_store
from respgate.cli.tables import print_table, tell

if TYPE_CHECKING:
    from respgate.state.overview import Total

_COLUMNS = ("Turns", "Errors", "Input", "Cached", "Output", "Saved", "Cost")


@click.command()
@click.option(
    "--by",
    type=click.Choice(["day", "model", "key"]),
    default="day",
    show_default=True,
    help="What each line of the table stands for.",
)
@click.option(
    "--days",
    type=click.IntRange(1, 3660),
    default=30,
    show_default=True,
    metavar="N",
    help="How many UTC days to cover, ending today.",
)
@click.option("--key", metavar="NAME", help="Only this key's use.")
@click.option("--json", "as_json", is_flag=True, help="Print a row per day, key and model.")
@stack_options
def command(
    by: str, days: int, key: str | None, as_json: bool, stack: str | None, region: str | None
) -> None:
    """Show what was used, and what it cost."""
    from msgspec.structs import asdict

    from respgate.state.overview import grouped, total

    last = datetime.fromtimestamp(time.time(), UTC).date()
    first = last - timedelta(days=days - 1)
    rows = on_store(stack, region, lambda _, ledger: ledger.days(first, last, key and key.strip()))
    if as_json:
        plain = [{n: v for n, v in asdict(row).items() if n != "first_token"} for row in rows]
        click.echo(json.dumps(plain, indent=2))
        return
    if not rows:
        tell(f"Nothing was used from {first} to {last} (UTC).")
        return
    whole = total("Total", rows)
    lines = map(_line, [*grouped(rows, by), whole])
    print_table((by.title(), *_COLUMNS), lines, right=_COLUMNS, title=f"{first} to {last} (UTC)")
    if whole.estimated:
        tell(f"~ Turns that are estimated, for want of a final count: {whole.estimated:,}.")
    if whole.unpriced:
        tell(f"+ Turns left out of the cost, as their price is unknown: {whole.unpriced:,}.")


def _line(line: "Total") -> tuple[str, ...]:
    from respgate.state.reports import dollars

    cost = dollars(line.cost)
    if line.cost is not None:
        cost = "~" * bool(line.estimated) + cost + "+" * bool(line.unpriced)
    return (
        line.name or "(no model)",
        f"{line.turns:,}",
        f"{line.errors:,}",
        f"{line.input:,}",
        f"{line.cache_read / line.input:.0%}" if line.input else "-",
        f"{line.output:,}",
        dollars(line.cache_saving),
        cost,
    )
