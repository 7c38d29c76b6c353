"""Picks the providers, and saves each one's key once the provider has accepted it."""

import os
from collections.abc import Mapping, Sequence

import msgspec
import tomlkit

from respgate.catalog.plan import CHATGPT
from respgate.catalog.providers import rerouted
from respgate.catalog.shipped import Preset, presets
from respgate.catalog.spelling import suggestion
from respgate.cli import local
from respgate.cli.doctor.provider_probes import Caution, try_providers
from respgate.cli.importing import unfit_for_stack
from respgate.cli.secret_stores import LocalSecrets
from respgate.cli.setup.answers import ask_value, can_ask, confirm, pick_several
from respgate.cli.tables import tell
from respgate.core.errors import GatewayError, invalid
from respgate.settings import CONFIG_KEY, files, preview
from respgate.settings.config import parse_config

_REGION = "AWS_REGION"


def set_up_providers(named: Sequence[str], secret: Mapping[str, str] | None) -> dict[str, str]:
    """Gives the variables of the providers that were picked and that work.

    `secret` is what the stack holds, if the gateway is to run there.
    """
    # The ChatGPT plan has no key, and a question of its own.
    offered = {name: p for name, p in presets().items() if p.switch and name != CHATGPT}
    for name in (name for name in named if name not in offered):
        raise invalid(f"No provider is called {name}.{suggestion(name, offered)}")
    own, for_stack = files.own_settings(os.environ), secret is not None
    values = dict(own.values)
    toml = own.toml if secret is None else secret.get(CONFIG_KEY)
    ollama = "OLLAMA_HOST" not in values and not for_stack and local.running_ollama()
    if ollama:
        values["OLLAMA_HOST"] = ollama
    found = {n: "already has a setting" for n, p in offered.items() if _is_on(p, values)}
    if ollama:
        found["ollama"] = "is running on this machine"
    # A key goes to a stack only when the user picks its provider.
    picked = list(named or (() if for_stack else found))
    if not named and can_ask():
        question = "Which providers do you want? One OpenRouter key reaches most models."
        remarks = dict.fromkeys(offered, "") | found
        picked = pick_several(question, remarks, picked, "Numbers or names")
    working: dict[str, str] = {}
    for name in dict.fromkeys(picked):
        if secret and _is_on(offered[name], secret):
            tell(f"{name}: the stack keeps its own key. Change that with `respgate secrets set`.")
        else:
            working |= _set_up(name, offered[name], values, toml, for_stack=for_stack)
    return working


def _is_on(preset: Preset, values: Mapping[str, str]) -> bool:
    return preset.switch in values or values.get(preset.enable_env or "", "").lower() == "true"


def _set_up(
    name: str, preset: Preset, known: Mapping[str, str], toml: str | None, *, for_stack: bool
) -> dict[str, str]:
    needs_region = "{region}" in (preset.base_url or "")
    key = preset.key_env or f"{name.upper()}_API_KEY"
    names = (key, preset.base_url_env, preset.enable_env, _REGION if needs_region else None)
    given = {n: known[n].strip() for n in names if n and n in known}
    shell_address = next((v for v, of in rerouted(os.environ).items() if of == name), None)
    sent_key = files.key_name(name, toml) or key
    ask_again = False
    while True:
        if not _complete(preset, given, ask_again=ask_again):
            if not can_ask():
                raise invalid(
                    f"{name} needs {preset.switch}: set it, or give it on standard input."
                )
            tell(f"{name}: skipped.")
            return {}
        sent = given.get(sent_key) or known.get(sent_key, "").strip()
        if shell_address and preset.base_url_env and sent != os.environ.get(sent_key, "").strip():
            given[preset.base_url_env] = _address_for_key(shell_address, sent_key, preset, given)
            shell_address = None
        for variable, value in given.items() if for_stack else ():
            if reason := unfit_for_stack(variable, value):
                raise invalid(f"{name} was not set up: {reason}.")
        outcome = _check(name, known, given, toml, for_stack=for_stack)
        if not isinstance(outcome, GatewayError):
            tell(f"{name}: {outcome}")
            saved = LocalSecrets().read()
            if changes := {n: value for n, value in given.items() if saved.get(n) != value}:
                LocalSecrets().change(changes)
            return given
        if not can_ask():
            raise invalid(f"{name}: {outcome.message}")
        tell(f"{name}: {outcome.message}")
        if not confirm(f"Try {name} again?", default=True):
            return {}
        ask_again = True


def _address_for_key(address: str, key: str, preset: Preset, given: Mapping[str, str]) -> str:
    """The environment's address may be another program's, and that host must not get the key."""
    if saved := LocalSecrets().read().get(preset.base_url_env or ""):
        return saved
    problem = f"Your environment sets {address} but not this {key}."
    if not can_ask():
        raise invalid(f"{problem} Set both, or neither.")
    tell(f"{problem} Which address is your key for?")
    usual = (preset.base_url or "").format(region=given.get(_REGION))
    return ask_value(preset.base_url_env or address, secret=False, default=usual)


def _complete(preset: Preset, given: dict[str, str], *, ask_again: bool) -> bool:
    """Asks for what `given` lacks. False if the user leaves out something that is needed."""
    address = preset.base_url_env
    if address and not (preset.key_env and preset.base_url) and (ask_again or address not in given):
        usual = given.get(address) or preset.base_url or ""
        given[address] = ask_value(address, secret=False, default=usual)
    if "{region}" in (preset.base_url or "") and (ask_again or _REGION not in given):
        usual = given.get(_REGION) or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        given[_REGION] = ask_value(_REGION, secret=False, default=usual)
    if preset.key_env and (ask_again or not _is_on(preset, given)):
        if_empty = "for your AWS credentials" if preset.enable_env else "to skip"
        given[preset.key_env] = ask_value(preset.key_env, secret=True, if_empty=if_empty)
        if preset.enable_env and not given[preset.key_env]:
            del given[preset.key_env]
            given[preset.enable_env] = "true"
    return all(given.values())


def _check(
    name: str,
    known: Mapping[str, str],
    given: Mapping[str, str],
    toml: str | None,
    *,
    for_stack: bool,
) -> str | Caution | GatewayError:
    """Tries this provider alone, so that a mistake elsewhere in the settings is not put on it."""
    aws = {n: v for n, v in known.items() if n.startswith("AWS_") and name == "bedrock"}
    try:
        # The provider's table may name a proxy, whose key the provider itself must not get.
        entry = parse_config(toml or "").providers.get(name)
        table = {k: v for k, v in msgspec.to_builtins(entry or {}).items() if v is not None}
        own = (*presets()[name].header_env.values(), table.get("key_env"))
        values = aws | {n: v for n, v in known.items() if n in own} | dict(given)
        settings = preview(values, tomlkit.dumps({"providers": {name: table}}) if entry else None)
    except GatewayError as error:
        return error
    outcome = try_providers(settings, lambda _: "It was not saved.", on_stack=for_stack)[name]
    return outcome if isinstance(outcome, str | Caution | GatewayError) else str(outcome)
