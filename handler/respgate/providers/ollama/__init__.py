"""Ollama's own chat API. Its compatible endpoint cannot set the window or stop truncation."""

from collections.abc import Mapping

from respgate.core.conversation import Json, Notices, Request
from respgate.core.errors import GatewayError, Kind
from respgate.core.model import Model, Provider
from respgate.providers.adapter import Adapter, Decoder, Fetch, HttpRequest
from respgate.providers.ollama.decode import OllamaDecoder
from respgate.providers.ollama.encode import encode
from respgate.providers.ollama.facts import OllamaFacts
from respgate.providers.ollama.models import list_models


class OllamaAdapter(Adapter[OllamaFacts]):
    facts_type = OllamaFacts

    def encode(self, request: Request, model: Model[OllamaFacts], notices: Notices) -> HttpRequest:
        return HttpRequest(f"{_api(model.provider)}/chat", encode(request, model))

    def decoder(self, request: Request, model: Model[OllamaFacts], sent: HttpRequest) -> Decoder:
        return OllamaDecoder()

    def classify(self, status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
        error = super().classify(status, headers, body)
        if error.kind is Kind.THROTTLED and "usage limit" in error.message:  # Ollama's cloud.
            return GatewayError(Kind.QUOTA, error.message)
        return error

    async def list_models(self, provider: Provider, fetch: Fetch) -> dict[str, Json]:
        return await list_models(_api(provider), fetch)


def _api(provider: Provider) -> str:
    return f"{provider.base_url.removesuffix('/v1')}/api"


ADAPTER = OllamaAdapter()
