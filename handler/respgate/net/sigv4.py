"""Signs requests with AWS credentials, such as the function's own role."""

import asyncio
from collections.abc import Mapping
from typing import Any

from respgate.net.aws_session import aws_credentials

_RENEWAL_SECONDS = 16 * 60  # botocore starts to renew credentials 15 minutes before they expire.
_QUICK_BYTES = 2**18  # Hashing more than this would hold up other streams.


class NoCredentialsError(Exception):
    """Its message starts a sentence, and is safe to show."""


class Signer:
    """Keep one per service: it holds the credentials, which botocore renews as they expire."""

    def __init__(self, env: Mapping[str, str], service: str, region: str) -> None:
        self._env = env
        self._service = service
        self._region = region
        self._credentials: Any = None

    async def headers(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | bytearray
    ) -> dict[str, str]:
        """All of `headers`, and the signature's. `url` is percent-encoded, as it will be sent."""
        if self._may_block() or len(body) > _QUICK_BYTES:
            return await asyncio.to_thread(self._sign, method, url, headers, body)
        return self._sign(method, url, headers, body)

    def _may_block(self) -> bool:
        is_due = getattr(self._credentials, "refresh_needed", None)
        return self._credentials is None or bool(is_due and is_due(_RENEWAL_SECONDS))

    def _sign(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | bytearray
    ) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, headers=dict(headers), data=body)
        SigV4Auth(self._current(), self._service, self._region).add_auth(request)
        return dict(request.headers.items())

    def _current(self) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            self._credentials = self._credentials or aws_credentials(self._env, self._region)
            if self._credentials:
                return self._credentials.get_frozen_credentials()
            problem = "No AWS credentials were found"
        except (BotoCoreError, ClientError, RuntimeError) as error:
            # The message can quote a credential program's output, so only its kind is shown.
            problem = f"The AWS credentials cannot be loaded ({type(error).__name__})"
        raise NoCredentialsError(problem)
