"""Puts a provider's credentials on a request, in the way that its host asks for."""

from collections.abc import Mapping

from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.model import Provider
from respgate.net.sigv4 import NoCredentialsError, Signer
from respgate.providers.adapter import HttpRequest

_AWS_ADVICE = "Set AWS_BEARER_TOKEN_BEDROCK, or give the gateway an AWS profile, keys or a role."


class Authenticator:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._signers: dict[str, Signer] = {}  # By region.

    async def headers(
        self,
        provider: Provider,
        call: HttpRequest,
        headers: Mapping[str, str],
        body: bytes | bytearray,
    ) -> dict[str, str]:
        """The headers to add, in lower case. A signature covers `headers` and `body`."""
        if provider.auth == "sigv4":
            region = provider.region or ""
            if region not in self._signers:
                self._signers[region] = Signer(self._env, "bedrock", region)
            try:
                signed = await self._signers[region].headers(call.method, call.url, headers, body)
            except NoCredentialsError as error:
                raise GatewayError(ErrorKind.PROVIDER_AUTH, f"{error}. {_AWS_ADVICE}") from None
            return {name.lower(): value for name, value in signed.items()}
        if not provider.key:
            return {}
        auth = call.auth or provider.auth
        return (
            {"authorization": f"Bearer {provider.key}"}
            if auth == "bearer"
            else {auth: provider.key}
        )
