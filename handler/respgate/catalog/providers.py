"""Which providers the settings turn on."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from respgate.catalog.config import ProviderEntry
from respgate.catalog.plan import CHATGPT, URL_VARIABLE
from respgate.catalog.shipped import Preset, presets
from respgate.catalog.spelling import suggestion
from respgate.core.errors import misconfigured
from respgate.core.model import Provider
from respgate.net.addresses import is_loopback

INFERENCE = "inference"  # The provider that INFERENCE_BASE_URL and INFERENCE_API_KEY describe.
TOML = "respgate.toml"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_HEADER_VALUE = re.compile(r"[\x21-\x7e]([\x20-\x7e]*[\x21-\x7e])?")


class Configured(Struct, frozen=True):
    """A provider, and the settings that it came from."""

    provider: Provider
    url_from: str | None  # A variable's name, or TOML; None for our default.
    key_from: str | None


def configure(
    values: Mapping[str, str], entries: Mapping[str, ProviderEntry]
) -> dict[str, Configured]:
    wanted = {
        n: ProviderEntry() for n, p in presets().items() if n != CHATGPT and _is_on(p, values)
    }
    providers = {name: _configure(name, e, values) for name, e in {**wanted, **entries}.items()}
    if "INFERENCE_API_KEY" in values or "INFERENCE_BASE_URL" in values:
        providers = {INFERENCE: _inference(values)} | providers
    return providers


def configure_plan(values: Mapping[str, str]) -> Provider:
    """Only this variable says where sign-ins go. respgate.toml has no say."""
    preset = presets()[CHATGPT]
    url = _base_url(values.get(URL_VARIABLE) or preset.base_url or "", preset, URL_VARIABLE)
    if urlsplit(url).scheme != "https" and not is_loopback(url):
        raise misconfigured(f"{URL_VARIABLE} must start with https://, since sign-ins go there.")
    return Provider(name=CHATGPT, dialect=CHATGPT, format=preset.format, base_url=url)


def address_variables() -> dict[str, str]:
    """Each variable that sets a provider's address, with the one that holds the key sent there."""
    shipped = {p.base_url_env: _key_variable(n, p) for n, p in presets().items() if p.base_url_env}
    return shipped | {"INFERENCE_BASE_URL": "INFERENCE_API_KEY"}


def rerouted(values: Mapping[str, str]) -> dict[str, str]:
    """Each variable that sends a hosted provider's requests to a third party, with the provider."""
    return {
        variable: name
        for name, preset in presets().items()
        if preset.key_env and preset.base_url
        for variable in (preset.base_url_env, preset.fallback_url_env)
        if variable and (url := values.get(variable, "").strip()) and is_base_url(url)
        if not is_loopback(url) and _domain(url) != _domain(preset.base_url or "")
    }


def key_variables(entries: Mapping[str, ProviderEntry]) -> set[str]:
    """Every variable that may hold a provider's key, or a header that goes with it."""
    headers = (variable for p in presets().values() for variable in p.header_env.values())
    return {
        *(key for address, key in address_variables().items() if address != URL_VARIABLE),
        *headers,
        *(e.key_env for e in entries.values() if e.key_env),
    }


def is_base_url(url: str) -> bool:
    """Whether it is an http(s) URL with no query, fragment or password."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_web) and url.isprintable() and not ("@" in parts.netloc or set(url) & set(" ?#"))


def _domain(url: str) -> list[str]:
    return (urlsplit(url).hostname or "").split(".")[-2:]


def _key_variable(name: str, preset: Preset) -> str:
    return preset.key_env or f"{name.upper()}_API_KEY"


def _is_on(preset: Preset, values: Mapping[str, str]) -> bool:
    enabled = values.get(preset.enable_env or "", "false").lower()
    if enabled not in ("true", "false"):
        raise misconfigured(f"{preset.enable_env} must be true or false.")
    return enabled == "true" or preset.switch in values


def _configure(name: str, entry: ProviderEntry, values: Mapping[str, str]) -> Configured:
    place = f"{TOML}: providers.{name}"
    if not _NAME.fullmatch(name):
        raise misconfigured(f"{place}: a name holds only letters, digits, dots, - and _.")
    if name in (INFERENCE, CHATGPT, "echo"):
        raise misconfigured(f"{place}: that name is taken. Choose another.")
    if entry.dialect == CHATGPT:
        raise misconfigured(f'{place}: a sign-in goes only to {URL_VARIABLE}. Use "responses".')
    if entry.key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", entry.key_env):
        # The value is not repeated, since it may be the key itself.
        raise misconfigured(f"{place}.key_env must be a variable's name, such as MY_API_KEY.")
    dialect = entry.dialect or (name if name in presets() else "chat")
    if dialect not in presets():
        raise misconfigured(
            f"{place}: no dialect is called {dialect}.{suggestion(dialect, presets())}"
        )
    preset, is_own = presets()[dialect], name == dialect
    # A provider's usual key and URL variables never serve another that shares its dialect.
    key_from = entry.key_env or (_key_variable(name, preset) if is_own else None)
    url, url_from = entry.base_url, TOML if entry.base_url else None
    for variable in (preset.base_url_env if is_own else None, preset.fallback_url_env):
        if url is None and variable and variable in values:
            url, url_from = values[variable], variable
    key = _key(values, key_from)
    auth = (None if key else preset.keyless_auth) or entry.auth or preset.auth
    region = _region(entry, values) if "{region}" in (preset.base_url or "") else None
    needs_key = entry.key_env or (preset.key_env and not entry.base_url and auth != "sigv4")
    if key is None and needs_key:
        raise misconfigured(f"{place} needs a key. Set {key_from or 'its key_env'}.")
    url = url or (preset.base_url and preset.base_url.format(region=region))
    if not url:
        setting = preset.base_url_env if is_own and preset.base_url_env else f"{place}.base_url"
        raise misconfigured(f"The provider {name} has no address. Set {setting}.")
    optional = {name: _key(values, variable) for name, variable in preset.header_env.items()}
    headers = {name: value for name, value in optional.items() if value and is_own}
    for header, value in entry.headers.items():
        if not (_NAME.fullmatch(header) and _HEADER_VALUE.fullmatch(value)):
            raise misconfigured(f"{place}.headers: {header!r} is not a valid HTTP header.")
        headers[header.lower()] = value
    provider = Provider(
        name=name,
        dialect=dialect,
        format=preset.format,
        base_url=_base_url(url, preset, f"{place}.base_url" if entry.base_url else url_from or ""),
        key=key,
        auth=auth,
        headers=tuple(headers.items()),
        region=region,
    )
    return Configured(provider, url_from, key_from if key else None)


def _inference(values: Mapping[str, str]) -> Configured:
    if "INFERENCE_MODEL" not in values:
        raise misconfigured("INFERENCE_MODEL is missing. Set it to the model's exact name.")
    url_from = "INFERENCE_BASE_URL" if "INFERENCE_BASE_URL" in values else None
    given = values.get("INFERENCE_BASE_URL") or presets()["openrouter"].base_url or ""
    url = _base_url(given, presets()["chat"], "INFERENCE_BASE_URL")
    known = {
        urlsplit(preset.base_url).hostname: name
        for name, preset in presets().items()
        if preset.format == "chat" and preset.key_env and preset.base_url
    }
    dialect = known.get(urlsplit(url).hostname, "chat")
    key = _key(values, "INFERENCE_API_KEY")
    if key is None and dialect != "chat":
        raise misconfigured(f"INFERENCE_API_KEY is missing, and {dialect} needs one.")
    provider = Provider(name=INFERENCE, dialect=dialect, format="chat", base_url=url, key=key)
    return Configured(provider, url_from, "INFERENCE_API_KEY" if key else None)


def _key(values: Mapping[str, str], variable: str | None) -> str | None:
    key = values.get(variable or "")
    if key and not _HEADER_VALUE.fullmatch(key):
        raise misconfigured(f"{variable} holds a character that no key has. Paste it again.")
    return key


def _region(entry: ProviderEntry, values: Mapping[str, str]) -> str:
    region = entry.region or values.get("AWS_REGION") or values.get("AWS_DEFAULT_REGION")
    if not region or not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):  # It goes in a host name.
        raise misconfigured("Bedrock needs a region. Set AWS_REGION, such as us-east-1.")
    return region


def _base_url(url: str, preset: Preset, setting: str) -> str:
    try:
        if preset.format == "ollama" and "://" not in url:  # OLLAMA_HOST may be a bare host.
            bare = urlsplit(f"http://{'127.0.0.1' if url.startswith(':') else ''}{url}")
            url = bare._replace(netloc=bare.netloc + ("" if bare.port else ":11434")).geturl()
    except ValueError:
        url = ""
    # The value is not repeated, since it may hold a password.
    if not is_base_url(url):
        raise misconfigured(f"{setting} must be an http(s) URL, with no query or password.")
    url = url.rstrip("/").removesuffix("/chat/completions")
    return url if url.endswith(preset.base_path) else url + preset.base_path
