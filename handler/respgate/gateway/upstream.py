"""The one HTTP client for all providers. It adds credentials, and keeps them out of errors."""

import contextlib
import functools
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

import msgspec

from respgate.catalog.plan import is_plan
from respgate.core import limits
from respgate.core.encoding import json_buffer
from respgate.core.errors import Cause, ErrorKind, GatewayError
from respgate.core.model import Format, Provider
from respgate.gateway.plan.errors import PlanError, from_plan
from respgate.gateway.plan.sign_in import SignIn
from respgate.net.http import Client, Failure, NetworkError, Response
from respgate.providers import adapter_for, errors
from respgate.providers.adapter import HttpRequest
from respgate.providers.hosts.auth import Authenticator

HOPS_HEADER = "x-respgate-hops"
# The gateways that the request being served has passed through, for detecting a loop.
inbound_hops: ContextVar[tuple[str, ...]] = ContextVar("inbound_hops", default=())
# Starts a message of our own, and is replaced by the name of the provider.
PROVIDER_PLACEHOLDER = "{provider}"
NO_SIGN_IN = (
    "A ChatGPT plan needs a sign-in, and this request has none. "
    "Run `codex login`, and connect with --chatgpt."
)
_ERROR_BYTES = 2**16
_MESSAGE_CHARS = 2_000
_SHORTEST_SECRET = 4  # Shorter text would match ordinary words.
_KEY_LIKE = re.compile(r"\b(sk-|gsk_|xai-|AIza|ABSK|bedrock-api-key-)[\w*.+/=-]{8,}")
_ADVICE = {
    ErrorKind.PROVIDER_AUTH: "refused the gateway's credentials",
    ErrorKind.UNAUTHORIZED: "refused your sign-in",
    ErrorKind.QUOTA: "says that the quota or credit is used up",
    ErrorKind.UNKNOWN_MODEL: "does not know that model or route (see `respgate models`)",
}
_FAILURES = {
    Failure.UNSENDABLE: (ErrorKind.REFUSED, "has a URL, key or header that is not valid in HTTP."),
    Failure.UNREACHABLE: (ErrorKind.UPSTREAM, "could not be reached. Check its base URL."),
    Failure.PROXY: (
        ErrorKind.UPSTREAM,
        "could not be reached through the proxy. Check HTTPS_PROXY.",
    ),
    Failure.CERTIFICATE: (
        ErrorKind.REFUSED,
        "has an untrusted certificate. For a private CA, set SSL_CERT_FILE.",
    ),
    Failure.BROKEN: (ErrorKind.UPSTREAM, "broke off before its reply was whole."),
}
_CAUSES = {
    Failure.UNREACHABLE: Cause.UNREACHABLE,
    Failure.PROXY: Cause.PROXY,
    Failure.CERTIFICATE: Cause.CERTIFICATE,
    Failure.BROKEN: Cause.CUT_OFF,
}


class Upstream:
    def __init__(self) -> None:
        self.id = secrets.token_hex(6)
        self._client = Client()
        self._auth = Authenticator({})

    def use_settings(self, env: Mapping[str, str]) -> None:
        self._auth = Authenticator(env)

    def stream(
        self,
        provider: Provider,
        wire_format: Format,
        call: HttpRequest,
        sign_in: SignIn | None = None,
    ) -> contextlib.AbstractAsyncContextManager[Response]:
        """A successful reply whose body is still to be read. Every failure is a GatewayError.

        The request's `sign_in` is sent only if the provider is the ChatGPT plan.
        """
        if local := adapter_for(wire_format).local_reply(call):
            return contextlib.nullcontext(Response(200, {}, local))
        return self._open(provider, call, sign_in if is_plan(provider) else None)

    @contextlib.asynccontextmanager
    async def _open(
        self, provider: Provider, call: HttpRequest, sign_in: SignIn | None = None
    ) -> AsyncIterator[Response]:
        if is_plan(provider) and not sign_in:
            raise GatewayError(ErrorKind.FORBIDDEN, NO_SIGN_IN)
        body = b"" if call.body is None else json_buffer(call.body)
        headers: dict[str, str] = {}
        try:
            headers = await self._headers(provider, call, body)
            headers |= sign_in.request_headers if sign_in else {}
            async with self._client.request(call.method, call.url, headers, body) as response:
                if sign_in:
                    sign_in.note_reply(response.headers)
                if response.status >= 300:
                    raise await _status_error(response, sign_in)
                yield response
        except NetworkError as error:
            kind, problem = _FAILURES[error.failure]
            message = f"The provider {provider.name} {problem}"
            raise GatewayError(kind, message, cause=_CAUSES.get(error.failure)) from None
        except GatewayError as error:
            raise _for_client(error, provider, headers, sign_in) from None

    async def fetch(self, provider: Provider, call: HttpRequest) -> Any:
        async with self._open(provider, call) as response:
            try:
                return msgspec.json.decode(await response.read(limits.BODY_BYTES))
            except (ValueError, RecursionError):
                raise GatewayError(
                    ErrorKind.UPSTREAM, f"{PROVIDER_PLACEHOLDER} did not answer in JSON."
                ) from None

    async def close(self) -> None:
        await self._client.close()

    async def _headers(
        self, provider: Provider, call: HttpRequest, body: bytes | bytearray
    ) -> dict[str, str]:
        headers = {"user-agent": "respgate", "accept-encoding": "identity", **call.headers}
        headers[HOPS_HEADER] = ",".join((*inbound_hops.get(), self.id))
        if body:
            headers["content-type"] = "application/json"
        headers.update(provider.headers)
        return headers | await self._auth.headers(provider, call, headers, body)


async def _status_error(response: Response, sign_in: SignIn | None) -> GatewayError:
    if response.status < 400:
        message = (
            f"{PROVIDER_PLACEHOLDER} sent a redirect, which is not followed. Correct its base URL."
        )
        return GatewayError(ErrorKind.REFUSED, message, cause=Cause.WRONG_URL)
    body = b""
    with contextlib.suppress(NetworkError):  # The status alone still says enough.
        body = await response.read(_ERROR_BYTES)
    error = errors.from_response(response.status, response.headers, body)
    if error.kind is ErrorKind.UPSTREAM:
        error.cause = Cause.SERVER_ERROR
    if sign_in:
        text = functools.reduce(_redact, sign_in.secrets, body.decode(errors="replace"))
        return from_plan(error, response.status, sign_in.reply_headers, text.encode())
    return error


def _for_client(
    error: GatewayError, provider: Provider, sent: Mapping[str, str], sign_in: SignIn | None
) -> GatewayError:
    """The error with the provider's name, without its secrets, and only then cut to length."""
    # AWS quotes the signed request, session token and all, when it disagrees with a signature.
    session = sent.get("x-amz-security-token")
    own = (value.removeprefix("Bearer ") for _, value in provider.headers if len(value) > 11)
    message = error.message
    for secret in filter(
        None, (provider.key, session, *own, *(sign_in.secrets if sign_in else ()))
    ):
        message = _redact(message, secret)
    message = _KEY_LIKE.sub("[key]", message)[:_MESSAGE_CHARS]
    if not message.startswith(PROVIDER_PLACEHOLDER):
        kind = error.kind
        if sign_in and kind is ErrorKind.PROVIDER_AUTH:  # The gateway has no credentials there.
            kind = ErrorKind.UNAUTHORIZED
        message = f"{PROVIDER_PLACEHOLDER} {_ADVICE.get(kind, 'failed')}: {message}"
    message = message.replace(PROVIDER_PLACEHOLDER, f"The provider {provider.name}", 1)
    safe = GatewayError(
        error.kind, message, param=error.param, retry_after=error.retry_after, cause=error.cause
    )
    return PlanError(safe, error.reply) if isinstance(error, PlanError) else safe


def _redact(message: str, secret: str) -> str:
    """A body that was read only in part can end inside the secret, so that start goes too."""
    if len(secret) < _SHORTEST_SECRET:
        return message
    message = message.replace(secret, "[key]")
    for length in range(len(secret) - 1, _SHORTEST_SECRET - 1, -1):
        if message.endswith(secret[:length]):
            return message[:-length] + "[key]"
    return message
