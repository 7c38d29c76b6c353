"""Writes the settings that `respgate serve` would use to a file for `sam local --env-vars`."""

import json
import os
import sys
from pathlib import Path

from respgate.core.errors import GatewayError
from respgate.settings import CONFIG_KEY, TOKEN, disk, files


def local_settings(cwd: Path) -> dict[str, str]:
    """What the .env files name and the providers use. The rest of the environment stays here."""
    settings = files.load(os.environ, cwd)
    folders = (cwd, files.config_folder(os.environ))
    names: set[str | None] = {TOKEN, "INFERENCE_MODEL", "RESPGATE_BEDROCK", "AWS_REGION"}
    for folder in folders:
        names.update(disk.read_env_file(folder / files.ENV_FILE))
    for provider in settings.providers.values():
        names.update((provider.key_from, provider.url_from))
    values = {name: value for name, value in settings.values.items() if name in names}
    for toml in (folder / CONFIG_KEY for folder in folders):
        if toml.is_file():
            return values | {CONFIG_KEY: disk.read_text(toml)}
    return values


def main() -> None:
    try:
        variables = {"RESPGATE_LOCAL_SETTINGS": json.dumps(local_settings(Path.cwd()))}
        disk.write_private(Path(sys.argv[1]), json.dumps({"Function": variables}))
    except GatewayError as error:
        sys.exit(error.message)
    print(f"The bearer token is {TOKEN} if you set it, else in {files.token_file(os.environ)}.")


if __name__ == "__main__":
    main()
