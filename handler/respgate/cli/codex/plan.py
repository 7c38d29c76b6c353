"""`--chatgpt`: GPT models stay in Codex's picker, and go to the user's own ChatGPT plan.

The commands never read the sign-in. Codex holds it, renews it and sends it with each request.
"""

import shutil
import subprocess
from collections.abc import Iterable

from respgate.catalog.plan import CHATGPT, is_plan_name
from respgate.cli.codex import installation as codex
from respgate.cli.codex import provider
from respgate.cli.tables import tell
from respgate.core.conversation import Json
from respgate.core.errors import invalid
from respgate.net.addresses import is_loopback

_PREFIX = f"{CHATGPT}/"


def is_plan_model(name: str) -> bool:
    return name.startswith(_PREFIX) or is_plan_name(name)


def is_chosen(configs: Iterable[Json]) -> bool:
    """For a private gateway: as `setup` or `connect` left it."""
    table = provider.own_table(configs)
    return provider.passes_sign_in(table) and table.get("requires_openai_auth") is not False


def is_turned_on(configs: Iterable[Json]) -> bool:
    """The choice holds for as long as Codex is signed in."""
    return is_chosen(configs) and is_signed_in()


def is_signed_in() -> bool:
    if not (program := shutil.which("codex")):
        return False
    try:
        done = subprocess.run(
            [program, "login", "status"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=codex.SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return not done.returncode and "ChatGPT" in done.stdout + done.stderr


def require_sign_in() -> None:
    """Codex would otherwise pass on an OpenAI API key, or nothing, in the sign-in's place."""
    if not is_signed_in():
        raise invalid(
            "Codex is not signed in with ChatGPT. Run `codex login`, or use --no-chatgpt."
        )


def check_gateway(url: str) -> None:
    if is_loopback(url):
        return
    if not url.startswith("https:"):
        raise invalid("--chatgpt needs https://, or anyone on the network could read your sign-in.")
    tell("Your ChatGPT sign-in will pass through this gateway. Use only one that you trust.")


def with_plan_models(catalog: Json, named: Iterable[str] = ()) -> Json:
    """The gateway's catalog, then the GPT models that the installed Codex lists, and any named.

    The gateway lists the plan's models only for a request with the sign-in, which ours lack.
    """
    entries: list[Json] = catalog["models"]
    bundled = [e for e in codex.codex_models("--bundled") if e.get("visibility") == "list"]
    by_name = {entry["slug"]: entry for entry in bundled}
    for name in filter(is_plan_model, named):  # The plan may have newer models than this Codex.
        like = by_name.get(name.removeprefix(_PREFIX), bundled[0])
        by_name.setdefault(name, like | {"slug": name, "display_name": name})
    served = {entry["slug"] for entry in entries}
    added = (entry for name, entry in by_name.items() if name not in served)
    ranked = [entry | {"priority": rank} for rank, entry in enumerate(added, len(entries))]
    return catalog | {"models": entries + ranked}
