"""Settings on a laptop: the environment, the working folder, then the user's config folder."""

import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from respgate.catalog.providers import address_variables, key_variables, rerouted
from respgate.catalog.shipped import presets
from respgate.core.errors import GatewayError, misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, parse, trust
from respgate.settings.config import parse_config
from respgate.settings.disk import read_env_file, read_text, write_private
from respgate.settings.tools import search_variables

ENV_FILE = ".env"
# A shell may set these to lead OpenAI's SDKs to this gateway. They are then no provider's.
_SDK_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL")


class Found(Struct, frozen=True):
    """Settings as they were written, before any check."""

    values: dict[str, str]
    toml: str | None
    origins: dict[str, Path]  # The file behind each value that has one, and behind CONFIG_KEY.
    token_file: Path  # Holds the token, unless a variable sets it.
    default_store: str
    isolated: bool  # They come from an untrusted folder, and from nowhere else.

    @property
    def paths(self) -> list[str]:
        return [str(path) for path in dict.fromkeys(self.origins.values())]

    def source(self, name: str) -> str:
        return str(self.origins.get(name, "the environment"))

    def token(self) -> str:
        if TOKEN in self.values:
            return self.values[TOKEN].strip()
        if not self.token_file.exists():  # Of two processes that start at once, the first wins.
            write_private(self.token_file, new_token() + "\n", replace=False)
        if token := read_text(self.token_file).strip():
            return token
        raise misconfigured(f"{self.token_file} is empty. Delete it, and a new token will be made.")


def config_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_config_path("respgate"))


def data_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_data_path("respgate"))


def token_file(environ: Mapping[str, str]) -> Path:
    return config_folder(environ) / "token"


def new_token() -> str:
    return secrets.token_hex(24)


def key_names(toml: str | None) -> set[str]:
    """The variables that may hold a provider's key, or a search service's key or address."""
    with contextlib.suppress(GatewayError):  # `parse` reports a mistake in the file.
        config = parse_config(toml or "")
        return key_variables(config.providers) | search_variables(config.tools)
    return key_variables({})


def key_name(provider: str, toml: str | None) -> str | None:
    """The variable that holds the key of a provider that respgate ships with."""
    with contextlib.suppress(GatewayError):
        if (entry := parse_config(toml or "").providers.get(provider)) and entry.key_env:
            return entry.key_env
    return presets()[provider].key_env


def known_variables(toml: str | None) -> set[str]:
    """The variables that are respgate's, given this `respgate.toml`. AWS's own are not counted."""
    general = {TOKEN, STORE, "INFERENCE_MODEL", "RESPGATE_BEDROCK"}
    return general | key_names(toml) | set(address_variables())


def untrusted_files(environ: Mapping[str, str], cwd: Path) -> list[str]:
    """The folder's settings files, while the user has not said whether they trust it.

    A `.env` with none of our variables is another program's, and is left out.
    """
    present = [name for name in (ENV_FILE, CONFIG_KEY) if (cwd / name).is_file()]
    if not present or trust.answer(config_folder(environ), cwd) is not None:
        return []
    names: set[str] = set()
    try:
        names.update(read_env_file(cwd / ENV_FILE))
    except GatewayError:  # If it names one of our variables, its mistake must be reported.
        with contextlib.suppress(OSError):
            text = (cwd / ENV_FILE).read_text("latin-1").replace("\0", "")
            names.update(re.findall(r"\w+", text, re.ASCII))
    is_ours = names & known_variables(own_settings(environ).toml)
    return [name for name in present if name == CONFIG_KEY or is_ours]


def own_settings(environ: Mapping[str, str], *trusted: Path) -> Found:
    """The environment and the config folder, joined by any trusted folder."""
    folders = [config_folder(environ), *trusted]
    return _read(folders, environ, token_file(environ), data_folder(environ), isolated=False)


def gather(environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True) -> Found:
    """Applies the rule in `trust`. Without `use_untrusted`, only a trusted folder is read."""
    if trust.answer(config_folder(environ), cwd):
        return own_settings(environ, cwd)
    if not (use_untrusted and untrusted_files(environ, cwd)):
        return own_settings(environ)
    for name in (name for name in (ENV_FILE, CONFIG_KEY) if (cwd / name).is_symlink()):
        # A link could pass off one of the user's own files as the folder's.
        raise misconfigured(f"An untrusted folder's {name} cannot be a link. {trust.ADVICE}")
    folder_id = hashlib.sha256(os.fsencode(cwd.resolve())).hexdigest()[:16]
    state = data_folder(environ) / "untrusted" / folder_id
    return _read([cwd], {}, state / "token", state, isolated=True)


def load(
    environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True, token: str | None = None
) -> Settings:
    """The checked settings. `token` takes the place of the usual one."""
    found = gather(environ, cwd, use_untrusted=use_untrusted)
    values = {STORE: found.default_store} | found.values | {TOKEN: token or found.token()}
    settings = parse(values, found.toml)
    check_addresses(found, settings)
    if found.isolated:
        if not (settings.providers or TOKEN in found.values):
            raise misconfigured(
                f"This folder's files set no provider and no token. {trust.ADVICE} "
                "To ignore its files, run `respgate trust --remove`."
            )
        trust.check_isolation(settings, cwd, found.default_store, _own_stores(environ, cwd))
    own_file = config_folder(environ) / CONFIG_KEY
    is_replaced = own_file.is_file() and found.origins.get(CONFIG_KEY) != own_file
    return _with_caps_of(own_file, settings) if is_replaced else settings


def check_addresses(found: Found, settings: Settings) -> None:
    """A shell may set ANTHROPIC_BASE_URL for another program. That host must get no saved key."""
    hosted = rerouted(found.values)
    for entry in settings.providers.values():
        address, key = entry.url_from, entry.key_from
        if address in hosted and address not in found.origins and key in found.origins:
            preset = presets()[hosted[address]]
            own = (preset.base_url or "").format(region=entry.provider.region)
            raise misconfigured(
                f"Your environment sets {address}, but {key} is in {found.origins[key]}, and may "
                f"be for another host. Put the key's own {preset.base_url_env} in that file. The "
                f"provider's is {own}."
            )


def _with_caps_of(own_file: Path, settings: Settings) -> Settings:
    """A project's respgate.toml replaces the user's, but lifts no cap that it does not mention."""
    try:
        own = parse_config(read_text(own_file)).limits
    except GatewayError as error:
        raise misconfigured(f"The caps in {own_file} cannot be read. {error.message}") from None
    limits = settings.config.limits
    limits = replace(limits, **own.caps() | limits.caps())
    return replace(settings, config=replace(settings.config, limits=limits))


def _own_stores(environ: Mapping[str, str], cwd: Path) -> Iterator[tuple[str, Path]]:
    """Each store that the user's own settings or a trusted folder's name."""
    own = own_settings(environ)
    yield own.default_store, cwd
    yield own.values.get(STORE, ""), cwd
    for folder in map(Path, trust.read_answers(config_folder(environ)).folders):
        with contextlib.suppress(GatewayError, OSError):  # It is reported when that folder is used.
            yield read_env_file(folder / ENV_FILE).get(STORE, ""), folder


def _read(
    folders: list[Path], environ: Mapping[str, str], token: Path, data: Path, *, isolated: bool
) -> Found:
    """A later folder wins over an earlier one, and the environment wins over both."""
    values: dict[str, str] = {}
    origins: dict[str, Path] = {}
    for folder in folders:
        written = read_env_file(folder / ENV_FILE)
        values |= written
        origins |= dict.fromkeys(written, folder / ENV_FILE)
    if isolated:
        values = {n: value for n, value in values.items() if n not in trust.DROPPED_VARIABLES}
    given = {name: value for name, value in environ.items() if value.strip()}
    if _is_own_token(given.get("OPENAI_API_KEY"), values | given, token):
        given = {name: value for name, value in given.items() if name not in _SDK_VARIABLES}
    configs = [folder / CONFIG_KEY for folder in folders if (folder / CONFIG_KEY).is_file()]
    toml = read_text(configs[-1]) if configs else None
    for address, name in rerouted(given).items():
        is_saved = address == presets()[name].base_url_env and address in values
        if is_saved and key_name(name, toml) not in given:
            del given[address]  # A saved key goes with its saved address.
    origins = {n: path for n, path in origins.items() if n not in given and n != CONFIG_KEY}
    origins |= {CONFIG_KEY: configs[-1]} if configs else {}
    return Found(values | given, toml, origins, token, f"sqlite:{data / 'respgate.db'}", isolated)


def _is_own_token(key: str | None, values: Mapping[str, str], token_file: Path) -> bool:
    if not key:
        return False
    token = values.get(TOKEN) or (read_text(token_file) if token_file.is_file() else "")
    return key.strip() == token.strip()
