"""Runs Codex as a child of a private gateway."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from respgate.cli import hooks, local
from respgate.cli.codex import installation as codex
from respgate.cli.codex import plan, profiles, provider, threads, web_search
from respgate.cli.codex.arguments import OWN_FLAGS, Arguments, split
from respgate.cli.codex.environment import RUN_TOKEN, environment, secret_names, shell_policy
from respgate.cli.codex.profiles import LOCAL_PROFILE
from respgate.cli.prompts import ask_model, fetch_catalog, usual_model
from respgate.cli.tables import progress, tell
from respgate.cli.trust import ask_once, has_terminal
from respgate.core.conversation import Json
from respgate.core.errors import misconfigured
from respgate.settings import Settings, disk, files, trust


def launch(words: Sequence[str]) -> int:
    """Gives Codex's exit code."""
    program, arguments = codex.find_codex(), split(words)
    if not arguments.needs_model:
        return _run([program, *(word for word in words if word not in OWN_FLAGS)], os.environ)
    if names := ask_once():
        tell(f"`respgate codex` ignores {names} in this folder. {trust.ADVICE}")
    if not (arguments.model or arguments.chatgpt):
        _offer_setup()
    profile = arguments.profile or LOCAL_PROFILE
    profiles.follow_search_mode(profile)
    configs = [codex.read_profile(profile), codex.user_config()]
    choices = [configs[0], codex.read_profile(LOCAL_PROFILE), configs[1]]
    chatgpt = plan.is_turned_on(choices) if arguments.chatgpt is None else arguments.chatgpt
    if arguments.chatgpt:
        plan.require_sign_in()
    has_token = provider.own_table(configs).keys() & provider.TOKEN_KEYS
    provider_id = provider.SPARE_ID if chatgpt and has_token else codex.PROVIDER
    threads.check_resume(arguments, provider_id)
    model, earlier = arguments.model, codex.text_values("model", choices)
    if not model and (model := threads.continued_model(arguments, provider_id)):
        tell(f"The thread continues on {model}. For another model, add -m MODEL.")
    wanted = [model] if model else earlier
    latest = local.private_settings(wanted, use_untrusted=False, writable=arguments.writable)
    settings = latest.current
    if not chatgpt or (model and not plan.is_plan_model(model)):
        _require(settings, model)
    served: list[str] = []
    with contextlib.ExitStack() as exits:
        with progress("Starting the gateway"):
            gateway = local.private_gateway(
                settings, lambda turn: served.append(turn.thread), latest
            )
            client = exits.enter_context(gateway)
        catalog = fetch_catalog(client, model, choices, chatgpt=chatgpt)
        model = model or usual_model(catalog, earlier) or _choose(settings, catalog)
        # Not the system's temporary folder, which the model's commands may write to.
        scratch = tempfile.TemporaryDirectory(prefix="run-", dir=files.data_folder(os.environ))
        folder = Path(exits.enter_context(scratch)).absolute()
        auth, variables = _auth(client.token, folder, provider.own_table(configs), chatgpt=chatgpt)
        named = [model, *codex.text_values("review_model", configs)]
        hidden = secret_names(settings)
        overrides = {
            **codex.review_override(configs, catalog, model),
            **web_search.launch_override(configs, catalog),
            **_catalog_override(catalog, folder, configs, chatgpt=chatgpt),
            "model_provider": provider_id,
            f"model_providers.{provider_id}": provider.addresses(client.url, named) | auth,
            **shell_policy(hidden, configs),
        }
        command = [program, *_words(arguments, profile, model, overrides)]
        code = _run(command, environment(hidden) | variables | {hooks.OFF_VARIABLE: "1"})
    if arguments.opens_tui:
        threads.show_resume_command(arguments, served)
    return code


def _words(arguments: Arguments, profile: str, model: str, overrides: Json) -> list[str]:
    words = ["-p", profile] if arguments.profile or arguments.takes_profile else []
    # With -c, /model would warn that the choice which it saves is overridden.
    words += ["-m", model] if arguments.opens_tui else codex.as_arguments({"model": model})
    return [*words, *codex.as_arguments(overrides), *arguments.overrides, *arguments.rest]


def _catalog_override(catalog: Json, folder: Path, configs: list[Json], *, chatgpt: bool) -> Json:
    """Only Codex can fetch the plan's own entries, but the user's catalog file would stop it."""
    if chatgpt and not any("model_catalog_json" in config for config in configs):
        return {}
    codex.write_catalog(folder / "catalog.json", catalog["models"])
    return {"model_catalog_json": str(folder / "catalog.json")}


def _offer_setup() -> None:
    if not has_terminal() or local.private_settings(use_untrusted=False).current.providers:
        return
    if plan.is_turned_on([codex.read_profile(LOCAL_PROFILE), codex.user_config()]):
        return
    if click.confirm("No provider is set up. Run `respgate setup` now?", default=True, err=True):
        from respgate.cli.setup.answers import Answers
        from respgate.cli.setup.guide import set_up

        set_up(Answers(local=True, default=False))


def _require(settings: Settings, model: str | None) -> None:
    """Stops before Codex starts, if the gateway could serve none of its requests."""
    if model and settings.routes.find(model):
        return
    if model and model.startswith("ollama/"):
        raise misconfigured("Ollama is not running. Start it, or set OLLAMA_HOST to its address.")
    if not settings.providers:
        raise misconfigured(local.NO_PROVIDER)
    if model:
        settings.routes.resolve(model)


def _choose(settings: Settings, catalog: Json) -> str:
    """Asks for a model, and remembers it."""
    local.explain_if_empty(settings, catalog, use_untrusted=False)
    model = ask_model(catalog)
    profiles.save_local_choices(model)
    tell(f"Using {model}. Change it with /model in Codex, or for one run with -m.")
    return model


def _auth(token: str, folder: Path, own: Json, *, chatgpt: bool) -> tuple[Json, dict[str, str]]:
    """How Codex sends the token, and any variable that it needs. `own` is the user's own table.

    A token that comes from a command is in no environment or argument. But a header cannot come
    from one, and Codex refuses one beside the user's own token, which only a variable overrides.
    """
    table: Json = {"requires_openai_auth": chatgpt}
    if chatgpt or provider.passes_sign_in(own):
        table |= provider.sign_in_options(chatgpt)
        table["env_http_headers"] = {provider.KEY_HEADER: RUN_TOKEN}
    if not chatgpt and own.keys() & {"env_key", "experimental_bearer_token"}:
        table["env_key"] = RUN_TOKEN
    elif not chatgpt:
        disk.write_private(folder / "token", token)
        table |= provider.token_command(folder / "token")
    return table, {RUN_TOKEN: token} if table.keys() & {"env_key", "env_http_headers"} else {}


def _run(command: list[str], environ: Mapping[str, str]) -> int:
    """Signals are passed on, so that the gateway outlives Codex and then cleans up."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []  # Signals that came while Codex was starting.

    def forward(number: int, _: object = None) -> None:
        if child is None:
            early.append(number)
            return
        with contextlib.suppress(ValueError):  # Windows has told Codex of Ctrl-C itself.
            child.send_signal(number)

    with contextlib.ExitStack() as undo:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            # An ignored signal, as under nohup, stays ignored for Codex too.
            if number and signal.getsignal(number) != signal.SIG_IGN:
                undo.callback(signal.signal, number, signal.signal(number, forward))
        child = subprocess.Popen(command, env=environ)
        for number in early:
            forward(number)
        code = child.wait()
    return code if code >= 0 else 128 - code
