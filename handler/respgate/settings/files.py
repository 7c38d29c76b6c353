"""Settings on a laptop: the environment, the working folder, then the user's config folder."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
from msgspec import Struct

from respgate.core.errors import misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, parse
from respgate.settings.disk import read_env_file, read_text, write_private
from respgate.settings.trust import Folder

ENV_FILE = ".env"
_TRUSTED_FILE = "trusted.json"


class Found(Struct, frozen=True):
    """Settings as they were written, before any check."""

    values: dict[str, str]
    toml: str | None
    origins: dict[str, Path]  # The file behind each value that has one, and behind CONFIG_KEY.

    @property
    def paths(self) -> list[str]:
        return [str(path) for path in dict.fromkeys(self.origins.values())]

    def source(self, name: str) -> str:
        return str(self.origins.get(name, "the environment"))

    def text(self, name: str) -> str | None:
        return self.toml if name == CONFIG_KEY else self.values.get(name)


class _Trusted(Struct, frozen=True):
    version: Literal[1]
    folders: list[str]


def config_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_config_path("respgate"))


def data_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_data_path("respgate"))


def token_file(environ: Mapping[str, str]) -> Path:
    return config_folder(environ) / "token"


def gather(environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True) -> Found:
    folders = [config_folder(environ)]
    if use_untrusted or is_trusted(environ, cwd):
        folders.append(cwd)
    values: dict[str, str] = {}
    origins: dict[str, Path] = {}
    for folder in folders:
        written = read_env_file(folder / ENV_FILE)
        values |= written
        origins |= dict.fromkeys(written, folder / ENV_FILE)
    given = {name: value for name, value in environ.items() if value.strip()}
    origins = {n: path for n, path in origins.items() if n not in given and n != CONFIG_KEY}
    for folder in folders:
        if (folder / CONFIG_KEY).is_file():
            origins[CONFIG_KEY] = folder / CONFIG_KEY
    toml = read_text(origins[CONFIG_KEY]) if CONFIG_KEY in origins else None
    return Found(values | given, toml, origins)


def load(
    environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True, token: str | None = None
) -> Settings:
    """With `use_untrusted`, an untrusted folder counts as far as `Folder.confined` allows.

    `token` takes the place of the usual one, and changes nothing else.
    """
    found = gather(environ, cwd, use_untrusted=use_untrusted)
    values = {STORE: f"sqlite:{data_folder(environ) / 'respgate.db'}"} | found.values
    if token or TOKEN not in values:
        values[TOKEN] = token or _own_token(token_file(environ))
    settings = parse(values, found.toml)
    folder = _untrusted(environ, cwd, found, settings)
    return folder.confined() if folder else settings


def _untrusted(
    environ: Mapping[str, str], cwd: Path, found: Found, settings: Settings
) -> Folder | None:
    """What the working folder adds to the user's own settings, unless it is trusted."""
    names = {name for name, path in found.origins.items() if path.parent == cwd}
    if not names or is_trusted(environ, cwd):
        return None
    own = gather(environ, cwd, use_untrusted=False)
    names = {name for name in names if found.text(name) != own.text(name)}
    links = {found.origins[name].name for name in names if found.origins[name].is_symlink()}
    shared = {name for name, _ in read_env_file(cwd / ENV_FILE).items() & found.values.items()}
    return Folder(cwd, settings, names, names & own.origins.keys(), shared, links)


def is_trusted(environ: Mapping[str, str], folder: Path) -> bool:
    folder = folder.resolve()
    return folder == config_folder(environ).resolve() or str(folder) in trusted_folders(environ)


def trusted_folders(environ: Mapping[str, str]) -> list[str]:
    path = config_folder(environ) / _TRUSTED_FILE
    if not path.is_file():
        return []
    try:
        return msgspec.convert(json.loads(read_text(path)), _Trusted).folders
    except ValueError:
        raise misconfigured(f"{path} is damaged, or from a newer respgate. Delete it.") from None


def set_trust(environ: Mapping[str, str], folder: Path, *, trusted: bool) -> None:
    name = str(folder.resolve())
    names = [other for other in trusted_folders(environ) if other != name] + [name] * trusted
    text = json.dumps(msgspec.structs.asdict(_Trusted(1, names)), indent=2)
    write_private(config_folder(environ) / _TRUSTED_FILE, text + "\n")


def new_token() -> str:
    return secrets.token_hex(24)


def _own_token(path: Path) -> str:
    if not path.exists():  # Of two processes that start at once, the first wins.
        write_private(path, new_token() + "\n", replace=False)
    if token := read_text(path).strip():
        return token
    raise misconfigured(f"{path} is empty. Delete it, and a new token will be made.")
