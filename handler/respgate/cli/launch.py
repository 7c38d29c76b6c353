"""Runs Codex as a child of a private gateway."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit

from respgate.catalog.providers import key_variables
from respgate.catalog.routing import ECHO
from respgate.cli import codex_setup as codex
from respgate.cli import local
from respgate.cli.asking import ask_model, usual_model
from respgate.cli.client import Client
from respgate.cli.codex_arguments import split
from respgate.cli.tables import progress, tell
from respgate.core.conversation import Json
from respgate.core.errors import misconfigured
from respgate.settings import STORE, TOKEN, Settings, files

# Codex saves what the user picks with /model in the active profile. Without one it would go to
# config.toml, and plain `codex` would then ask OpenAI for our model.
LOCAL_PROFILE = "respgate-local"
_PRINT_FILE = "import sys; print(open(sys.argv[1]).read())"
_AWS_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST_KEY = 12  # Anything shorter is a placeholder, which other values may hold by chance.


def launch(words: Sequence[str]) -> int:
    """Gives Codex's exit code."""
    program, arguments = codex.find_codex(), split(words)
    if not arguments.needs_model:
        return _run([program, *words], os.environ)
    if notice := local.ignored_files():
        tell(notice)
    profile = arguments.profile or LOCAL_PROFILE
    configs = [codex.read_document(codex.profile_file(profile)).unwrap(), codex.user_config()]
    remembered = codex.read_document(codex.profile_file(LOCAL_PROFILE))
    earlier = codex.named("model", [configs[0], remembered, configs[1]])
    wanted = [arguments.model] if arguments.model else earlier
    settings = local.private_settings(wanted, use_untrusted=False)
    if not settings.providers and arguments.model != ECHO:
        raise misconfigured(f"No provider is set up. {local.NEXT_STEP}, or start Ollama.")
    if arguments.model:
        settings.routes.resolve(arguments.model)
    with contextlib.ExitStack() as exits:
        with progress("Starting the gateway"):
            client = exits.enter_context(local.private_gateway(settings))
            catalog = client.catalog([*wanted, *codex.named("review_model", configs)])
        model = arguments.model or usual_model(catalog, earlier)
        model = model or _remember(ask_model(catalog))
        # Not the system's temporary folder, which the model's commands may write to.
        scratch = tempfile.TemporaryDirectory(prefix="run-", dir=files.data_folder(os.environ))
        secret_names = _secret_names(settings)
        overrides = {
            "model": model,
            **codex.review_override(configs, catalog, model),
            **_connection(client, catalog, Path(exits.enter_context(scratch)).absolute(), configs),
            **_shell_policy(secret_names, configs),
        }
        chosen = ["-p", profile] if arguments.profile or arguments.takes_profile else []
        options = [*chosen, *codex.as_arguments(overrides), *arguments.overrides]
        return _run([program, *options, *arguments.rest], _environment(secret_names))


def _remember(model: str) -> str:
    path = codex.profile_file(LOCAL_PROFILE)
    document = codex.read_document(path)
    document["model"] = model
    files.write_private(path, tomlkit.dumps(document))
    tell(f"Using {model}. Change it with /model in Codex, or for one run with -m.")
    return model


def _connection(client: Client, catalog: Json, folder: Path, configs: list[Json]) -> Json:
    """The token comes from a command, which keeps it out of every environment and argument."""
    files.write_private(folder / "token", client.token)
    codex.write_catalog(folder / "catalog.json", catalog["models"])
    provider = codex.provider_id(configs, LOCAL_PROFILE)
    reader = ["-I", "-S", "-c", _PRINT_FILE, str(folder / "token")]
    return {
        "model_provider": provider,
        "model_catalog_json": str(folder / "catalog.json"),
        f"model_providers.{provider}": {
            "name": "respgate",
            "base_url": client.url,
            "auth": {"command": sys.executable, "args": reader},
        },
    }


def _secret_names(settings: Settings) -> set[str]:
    """The variables that hold a key or a token, and any that holds a copy of one."""
    names = {TOKEN, STORE, *key_variables(settings.config.providers)}
    if any(entry.provider.auth == "sigv4" for entry in settings.providers.values()):
        names.update(_AWS_CREDENTIALS)
    held = [os.environ.get(TOKEN), *(settings.values.get(name) for name in names - {STORE})]
    with contextlib.suppress(OSError):
        held.append(files.token_file(os.environ).read_text(errors="replace").strip())
    values = [value for value in held if value and len(value) >= _SHORTEST_KEY]
    return names | {name for name, text in os.environ.items() if any(v in text for v in values)}


def _shell_policy(secret_names: set[str], configs: list[Json]) -> Json:
    """Codex loads the user's shell profile for each command, which may export the keys again."""
    policy, names = "shell_environment_policy", sorted(secret_names)
    if any(codex.lookup(config, policy, "filters") for config in configs):  # The two do not mix.
        return {f"{policy}.filters": dict.fromkeys(names, "exclude")}
    lists = (codex.lookup(config, policy, "exclude") for config in configs)
    own = next((patterns for patterns in lists if isinstance(patterns, list)), [])
    return {f"{policy}.exclude": [*own, *names]}


def _environment(secret_names: set[str]) -> dict[str, str]:
    environ = {name: value for name, value in os.environ.items() if name not in secret_names}
    environ.setdefault("SHLVL", "1")  # Without it, bash takes itself for remote and reads .bashrc.
    if any(name.lower().endswith("_proxy") for name in environ):
        direct = environ.get("NO_PROXY") or environ.get("no_proxy")
        if direct != "*":
            environ["NO_PROXY"] = environ["no_proxy"] = ",".join(
                filter(None, (direct, "127.0.0.1"))
            )
    return environ


def _run(command: list[str], environ: Mapping[str, str]) -> int:
    """Signals are passed on, so that the gateway outlives Codex and then cleans up."""
    child = subprocess.Popen(command, env=environ)

    def forward(number: int, _: object) -> None:
        with contextlib.suppress(ValueError):  # Windows has told Codex of Ctrl-C itself.
            child.send_signal(number)

    with contextlib.ExitStack() as undo:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if number := getattr(signal, name, None):
                undo.callback(signal.signal, number, signal.signal(number, forward))
        code = child.wait()
    return code if code >= 0 else 128 - code
