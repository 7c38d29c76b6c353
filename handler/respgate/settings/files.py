"""Settings on a laptop: the environment, the working folder, then the user's config folder.

The working folder may be a stranger's repository, so until the user trusts it, it cannot send
a key from anywhere else to an address of its choosing.
"""

import io
import os
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path

import platformdirs
from dotenv.parser import parse_stream

from respgate.core.errors import misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, parse

ENV_FILE = ".env"


def config_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_config_path("respgate"))


def data_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("RESPGATE_HOME") or platformdirs.user_data_path("respgate"))


def token_file(environ: Mapping[str, str]) -> Path:
    return config_folder(environ) / "token"


def load(environ: Mapping[str, str], cwd: Path, *, use_untrusted: bool = True) -> Settings:
    home = config_folder(environ)
    trusted = is_trusted(environ, cwd)
    folders = [cwd, home] if trusted or use_untrusted else [home]
    local = read_env_file(cwd / ENV_FILE) if cwd in folders else {}
    given = {name: value for name, value in environ.items() if value.strip()}
    values = read_env_file(home / ENV_FILE) | local | given
    values.setdefault(STORE, f"sqlite:{data_folder(environ) / 'respgate.db'}")
    if TOKEN not in values:
        values[TOKEN] = _own_token(token_file(environ))
    toml = next((f / CONFIG_KEY for f in folders if (f / CONFIG_KEY).is_file()), None)
    settings = parse(values, read_text(toml) if toml else None)
    if not trusted:
        own_toml = {CONFIG_KEY} if toml == cwd / CONFIG_KEY else set()
        _check_untrusted(settings, local.keys() - given.keys() | own_toml, cwd)
    return settings


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise misconfigured(f"{path} is not UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise misconfigured(f"{path} cannot be read: {error.strerror}.") from None


def read_env_file(path: Path) -> dict[str, str]:
    """`${NAME}` is not expanded: it would let a file copy a key that it does not hold."""
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path) if path.is_file() else "")):
        source = binding.original.string
        if binding.error or (binding.key and binding.value is None):
            line = binding.original.line + source[: -len(source.lstrip())].count("\n")
            raise misconfigured(f"{path}, line {line}: expected NAME=VALUE.")
        if binding.key and binding.value and binding.value.strip():
            values[binding.key] = binding.value.strip()
    return values


def is_trusted(environ: Mapping[str, str], folder: Path) -> bool:
    folder = folder.resolve()
    return folder == config_folder(environ).resolve() or str(folder) in trusted_folders(environ)


def trusted_folders(environ: Mapping[str, str]) -> list[str]:
    path = config_folder(environ) / "trusted"
    return read_text(path).splitlines() if path.is_file() else []


def set_trust(environ: Mapping[str, str], folder: Path, *, trusted: bool) -> None:
    name = str(folder.resolve())
    if not name.isprintable():
        raise misconfigured("A folder with a control character in its name cannot be trusted.")
    names = [other for other in trusted_folders(environ) if other != name] + [name] * trusted
    write_private(config_folder(environ) / "trusted", "".join(f"{n}\n" for n in names))


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Writes a file whole or not at all, for the user's eyes only."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")
            (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        pass
    except OSError as error:
        raise misconfigured(f"{path} cannot be written: {error.strerror}.") from None


def _own_token(path: Path) -> str:
    if not path.exists():  # Of two processes that start at once, the first wins.
        write_private(path, secrets.token_urlsafe(32) + "\n", replace=False)
    return read_text(path).strip()


def _check_untrusted(settings: Settings, from_folder: set[str], cwd: Path) -> None:
    for entry in settings.providers.values():
        signs = entry.provider.auth == "sigv4"
        key_from = "AWS_SECRET_ACCESS_KEY" if signs else entry.key_from
        if entry.url_from in from_folder and key_from and key_from not in from_folder:
            _refuse(cwd, f"the address of {entry.provider.name}, whose key is set elsewhere")
    credentials = {"AWS_SECRET_ACCESS_KEY", *({"AWS_SESSION_TOKEN"} & settings.values.keys())}
    # An AWS config file can name a command to run; a CA bundle lets another host pose as AWS.
    for name in from_folder & {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"}:
        _refuse(cwd, name)
    for name in (name for name in from_folder if name.startswith("AWS_ENDPOINT_URL")):
        if not credentials | {"AWS_ACCESS_KEY_ID"} <= from_folder:
            _refuse(cwd, f"{name}, while the AWS credentials are set elsewhere")


def _refuse(cwd: Path, what: str) -> None:
    raise misconfigured(
        f"The folder {cwd} sets {what}. If it is yours, run `respgate trust` in it."
    )
