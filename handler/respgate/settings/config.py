"""`respgate.toml`."""

import re
import tomllib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from respgate.catalog.config import CatalogConfig, ProviderEntry
from respgate.catalog.providers import TOML
from respgate.catalog.spelling import suggestion
from respgate.core.errors import GatewayError, misconfigured
from respgate.settings.tools import ToolsConfig

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    daily_usd: Dollars | None = None
    monthly_usd: Dollars | None = None
    chain_days: Positive = 30
    usage_days: Positive = 400
    store_mb: Positive = 1024  # Chains in SQLite.
    retries: Annotated[int, Meta(ge=0, le=20)] | None = None
    retry_seconds: Positive = 60  # No retry starts later than this after a model is asked.
    stall_seconds: Positive | None = None
    turn_seconds: Positive = 3600
    heartbeat_seconds: Annotated[float, Meta(gt=0, le=15)] = 10

    def caps(self) -> dict[str, float]:
        """Those that are set, by their keys."""
        caps = {"daily_usd": self.daily_usd, "monthly_usd": self.monthly_usd}
        return {name: usd for name, usd in caps.items() if usd is not None}

    def most_retries(self, *, client_retries: bool = False) -> int:
        """Codex sends a failed request six times, and each of those multiplies ours."""
        return (1 if client_retries else 3) if self.retries is None else self.retries

    def stall_timeout(self, *, slow: bool = False) -> float:
        """Seconds that a model may stay silent, or a client may not read."""
        return self.stall_seconds or (1800 if slow else 300)


class Config(CatalogConfig, frozen=True, forbid_unknown_fields=True):
    limits: Limits = Limits()
    tools: ToolsConfig = ToolsConfig()


def parse_config(text: str) -> Config:
    try:
        table = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Put quotes around text, and around a name with a slash or *."
        if "\u00a0" in text:
            hint = " It holds a no-break space, as pasted text often does. Type a plain one."
        raise misconfigured(f"{TOML} is not valid TOML: {error}.{hint}") from None
    if isinstance(entries := table.get("providers"), dict):
        for name, entry in entries.items():
            _check(entry, ProviderEntry, f"providers.{name}")
    if isinstance(aliases := table.get("aliases"), dict):
        for name in (name for name, value in aliases.items() if isinstance(value, dict)):
            raise misconfigured(
                f'{TOML}: put quotes around the alias "{name}...", as it has a dot.'
            )
    if isinstance(models := table.get("models"), dict):
        for name in (n for n, facts in models.items() if not isinstance(facts, dict)):
            raise misconfigured(f'{TOML}: models.{name} must be a table: [models."provider/name"].')
    _check(table.get("limits", {}), Limits, "limits")
    _check(table.get("tools", {}), ToolsConfig, "tools")
    _check(table, Config, "")
    return msgspec.convert(table, Config)


def lost_caps(old: str | None, new: str | None) -> list[str]:
    """The caps that the file `old` sets and `new` does not. A file that is not valid has none."""

    def caps(text: str | None) -> dict[str, float]:
        try:
            return parse_config(text or "").limits.caps()
        except GatewayError:
            return {}

    return sorted(caps(old).keys() - caps(new).keys())


def _check(table: object, shape: type[Struct], place: str) -> None:
    try:
        msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        prefix = f"{place}." if place else ""
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", str(error)):
            advice = suggestion(unknown[1], shape.__struct_fields__)
            if shape is ProviderEntry and unknown[1] in ("key", "api_key"):
                advice = " Put the key in a variable, and that variable's name in key_env."
            raise misconfigured(f"{TOML} has no key {prefix}{unknown[1]}.{advice}") from None
        problem, _, at = str(error).partition(" - at `$.")
        where = f"{prefix}{at.rstrip('`')}".rstrip(".")
        raise misconfigured(f"{TOML}: {where}: {problem}.") from None
