"""One request's ChatGPT sign-in. It lives as long as that request's context, and nowhere else."""

import hashlib
from collections.abc import Mapping

from respgate.catalog.plan import CHATGPT, is_plan_name

_ACCOUNT = "chatgpt-account-id"
# The starts of header names. These are Codex's own, which it would also send the plan directly.
_TO_PLAN = (
    *("authorization", "originator", "user-agent", "version", "accept", "session-id", "thread-id"),
    *("chatgpt-", "openai-", "x-codex-", "x-openai-", "x-oai-", "x-client-request-id"),
)
_FROM_PLAN = ("x-codex-", "x-models-etag", "x-openai-authorization-error", "openai-model", "etag")
_LIMITS = ("-used-percent", "-window-minutes", "-reset-at", "-limit-name")
LITE_HEADER = "x-openai-internal-codex-responses-lite"
_NOT_FORWARDED = (LITE_HEADER, "accept-encoding")  # The first goes only with a relayed body.


class SignIn:
    def __init__(self, bearer: str, headers: Mapping[str, str]) -> None:
        self.secrets = (bearer, headers[_ACCOUNT])  # To be kept out of errors.
        # Members of a workspace share an account id, so only the bearer tells them apart.
        self.digest = hashlib.sha256(bearer.encode()).hexdigest()[:16]
        self.request_headers = {
            name: value
            for name, value in headers.items()
            if name.startswith(_TO_PLAN) and name not in _NOT_FORWARDED and _is_plain(value)
        }
        self.reply_headers: dict[str, str] = {}  # Of the plan's latest reply, for Codex.

    def note_reply(self, headers: Mapping[str, str]) -> None:
        named = ((name.lower(), value) for name, value in headers.items())
        self.reply_headers = {
            name: value
            for name, value in named
            if (name.startswith(_FROM_PLAN) or name.endswith(_LIMITS)) and _is_plain(value)
        }

    def turn_headers(self, requested: str, asked: str, spend: dict[str, str]) -> dict[str, str]:
        """Codex keeps one set of limits from a reply, so the plan's take the place of `spend`.

        `requested` is the client's name for the model, and `asked` is the id of the last one tried.
        """
        headers = {name: value for name, value in self.reply_headers.items() if name != "etag"}
        provider, _, model = asked.partition("/")
        is_rerouted = provider == CHATGPT and headers.get("openai-model") != model
        if not (is_plan_name(requested) or is_rerouted):
            headers.pop("openai-model", None)  # Codex would take an alias's model for a downgrade.
        return headers if any(name.endswith(_LIMITS) for name in headers) else spend | headers


def read_sign_in(bearer: str, headers: Mapping[str, str]) -> SignIn | None:
    """Codex sends no account id with an API key, which is not the plan's to see."""
    return SignIn(bearer, headers) if bearer and headers.get(_ACCOUNT) else None


def _is_plain(value: str) -> bool:
    return value.isascii() and value.isprintable()
