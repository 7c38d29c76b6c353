"""`respgate models`"""

import contextlib
import json
from typing import Any

import click

from respgate.cli.stack import non_empty, stack_options
from respgate.cli.tables import print_table, progress, tell
from respgate.cli.trust import ask_or_isolate

_NUMBERS = ("Window", "Output", "$ in", "$ out")
_FIGURES = {"window": "window", "max_output": "output", "price": "price"}


@click.command()
@click.argument("names", metavar="[MODEL]...", nargs=-1, type=non_empty)
@click.option("--url", metavar="URL", type=non_empty, help="Ask the gateway at this address.")
@stack_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def command(
    names: tuple[str, ...], url: str | None, stack: str | None, region: str | None, as_json: bool
) -> None:
    """Show the models, their limits and prices.

    It lists what Codex's picker offers, or each MODEL, with the source of every figure. Without
    --url or --stack, it uses this machine's settings.
    """
    from respgate.cli import local, remote

    settings = None
    with contextlib.ExitStack() as exits:
        if url or stack or region:
            client = exits.enter_context(contextlib.closing(remote.open_client(url, stack, region)))
        else:
            ask_or_isolate()
            settings = local.private_settings(names).current
            client = exits.enter_context(local.private_gateway(settings))
        with progress("Asking the providers"):
            catalog = client.catalog(names)
            listed = {entry["id"]: entry for entry in catalog["data"]}
            for name in (name for name in names if name not in listed):
                client.require(name)
    entries = [entry for name, entry in listed.items() if name in names or not names]
    if as_json:
        click.echo(json.dumps(entries, indent=2))
        return
    print_table(("Model", *_NUMBERS, "From"), map(_row, entries), right=_NUMBERS)
    tell("Sizes are in tokens, and prices in dollars per million tokens.")
    if settings and not settings.providers:
        tell(local.NO_PROVIDER)
    elif settings:
        local.explain_if_empty(settings, catalog)
    elif list(listed) == ["echo"]:
        tell("No provider lists a model. `respgate doctor` tells why.")


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    name, route = entry["id"], entry["routes_to"]
    if route == ["echo"]:
        return (name, "", "", "", "", "a diagnostic, not a model")
    sizes = (entry["context_window"], entry["max_output_tokens"])
    rates = [(entry["price"] or {}).get(side) for side in ("input", "output")]
    by_source: dict[str, list[str]] = {}
    for fact, label in _FIGURES.items():
        if source := entry["sources"].get(fact):
            by_source.setdefault(source, []).append(label)
    return (
        name if route in ([name], [f"inference/{name}"]) else f"{name} -> {', '.join(route)}",
        *(f"{size:,}" if size else "unknown" for size in sizes),
        *("unknown" if rate is None else f"{rate:g}" for rate in rates),
        "; ".join(f"{', '.join(labels)}: {source}" for source, labels in by_source.items()),
    )
