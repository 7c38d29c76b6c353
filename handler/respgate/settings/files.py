"""Settings on a laptop: the environment, the working folder, then the user's config folder."""

import contextlib
import io
import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
from dotenv.parser import Binding, parse_stream
from msgspec import Struct

from respgate.core.errors import misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, parse
from respgate.settings.trust import oversteps

ENV_FILE = ".env"
_TRUSTED_FILE = "trusted.json"


class Found(Struct, frozen=True):
    """Settings as they were written, before any check."""

    values: dict[str, str]
    toml: str | None
    origins: dict[str, Path]  # The file behind each value that has one, and behind CONFIG_KEY.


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


def load(environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True) -> Settings:
    """With `use_untrusted`, an untrusted folder counts as far as `trust.oversteps` allows."""
    found = gather(environ, cwd, use_untrusted=use_untrusted)
    values = {STORE: f"sqlite:{data_folder(environ) / 'respgate.db'}"} | found.values
    if TOKEN not in values:
        values[TOKEN] = _own_token(token_file(environ))
    settings = parse(values, found.toml)
    from_folder = {name for name, path in found.origins.items() if path.parent == cwd}
    if from_folder and not is_trusted(environ, cwd):
        # A link could pass off one of the user's own files, keys included, as the folder's.
        links = sorted(
            {found.origins[n].name for n in from_folder if found.origins[n].is_symlink()}
        )
        hidden = from_folder & gather(environ, cwd, use_untrusted=False).origins.keys()
        faults = [f"{name} as a link" for name in links]
        for fault in (*faults, *oversteps(settings, from_folder, hidden)):
            raise misconfigured(distrust(cwd, fault))
    return settings


def distrust(folder: Path, what: str) -> str:
    return f"The folder {folder} sets {what}. If it is yours, run `respgate trust` in it."


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise misconfigured(f"{path} cannot be read: {error.strerror}.") from None


def decode(data: bytes, source: str) -> str:
    """UTF-8, or the UTF-16 that Windows PowerShell writes, with any line ends."""
    with contextlib.suppress(UnicodeError):
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
        if "\0" not in text:  # As when `>>` adds UTF-16 to a UTF-8 file.
            return text
    raise misconfigured(f"{source} is neither all UTF-8 nor all UTF-16. Save it again as UTF-8.")


def read_env_file(path: Path) -> dict[str, str]:
    """`${NAME}` is not expanded: it would let a file copy a key that it does not hold."""
    values = {line.key: (line.value or "").strip() for line in _bindings(path) if line.key}
    return {name: value for name, value in values.items() if value}


def write_env_file(path: Path, changes: Mapping[str, str | None]) -> None:
    """Sets each name, or removes it for None. Every other line stays."""
    kept = "".join(line.original.string for line in _bindings(path) if line.key not in changes)
    lines = [kept.rstrip("\n")] if kept.strip() else []
    for name, value in changes.items():
        if value is not None:
            escaped = re.sub(r"[\\']", r"\\\g<0>", value)
            lines.append(f"{name}='{escaped}'")
    write_private(path, "".join(f"{line}\n" for line in lines))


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


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Writes a file whole or not at all, for the user's eyes only."""
    try:
        path = path.resolve()  # A link into the user's dotfiles stays a link.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")
            with contextlib.suppress(FileExistsError):
                (os.replace if replace else os.link)(draft, path)
    except OSError as error:
        raise misconfigured(f"{path} cannot be written: {error.strerror}.") from None


def new_token() -> str:
    return secrets.token_hex(24)


def _own_token(path: Path) -> str:
    if not path.exists():  # Of two processes that start at once, the first wins.
        write_private(path, new_token() + "\n", replace=False)
    if token := read_text(path).strip():
        return token
    raise misconfigured(f"{path} is empty. Delete it, and a new token will be made.")


def _bindings(path: Path) -> Iterator[Binding]:
    for line in parse_stream(io.StringIO(read_text(path) if path.is_file() else "")):
        if line.error or (line.key and (line.value is None or re.search(r"[^\w.-]", line.key))):
            source = line.original.string
            number = line.original.line + source[: -len(source.lstrip())].count("\n")
            raise misconfigured(f"{path}, line {number}: expected NAME=VALUE.")
        yield line
