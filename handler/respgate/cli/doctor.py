"""`respgate doctor`"""

import click

from respgate.cli.stack import filled, refuse_both, stack_options


@click.command()
@click.option("--url", metavar="URL", type=filled, help="Check the gateway at this address.")
@stack_options
@click.option(
    "--live",
    metavar="MODEL",
    type=filled,
    multiple=True,
    help="Also run a tool call with reasoning on this model: two small paid requests.",
)
def command(url: str | None, stack: str | None, region: str | None, live: tuple[str, ...]) -> None:
    """Find what is wrong, and say how to fix it.

    It checks the settings, each key, the catalog, the store and the installed Codex, and proves
    that replies stream. Without --url or --stack, it checks this machine. It spends nothing
    without --live, and exits with 1 if a check fails.
    """
    from respgate.cli.checkup import Checkup

    refuse_both(url, stack, region)
    checkup = Checkup(live)
    if url:
        checkup.of_url(url)
    elif stack or region:
        checkup.of_stack(stack, region)
    else:
        checkup.of_this_machine()
    raise SystemExit(1 if checkup.failed else 0)
