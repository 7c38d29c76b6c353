"""Writes the price tables from the installed genai-prices, which is too slow to load per start.

Run it after changing the pinned version: `.venv/bin/python infra/generate_prices.py`
"""

import calendar
import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from importlib.metadata import distribution
from typing import Any

from genai_prices import types
from genai_prices.data import providers

from respgate.catalog.prices import FOLDER, SELLERS

RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "reasoning": "output_reasoning_mtok",
    "search": "web_searches_kcount",
}
AS_REGEX = {"equals": "^{}$", "starts": "^{}", "ends": "{}$", "contains": "{}"}


def files() -> dict[str, str]:
    """The text of every file in the folder, by name."""
    package = distribution("genai-prices")
    notice = (
        f"The tables in this folder are generated from genai-prices {package.version}\n"
        "(https://github.com/pydantic/genai-prices) by infra/generate_prices.py.\n"
        f"Do not edit them. Its licence follows.\n\n{package.read_text('licenses/LICENSE')}"
    )
    by_id = {provider.id: provider for provider in providers}
    tables = {f"{name}.json": table(by_id[source]) for name, (source, _) in SELLERS.items()}
    return {"NOTICE": notice, **tables}


def table(provider: types.Provider) -> str:
    ours = {source: name for name, (source, _) in SELLERS.items()}
    tests = [(*test, model.id) for model in provider.models for test in clauses(model.match)]
    exact = {text for test, text, _ in tests if test == "equals"}
    names = {name: provider.find_model(name).id for name in sorted(exact)}
    patterns = [compact(test) for test in tests if test[0] != "equals"]
    models = {model.id: entry(model) for model in provider.models}
    fallbacks = [ours[source] for source in provider.fallback_model_providers or ()]
    # One line for each entry, so that a refresh gives a diff that can be read.
    return (
        f'{{"fallbacks":{compact(fallbacks)},\n"names":{{\n{members(names)}\n}},\n'
        '"patterns":[\n' + ",\n".join(patterns) + f'\n],\n"models":{{\n{members(models)}\n}}}}\n'
    )


def clauses(logic: types.MatchLogic) -> Iterator[tuple[str, str]]:
    """Tests of a lower-case name, of which one must pass."""
    match logic:
        case types.ClauseOr(alternatives):
            for alternative in alternatives:
                yield from clauses(alternative)
        case types.ClauseAnd(parts):
            yield "regex", "^" + "".join(f"(?=.*(?:{as_regex(part)}))" for part in parts)
        case types.ClauseRegex(pattern):
            yield "regex", pattern
        case types.ClauseEquals(text):
            yield "equals", text.lower()
        case types.ClauseStartsWith(text):
            yield "starts", text.lower()
        case types.ClauseEndsWith(text):
            yield "ends", text.lower()
        case types.ClauseContains(text):
            yield "contains", text.lower()
        case _:
            raise TypeError(f"genai-prices has a new way to match names: {logic}")


def as_regex(logic: types.MatchLogic) -> str:
    return "|".join(
        text if test == "regex" else AS_REGEX[test].format(re.escape(text))
        for test, text in clauses(logic)
    )


def entry(model: types.ModelInfo) -> dict[str, Any]:
    if isinstance(model.prices, list):
        periods = [{"price": price(p.prices), **when(p.constraint)} for p in model.prices]
    else:
        periods = [{"price": price(model.prices)}]
    return {"periods": periods} | ({"window": model.context_window} if model.context_window else {})


def when(constraint: object) -> dict[str, Any]:
    match constraint:
        case None:
            return {}
        case types.StartDateConstraint(day):
            return {"since": calendar.timegm(day.timetuple())}
        case types.TimeOfDateConstraint(start, end):
            return {"daily": [second_of_day(start), second_of_day(end)]}
    raise TypeError(f"genai-prices has a new kind of period: {constraint}")


def second_of_day(moment: time) -> int:
    stamp = datetime.combine(date(2000, 1, 1), moment, moment.tzinfo or UTC).timestamp()
    return int(stamp) % 86_400


def price(prices: types.ModelPrice) -> dict[str, Any] | None:
    if all(rate is None for rate in vars(prices).values()):
        return {"input": 0, "output": 0}  # How genai-prices marks a free model.
    stated = {
        ours: r for ours, theirs in RATES.items() if (r := getattr(prices, theirs)) is not None
    }
    if not {"input", "output"} <= stated.keys() or prices.requests_kcount:
        return None  # Sold by the minute, page or request, or it writes no text.
    starts = sorted({tier.start for rate in stated.values() for tier in getattr(rate, "tiers", ())})
    tiers = [{"above": start, **rates(stated, start + 1)} for start in starts]
    return rates(stated, 0) | ({"tiers": tiers} if tiers else {})


def rates(stated: dict[str, Any], prompt: int) -> dict[str, float]:
    return {name: float(types.calc_unit_price(r, 1, prompt, 1)) for name, r in stated.items()}


def members(values: dict[str, Any]) -> str:
    return ",\n".join(f"{compact(name)}:{compact(value)}" for name, value in values.items())


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, content in files().items():
        (FOLDER / file_name).write_text(content, encoding="utf-8", newline="\n")
