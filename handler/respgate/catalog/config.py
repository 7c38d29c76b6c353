"""The user's own providers, aliases and overrides, as `respgate.toml` gives them."""

from msgspec import Struct

from respgate.core.conversation import Json
from respgate.core.model import Auth


class ProviderEntry(Struct, frozen=True, forbid_unknown_fields=True):
    dialect: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    auth: Auth | None = None
    region: str | None = None
    headers: dict[str, str] = {}
    models: tuple[str, ...] = ()  # Offered in Codex's picker, in place of our choice.
    facts: Json = {}


class CatalogConfig(Struct, frozen=True, forbid_unknown_fields=True):
    providers: dict[str, ProviderEntry] = {}
    models: dict[str, Json] = {}  # By `provider/model`: facts, and also `price` and `format`.
    aliases: dict[str, str | tuple[str, ...]] = {}
