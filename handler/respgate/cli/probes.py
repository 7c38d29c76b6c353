"""`respgate doctor`'s checks. Each says what it found, or raises with what to do about it."""

import asyncio
import contextlib
import functools
import secrets
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from respgate.catalog.providers import Configured
from respgate.catalog.routing import ECHO
from respgate.cli import codex_setup as codex
from respgate.cli.client import Client
from respgate.core.conversation import Json
from respgate.core.errors import GatewayError, Kind, misconfigured
from respgate.gateway.upstream import Upstream
from respgate.providers import adapter_for
from respgate.providers.adapter import HttpRequest
from respgate.settings import Settings

PROVIDER_SECONDS = 10
_ECHO_TEXT = "respgate doctor is checking whether this sentence arrives piece by piece."
_LEAST_SPREAD = 0.3  # Seconds. Echo spreads that text over about 0.9.
_KEY_ROUTES = {"openrouter": "/key"}  # Where the list of models needs no key.
_TOOL = {
    "type": "function",
    "name": "look_up_code",
    "description": "Gives the code of a door.",
    "parameters": {
        "type": "object",
        "properties": {"door": {"type": "string"}},
        "required": ["door"],
    },
}


class Caution(Exception):
    """Worth knowing, but not a failure."""


def providers(settings: Settings, place: str) -> dict[str, str | Exception]:
    """Asks every provider at once for its models, which costs nothing."""

    async def ask(upstream: Upstream, entry: Configured) -> str | Exception:
        try:
            async with asyncio.timeout(PROVIDER_SECONDS):
                return await _provider(upstream, entry, place)
        except TimeoutError:
            return misconfigured(f"It did not answer in {PROVIDER_SECONDS} s. Check its address.")
        except (Caution, GatewayError) as error:
            return error

    async def ask_all() -> list[str | Exception]:
        upstream = Upstream()
        upstream.use_settings(settings.values)
        try:
            return await asyncio.gather(*(ask(upstream, e) for e in settings.providers.values()))
        finally:
            await upstream.close()

    return dict(zip(settings.providers, asyncio.run(ask_all()), strict=True))


async def _provider(upstream: Upstream, entry: Configured, place: str) -> str:
    provider = entry.provider
    if provider.auth == "sigv4" and "--stack" in place:
        raise Caution("It uses the function's role, which only --live bedrock/MODEL can try.")
    fetch = functools.partial(upstream.fetch, provider)
    host = urlsplit(provider.base_url).netloc
    try:
        models = await adapter_for(provider.format).list_models(provider, fetch)
        if route := _KEY_ROUTES.get(provider.dialect):
            await fetch(HttpRequest(provider.base_url + route))
    except GatewayError as error:
        if error.kind is Kind.PROVIDER_AUTH and entry.key_from:
            fix = f"Correct {entry.key_from}: `respgate secrets set{place} {entry.key_from}`."
            raise misconfigured(f"{error.message} {fix}") from None
        if error.kind not in (Kind.UNKNOWN_MODEL, Kind.REFUSED):
            raise
        raise Caution(f"{error.message} Check its address, or try --live MODEL.") from None
    except ValueError:
        raise misconfigured(f"{host} answers in another format. Check its address.") from None
    if not models:
        raise Caution(f"{host} answers, but lists no model that can chat. Add or load one.")
    return f"{host} {'takes the key' if provider.key else 'answers'}. Models: {len(models)}."


def catalog(body: Json) -> str:
    entries = [entry for entry in body["data"] if entry["id"] != ECHO]
    if not entries:
        raise Caution("It offers only echo. Set up a provider, or name a model with -m.")
    if unknown := [entry["id"] for entry in entries if not entry["context_window"]]:
        raise Caution(
            f"The window is unknown for {', '.join(unknown)}, so Codex compacts early. "
            "Set `window` under [models] in respgate.toml."
        )
    return f"Models offered: {len(entries)}. Default: {body['default_model'] or 'your choice'}."


def streaming(client: Client, *, buffered: bool) -> str:
    text, moments = "", []
    for event in client.stream(model=ECHO, input=_ECHO_TEXT, store=False):
        if event.get("type") == "response.output_text.delta":
            text += event["delta"]
            moments.append(time.monotonic())
    if text != _ECHO_TEXT:
        raise misconfigured("Echo's reply was cut off. Look at the gateway's log, and any proxy's.")
    spread = moments[-1] - moments[0]
    if spread >= _LEAST_SPREAD:
        return f"{len(moments)} pieces arrived over {spread:.1f} s."
    if buffered:
        raise Caution("Replies arrive whole, since the stack has InvokeMode=BUFFERED.")
    raise misconfigured(
        "The reply arrived all at once. Turn off buffering in any proxy on the way; on AWS, "
        "deploy with InvokeMode=RESPONSE_STREAM. `sam local` never streams."
    )


def store(client: Client) -> str:
    try:
        path = f"/responses/{client.respond(model=ECHO, input='.', store=True)['id']}"
        client.json("GET", path)
    except GatewayError as error:
        raise misconfigured(f"{error.message} Check RESPGATE_STORE.") from None
    with contextlib.suppress(GatewayError):  # It expires anyway.
        client.json("DELETE", path)
    return "A response was saved and read back."


def round_trip(client: Client, model: str) -> str:
    """The second request replays the model's reasoning, which is where providers are strictest."""
    ask = functools.partial(
        client.respond,
        model=model,
        tools=[_TOOL],
        reasoning={"effort": "low", "summary": "auto"},
        include=["reasoning.encrypted_content"],
        max_output_tokens=4096,
        store=False,
    )
    task = {"role": "user", "content": "Look up the red door's code with the tool, then tell me."}
    first = ask(input=[task])["output"]
    calls = [item["call_id"] for item in first if item["type"] == "function_call"]
    if not calls:
        raise misconfigured(
            f"{model} answered without calling the tool. Choose one that uses tools."
        )
    code = str(100 + secrets.randbelow(900))
    results = [{"type": "function_call_output", "call_id": call, "output": code} for call in calls]
    second = ask(input=[task, *first, *results])["output"]
    parts = (part for item in second if item["type"] == "message" for part in item["content"])
    if not any(code in part.get("text", "") for part in parts):
        raise misconfigured(f"{model} did not use the tool's result. Try again, or another model.")
    reasoned = any(item["type"] == "reasoning" for item in first)
    how = "with its reasoning sent back" if reasoned else "and showed no reasoning"
    return f"{model} called a tool and used the result, {how}."


def installed_codex(body: Json | None) -> str:
    try:
        codex.find_codex()
    except GatewayError as error:  # Other clients need none.
        raise Caution(error.message) from None
    version = codex.ask_codex("--version").strip()
    if body:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "catalog.json")
            codex.write_catalog(path, body["models"])
            codex.codex_models(*codex.as_arguments({"model_catalog_json": str(path)}))
    if "model_context_window" in codex.user_config():
        raise Caution("model_context_window in Codex's config.toml hides each model's. Remove it.")
    return f"{version} reads the catalog." if body else f"{version} is installed."


def profile(client: Client) -> str:
    config = codex.read_document(codex.profile_file(codex.PROFILE)).unwrap()
    table = codex.lookup(config, "model_providers", str(config.get("model_provider"))) or {}
    if table.get("base_url") != client.url:
        raise Caution("`codex -p respgate` does not lead here. Run `respgate connect`.")
    if table.get("experimental_bearer_token") != client.token:
        raise Caution("It holds another token. If that was rotated, run `respgate connect`.")
    return "`codex -p respgate` leads here."
