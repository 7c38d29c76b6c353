"""The gateway's settings, read from its secret and kept for a short while."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from botocore.exceptions import BotoCoreError, ClientError

from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError, misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, parse

log = logging.getLogger("respgate")

FRESH_SECONDS = 60
RETRY_SECONDS = 5
OUTAGE_SECONDS = 3600  # How long after the last good read an outage is ridden out.
MIN_TOKEN_LENGTH = 32
# The secret was deleted, or the role may no longer read it. That is a decision, not an outage.
_WITHDRAWN = frozenset(
    {
        "AccessDeniedException",
        "DecryptionFailure",
        "InvalidRequestException",
        "ResourceNotFoundException",
    }
)


def decode(text: str) -> dict[str, str]:
    """The settings in a JSON object. Hand-edited ones may hold numbers and booleans."""
    try:
        values = msgspec.json.decode(
            text.removeprefix("\ufeff"), type=dict[str, str | bool | int | float | None]
        )
    except msgspec.DecodeError:
        raise misconfigured(
            "The secret must be one JSON object of names and text values."
        ) from None
    return {
        name.strip(): value if isinstance(value, str) else to_json(value).decode()
        for name, value in values.items()
        if value is not None
    }


def overlay(environ: Mapping[str, str], values: Mapping[str, str]) -> Settings:
    """Settings from `values`, then the environment, which alone chooses the store."""
    merged = {**environ, **{name: values[name] for name in values if name != STORE}}
    if "AWS_ACCESS_KEY_ID" in values and "AWS_SESSION_TOKEN" not in values:
        merged.pop("AWS_SESSION_TOKEN", None)  # It is the role's, and valid only with its key.
    toml = merged.pop(CONFIG_KEY, None)
    return parse(merged, toml)


class SecretSettings:
    """Gives the same Settings object until the secret changes, or raises GatewayError."""

    def __init__(
        self,
        client: Any,
        arn: str,
        environ: Mapping[str, str],
        clock: Callable[[], float] = time.time,  # A monotonic clock may stop while Lambda freezes.
    ) -> None:
        self._client = client
        self._arn = arn
        self._environ = environ
        self._clock = clock
        self._text: str | None = None
        self._current: Settings | GatewayError = _unreachable()
        self._read_at = self._due = 0.0

    async def __call__(self) -> Settings:
        if self._clock() >= self._due:
            await self._refresh()
        if isinstance(self._current, GatewayError):
            raise self._current.with_traceback(None)
        return self._current

    async def _refresh(self) -> None:
        try:
            reply = await asyncio.to_thread(self._client.get_secret_value, SecretId=self._arn)
        except ClientError as error:
            self._failed(error.response["Error"].get("Code", ""))
        except BotoCoreError as error:
            self._failed(type(error).__name__)
        else:
            self._read_at = self._clock()
            self._adopt(reply.get("SecretString", ""))
        if isinstance(self._current, GatewayError):
            self._due = self._clock() + RETRY_SECONDS
        else:
            self._due = min(self._clock() + FRESH_SECONDS, self._read_at + OUTAGE_SECONDS)

    def _adopt(self, text: str) -> None:
        if text == self._text:
            return
        self._text = text
        try:
            values = decode(text)
            if len(values.get(TOKEN, "").strip()) < MIN_TOKEN_LENGTH:
                raise misconfigured(
                    f"{TOKEN} in the secret needs at least {MIN_TOKEN_LENGTH} "
                    "characters, because it is the only lock on a public URL."
                )
            self._current = overlay(self._environ, values)
        except GatewayError as error:
            # The old settings do not stand in: this change may have been meant to revoke a token.
            log.error("The secret is not valid.", extra={"error": error.message})
            self._current = error

    def _failed(self, cause: str) -> None:
        log.warning("The secret could not be read.", extra={"error": cause})
        if cause in _WITHDRAWN:
            error = misconfigured(f"The gateway can no longer read its secret ({cause}).")
            self._text, self._current = None, error
        elif self._clock() - self._read_at >= OUTAGE_SECONDS:
            self._text, self._current = None, _unreachable()


def _unreachable() -> GatewayError:
    message = "The gateway cannot reach Secrets Manager. Try again shortly."
    return GatewayError(ErrorKind.UNAVAILABLE, message, retry_after=RETRY_SECONDS)
