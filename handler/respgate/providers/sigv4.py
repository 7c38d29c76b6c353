"""Signs requests to Bedrock with AWS credentials, such as the function's own role."""

import threading
from collections.abc import Mapping
from typing import Any

from respgate.core.aws_session import aws_session
from respgate.core.errors import GatewayError, Kind

_SERVICE = "bedrock"
_ADVICE = "Set AWS_BEARER_TOKEN_BEDROCK, or give the gateway an AWS profile, keys or a role."


class Signer:
    """Keep one per provider: it holds the credentials, which botocore renews as they expire."""

    def __init__(self, env: Mapping[str, str], region: str) -> None:
        self._env = env
        self._region = region
        self._credentials: Any = None
        self._lock = threading.Lock()

    def headers(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """All of `headers`, and the signature's. It can block, so call it off the event loop.

        `url` is percent-encoded, exactly as it will be sent.
        """
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, headers=dict(headers), data=body)
        SigV4Auth(self._current(), _SERVICE, self._region).add_auth(request)
        return dict(request.headers.items())

    def _current(self) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with self._lock:
                if self._credentials is None:
                    session = aws_session(self._env, region=self._region)
                    self._credentials = session.get_credentials()
            if self._credentials is not None:
                return self._credentials.get_frozen_credentials()
            problem = "No AWS credentials were found for Bedrock."
        except (BotoCoreError, ClientError, RuntimeError) as error:
            # The message can quote a credential program's output, so only its kind is shown.
            problem = f"The AWS credentials for Bedrock cannot be loaded ({type(error).__name__})."
        raise GatewayError(Kind.PROVIDER_AUTH, f"{problem} {_ADVICE}")
