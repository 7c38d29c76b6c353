"""The sums that the commands and the usage page show."""

import math
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from respgate.state.keys import Caller
from respgate.state.ledger import Ledger
from respgate.state.reports import Day, Spend, first_token_quantile

_COUNTS = ("turns", "errors", "failovers", "estimated", "unpriced", "input", "cache_read", "output")


class Total(Struct, frozen=True, kw_only=True):
    """Several `Day` rows as one."""

    name: str
    turns: int
    errors: int
    failovers: int
    estimated: int
    unpriced: int
    input: int
    cache_read: int
    output: int
    cost: float | None
    cache_saving: float | None
    first_token_median: int | None  # Milliseconds.
    first_token_p95: int | None


class Standing(Struct, frozen=True, kw_only=True):
    """A key's limits, and the dollars that count against them."""

    name: str
    created: float | None
    models: tuple[str, ...]
    daily_usd: float | None
    monthly_usd: float | None
    today: float | None  # None when there were only turns of unknown price.
    month: float | None


def total(name: str, days: Sequence[Day]) -> Total:
    counts = {count: sum(map(attrgetter(count), days)) for count in _COUNTS}
    cost = round(math.fsum(day.cost or 0 for day in days), 12)
    saving = round(math.fsum(day.cache_saving or 0 for day in days), 12)
    known = cost or not counts["unpriced"]
    return Total(
        name=name,
        cost=cost if known else None,
        cache_saving=saving if known else None,
        first_token_median=first_token_quantile(days, 0.5),
        first_token_p95=first_token_quantile(days, 0.95),
        **counts,
    )


def grouped(days: Sequence[Day], by: str) -> list[Total]:
    """By "day" in order of time, or by "model" or "key" with the dearest first."""
    groups: dict[str, list[Day]] = defaultdict(list)
    for day in days:
        groups[getattr(day, by)].append(day)
    totals = [total(name, groups[name]) for name in sorted(groups)]
    return totals if by == "day" else sorted(totals, key=lambda t: (-(t.cost or 0), -t.input))


async def standings(ledger: Ledger, callers: Sequence[Caller]) -> list[Standing]:
    """A caller with no name stands for the whole gateway."""
    today = ledger.today()
    spends = await ledger.spends([caller.name or None for caller in callers])
    unpriced = [day for day in await ledger.days(today.replace(day=1), today) if day.unpriced]

    def standing(caller: Caller, spend: Spend) -> Standing:
        unknown = {day.day for day in unpriced if caller.name in ("", day.key)}
        return Standing(
            name=caller.name,
            created=caller.created,
            models=caller.models,
            daily_usd=caller.daily_usd,
            monthly_usd=caller.monthly_usd,
            today=spend.today or (None if str(today) in unknown else 0.0),
            month=spend.month or (None if unknown else 0.0),
        )

    return list(map(standing, callers, spends))
