"""The steps of `respgate setup`, in order. Each one keeps what the earlier ones have saved."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

import click

from respgate.catalog.routing import ECHO
from respgate.cli import local
from respgate.cli.client import Client, base_url
from respgate.cli.codex import default, plan, profiles, provider
from respgate.cli.codex import installation as codex
from respgate.cli.importing import unfit_for_stack
from respgate.cli.prompts import ask_model, fetch_catalog, usual_model
from respgate.cli.secret_stores import LocalSecrets, StackSecrets
from respgate.cli.service import control
from respgate.cli.setup.answers import Answers, can_ask, confirm, pick
from respgate.cli.setup.providers import set_up_providers
from respgate.cli.setup.tools import ToolChoices, choose_tools
from respgate.cli.stack import find_stack
from respgate.cli.tables import plain, progress, tell
from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError, invalid, misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, disk, files, parse, preview

STACK_SECONDS = 90  # A running function reads its secret again within a minute.
_PLACES = {
    "local": "On this machine. Nothing to deploy.",
    "aws": "On Lambda, in a stack that you have deployed with `sam deploy`.",
}


class Choices(NamedTuple):
    model: str
    chatgpt: bool
    tools: ToolChoices
    as_default: bool


def set_up(answers: Answers) -> None:
    stack = _find_stack(answers)
    variables = set_up_providers(answers.providers, stack.read() if stack else None)
    profile = codex.read_profile(codex.PROFILE if stack else profiles.LOCAL_PROFILE)
    configs = [profile, codex.user_config()]
    chatgpt = _use_plan(answers, configs, stack)
    settings = _settings(stack, variables)
    if not (settings.providers or chatgpt):
        raise misconfigured("No provider is set up. Pick one, or name it with --provider.")
    with local.private_gateway(settings) as client:
        model, catalog = _choose_model(client, answers.model, configs, chatgpt=chatgpt)
    is_live = codex.text_values("web_search", configs)[:1] == ["live"]
    tools = choose_tools(answers, settings, catalog, is_live=is_live)
    chosen = Choices(model, chatgpt, tools, _make_default(answers, on_stack=stack is not None))
    if stack:
        _finish_on_stack(stack, variables, chosen, answers)
    else:
        _finish_here(chosen, answers)
    if not shutil.which("codex"):
        tell("First install Codex: npm install -g @openai/codex")


def _find_stack(answers: Answers) -> StackSecrets | None:
    if not (answers.stack or answers.region):
        if answers.local or not can_ask():
            return None
        if pick("Where should the gateway run?", _PLACES, "local") == "local":
            return None
    advice = (
        "To deploy, run `sam build && sam deploy` in a clone of respgate, then this command again."
    )
    return StackSecrets(find_stack(answers.stack, answers.region, otherwise=advice))


def _use_plan(answers: Answers, configs: list[Json], stack: StackSecrets | None) -> bool:
    if answers.chatgpt is not None:
        if answers.chatgpt:
            plan.require_sign_in()
        return answers.chatgpt
    if stack:  # A yes for another gateway is no yes for this one.
        is_chosen = base_url(stack.stack.base_url) in map(provider.sends_sign_in_to, configs)
    else:
        is_chosen = plan.is_chosen(configs)
    if not can_ask():
        return is_chosen and plan.is_signed_in()
    if not plan.is_signed_in():
        return False
    question = (
        "Codex is signed in with ChatGPT. Keep GPT models in the picker, on your plan? "
        "Your sign-in then passes through the gateway."
    )
    return confirm(question, default=is_chosen or not configs[0])  # Enter keeps an earlier no.


def _make_default(answers: Answers, *, on_stack: bool) -> bool:
    if answers.default is not None or not can_ask():
        return bool(answers.default)
    how = "" if on_stack else " That keeps a gateway running as a service."
    question = f"Make it Codex's default, also in the IDE extension and the app?{how}"
    return confirm(question, default=default.base_url() is not None)


def _settings(stack: StackSecrets | None, variables: Mapping[str, str]) -> Settings:
    """For a private gateway on this machine, with the providers that the chosen one will have."""
    found = files.own_settings(os.environ)
    values, toml = found.values, found.toml
    if stack:
        # The user's AWS credentials stand in for the function's role.
        values = {n: v for n, v in values.items() if n.startswith("AWS_") and unfit_for_stack(n)}
        values |= {"AWS_REGION": stack.stack.region} | stack.read() | dict(variables)
        toml = values.pop(CONFIG_KEY, None)
        values[STORE] = "sqlite::memory:"
    settings = parse({STORE: found.default_store} | values | {TOKEN: files.new_token()}, toml)
    if not stack:
        files.check_addresses(found, settings)
    return settings


def _choose_model(
    client: Client, model: str | None, configs: list[Json], *, chatgpt: bool
) -> tuple[str, Json]:
    if model and not (chatgpt and plan.is_plan_model(model)):
        client.require(model)
    catalog = fetch_catalog(client, model, configs, chatgpt=chatgpt)
    offered = {e["slug"]: e["description"] for e in catalog["models"] if e["slug"] != ECHO}
    usual = usual_model(catalog, codex.text_values("model", configs))
    if not model and can_ask() and len(offered) > 1:
        model = pick("Which model should Codex start with?", offered, usual or next(iter(offered)))
    model = model or usual or ask_model(catalog)
    if catalog["default_model"] not in (None, model):
        tell(f"Warning: INFERENCE_MODEL is set, so `respgate codex` starts with {usual}.")
    return model, catalog


def _finish_here(chosen: Choices, answers: Answers) -> None:
    model, chatgpt, tools, as_default = chosen
    found = files.own_settings(os.environ)
    toml = tools.applied_to(found.toml)
    preview(found.values | tools.values, toml)
    if tools.values:
        LocalSecrets().change(tools.values)
    if (toml or "") != (found.toml or ""):
        disk.write_private(files.config_folder(os.environ) / CONFIG_KEY, toml or "")
    profiles.save_local_choices(model, chatgpt=chatgpt, search=tools.own_search)
    tell(f"Saved in {files.config_folder(os.environ)}. The model is {model}.")
    if answers.greet:
        with local.private_gateway(_settings(None, {})) as client:
            _greet(client, model, chatgpt=chatgpt)
    if not as_default:
        if not chatgpt and provider.sends_sign_in_to(codex.user_config()):
            tell(
                "Plain `codex` still passes your sign-in through its default gateway. To end that, "
                "run `respgate connect --default` again without --chatgpt."
            )
        tell("Next: respgate codex")
        return
    try:
        port = control.install(answers.port)
    except GatewayError as error:
        raise misconfigured(
            f"{error.message} All else is set up: `respgate codex` works."
        ) from None
    with contextlib.closing(control.open_client(port)) as client:
        default.connect(client, model, chatgpt=chatgpt, search=tools.own_search)


def _finish_on_stack(
    stack: StackSecrets, variables: Mapping[str, str], chosen: Choices, answers: Answers
) -> None:
    model, chatgpt, tools, as_default = chosen
    for name, value in tools.values.items():
        if reason := unfit_for_stack(name, value):
            raise invalid(f"{name} was not set: {reason}.")
    stack.change({**variables, **tools.values, CONFIG_KEY: tools.applied_to(stack.toml()) or None})
    tell(f"Saved in {stack}.")
    with contextlib.closing(Client(stack.stack.base_url, stack.token())) as client:
        if chatgpt:
            plan.check_gateway(client.url)
        if not (chatgpt and plan.is_plan_model(model)):
            _wait_until_served(client, model)
        if answers.greet:
            _greet(client, model, chatgpt=chatgpt)
        write = default.connect if as_default else profiles.write_profile
        write(client, model, chatgpt=chatgpt, search=tools.own_search)


def _wait_until_served(client: Client, model: str) -> None:
    deadline = time.monotonic() + STACK_SECONDS
    with progress("Waiting for the stack to read its new settings"):
        while time.monotonic() < deadline:
            try:
                client.require(model)
                return
            except GatewayError as error:
                if error.kind is not ErrorKind.REFUSED:
                    raise
            time.sleep(2)
        client.require(model)


def _greet(client: Client, model: str, *, chatgpt: bool) -> None:
    if chatgpt and plan.is_plan_model(model):
        return  # Only Codex holds the sign-in.
    with progress(f"Waiting for {model}"):
        reply = client.respond(model=model, input="Say hello in one short sentence.", store=False)
    parts = (p for item in reply["output"] if item["type"] == "message" for p in item["content"])
    if not (text := "".join(part.get("text", "") for part in parts).strip()):
        raise misconfigured(f"{model} gave no answer. Try `respgate doctor --live {model}`.")
    click.echo(plain(f"{model}: {text}"))
