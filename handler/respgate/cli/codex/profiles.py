"""Our Codex profiles and folders. Whatever else the user or Codex put in them stays."""

import shlex
from pathlib import Path
from typing import cast

import tomlkit

from respgate.cli.client import Client
from respgate.cli.codex import installation as codex
from respgate.cli.codex import provider, web_search
from respgate.cli.codex.environment import RUN_TOKEN
from respgate.cli.hooks import install as hooks
from respgate.cli.prompts import choose_model
from respgate.cli.tables import tell
from respgate.core.conversation import Json
from respgate.core.errors import invalid
from respgate.settings import disk

# The profile of `respgate codex`. Codex saves what the user picks with /model in the active
# profile. Without one it would go to config.toml, and plain `codex` would ask OpenAI for our model.
LOCAL_PROFILE = "respgate-local"
_HEADING = "# Written by `respgate connect`. It holds the gateway's token: keep it private.\n"
_AUTH_KEYS = (*provider.TOKEN_KEYS, *provider.sign_in_options(False))


def write_profile(
    client: Client, model: str | None, *, chatgpt: bool, search: bool | None = None
) -> None:
    path, base = codex.profile_file(codex.PROFILE), codex.user_config()
    document = _open(path)
    model, catalog = choose_model(client, model, [document, base], chatgpt=chatgpt)
    document.update(codex.review_override([document, base], catalog, model))
    web_search.save_answer(document, search, base)
    web_search.update_profile(document, catalog, base)
    if "model_catalog_json" in base:  # That file would win over the gateway's catalog.
        snapshot = path.with_name("respgate.catalog.json")
        codex.write_catalog(snapshot, catalog["models"])
        document["model_catalog_json"] = str(snapshot)
    _save(path, document, client, model, base, chatgpt=chatgpt)
    if codex.lookup(base, "profiles", codex.PROFILE) is not None:
        tell(f"Warning: Codex will refuse it until config.toml has no [profiles.{codex.PROFILE}].")
    tell(f"Next: codex -p {codex.PROFILE}")


def write_home(client: Client, model: str | None, folder: Path, *, chatgpt: bool) -> None:
    path = folder / "config.toml"
    if path.exists() and _HEADING not in disk.read_text(path):
        raise invalid(f"{path} is not respgate's, so it was left alone. Choose another folder.")
    document, bundled = _open(path), codex.codex_models("--bundled")
    built_in = [entry["slug"] for entry in bundled]
    model, catalog = choose_model(client, model, [document], chatgpt=chatgpt, also=built_in)
    codex.write_catalog(folder / "catalog.json", merged(catalog["models"], bundled))
    document["model_catalog_json"] = "catalog.json"
    web_search.update_profile(document, catalog, {})
    _save(path, document, client, model, {}, chatgpt=chatgpt)
    run = f"CODEX_HOME={shlex.quote(str(folder))} codex"
    tell(f"Next: {run} login, once, then {run}" if chatgpt else f"Next: {run}")


def save_local_choices(
    model: str, *, chatgpt: bool | None = None, search: bool | None = None
) -> None:
    """For `respgate codex`. None leaves a choice as it is."""
    path = codex.profile_file(LOCAL_PROFILE)
    document = codex.read_document(path)
    document["model"] = model
    web_search.save_answer(document, search, codex.user_config())
    if chatgpt is not None:
        if table := _sign_in_table(chatgpt):
            document.setdefault("model_providers", tomlkit.table(True))[codex.PROVIDER] = table
        else:
            document.get("model_providers", {}).pop(codex.PROVIDER, None)
    disk.write_private(path, tomlkit.dumps(document))


def _sign_in_table(chatgpt: bool) -> Json | None:
    """What the local profile keeps of that answer. A no is kept only to win over config.toml."""
    if chatgpt:
        return {"name": "respgate", "env_http_headers": {provider.KEY_HEADER: RUN_TOKEN}}
    if provider.passes_sign_in(provider.own_table([codex.user_config()])):
        return {"name": "respgate", "requires_openai_auth": False}
    return None


def follow_search_mode(name: str) -> None:
    """Takes our line out of the profile once the user has chosen another mode in config.toml."""
    path = codex.profile_file(name)
    document = codex.read_document(path)
    if web_search.hides_later_choice(document, codex.user_config()):
        del document["web_search"]
        disk.write_private(path, tomlkit.dumps(document))


def fit_to_config() -> None:
    """Keeps the profile working after a change of config.toml, which Codex merges it with."""
    path = codex.profile_file(codex.PROFILE)
    document = _open(path)
    table = provider.own_table([document.unwrap()])
    if document.get("model_provider") == codex.PROVIDER and (token := provider.token_of(table)):
        addresses = {key: table[key] for key in provider.addresses("") if key in table}
        chatgpt = bool(provider.sends_sign_in_to(document))
        _set_provider(path, document, addresses, token, codex.user_config(), chatgpt=chatgpt)
        _write(path, document)


def merged(ours: list[Json], bundled: list[Json]) -> list[Json]:
    """Our entries, then the built-in ones that the gateway cannot serve, hidden.

    Those that were hidden already are Codex's own helpers, such as its approval reviewer. They
    are left out, since Codex would call them; without them it uses the current model.
    """
    served = {entry["slug"] for entry in ours}
    others = [e for e in bundled if e["slug"] not in served and e.get("visibility") == "list"]
    hidden = {"visibility": "hide", "upgrade": None, "availability_nux": None}
    return ours + [e | hidden | {"priority": rank} for rank, e in enumerate(others, len(ours))]


def _open(path: Path) -> tomlkit.TOMLDocument:
    document = codex.read_document(path) if path.exists() else tomlkit.parse(_HEADING)
    tables = document.get("model_providers", {})
    if not (isinstance(tables, dict) and all(isinstance(t, dict) for t in tables.values())):
        raise invalid(
            f"{path}: model_providers must hold only tables. Correct it, or delete the file."
        )
    return document


def _write(path: Path, document: tomlkit.TOMLDocument) -> None:
    disk.write_private(path, tomlkit.dumps(document))
    provider.delete_unused_tokens(path, provider.active_table(document.unwrap()))


def _save(
    path: Path,
    document: tomlkit.TOMLDocument,
    client: Client,
    model: str,
    base: Json,
    *,
    chatgpt: bool,
) -> None:
    document["model"] = model
    named = [model, *codex.text_values("review_model", [document, base])[:1]]
    addresses = provider.addresses(client.url, named)
    _set_provider(path, document, addresses, client.token, base, chatgpt=chatgpt)
    on_lambda = client.on_lambda() is not None
    hooks.set_hint(cast(Json, provider.active_table(document)), on_lambda)
    hooks.set_hooks(document, path, on_lambda)
    _write(path, document)
    tell(f"Wrote {path}, for {model} at {client.url}.")


def _set_provider(
    path: Path,
    document: tomlkit.TOMLDocument,
    addresses: Json,
    token: str,
    base: Json,
    *,
    chatgpt: bool,
) -> None:
    """Writes a table that still leads to this gateway once Codex has merged `base` into it."""
    below, name = provider.own_table([base]), codex.PROVIDER
    if clash := _clash(below, chatgpt=chatgpt):
        below, name = {}, provider.SPARE_ID
        tell(
            f"Warning: [model_providers.{codex.PROVIDER}] in config.toml sets {clash}, so the "
            f"threads of `codex -p {codex.PROFILE}` resume only there. Elsewhere, fork them."
        )
    if chatgpt:
        auth = provider.token_beside_sign_in(token)
    elif "auth" in below:
        auth = provider.token_from_file(token, addresses.get("base_url", ""), path)
    else:
        auth = {"experimental_bearer_token": token}
    if not chatgpt and provider.passes_sign_in(below):
        auth |= provider.token_beside_sign_in(token) | provider.sign_in_options(False)
    document["model_provider"] = name
    tables = document.setdefault("model_providers", tomlkit.table(is_super_table=True))
    for table in (tables.get(codex.PROVIDER, {}), tables.setdefault(name, tomlkit.table())):
        for key in (key for key in _AUTH_KEYS if table is not tables[name] or key not in auth):
            table.pop(key, None)
        table.get("http_headers", {}).pop(provider.KEY_HEADER, None)
    if "http_headers" in auth:
        auth["http_headers"] = {**tables[name].get("http_headers", {}), **auth["http_headers"]}
    for key, value in (addresses | auth).items():
        tables[name][key] = tomlkit.value(codex.inline_toml(value))


def _clash(below: Json, *, chatgpt: bool) -> str | None:
    """A key of config.toml's table that the profile's can neither override nor live with."""
    if provider.passes_sign_in(below) and list(below.get("http_headers", ())) == [
        provider.KEY_HEADER
    ]:
        below = {
            k: v for k, v in below.items() if k not in ("http_headers", "requires_openai_auth")
        }
    unfit = provider.TOKEN_KEYS if chatgpt else ("env_key", "requires_openai_auth")
    return next((key for key in (*unfit, *provider.EXTRA_KEYS) if key in below), None)
