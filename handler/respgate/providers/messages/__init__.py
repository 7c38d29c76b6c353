"""Anthropic Messages: Claude, directly or on Bedrock, and compatible servers."""

from collections.abc import Mapping

from respgate.core.conversation import Json, Notices, Request
from respgate.core.errors import GatewayError
from respgate.core.model import Model, Provider
from respgate.providers import claude_errors
from respgate.providers.adapter import Adapter, Decoder, Fetch, HttpRequest
from respgate.providers.lookups import ask_count
from respgate.providers.messages.decode import MessagesDecoder
from respgate.providers.messages.encode import encode
from respgate.providers.messages.facts import MessagesFacts
from respgate.providers.messages.listing import list_models

_COUNTED = ("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config")


class MessagesAdapter(Adapter[MessagesFacts]):
    facts_type = MessagesFacts

    def encode(
        self, request: Request, model: Model[MessagesFacts], notices: Notices
    ) -> HttpRequest:
        return _post(model, "/v1/messages", encode(request, model, notices))

    def decoder(self, request: Request, model: Model[MessagesFacts], sent: HttpRequest) -> Decoder:
        return MessagesDecoder(model.facts, sent)

    def classify(self, status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
        return claude_errors.corrected(super().classify(status, headers, body))

    async def list_models(self, provider: Provider, fetch: Fetch) -> dict[str, Json]:
        return await list_models(provider, fetch)

    async def count_tokens(
        self, request: Request, model: Model[MessagesFacts], fetch: Fetch
    ) -> int | None:
        body = {k: v for k, v in encode(request, model, set()).items() if k in _COUNTED}
        question = _post(model, "/v1/messages/count_tokens", body)
        return await ask_count(fetch, question, "input_tokens")


def _post(model: Model[MessagesFacts], path: str, body: Json) -> HttpRequest:
    facts, provider = model.facts, model.provider
    headers = {"anthropic-version": facts.api_version}
    if facts.betas:
        headers["anthropic-beta"] = ",".join(facts.betas)
    auth = None if provider.auth == "sigv4" else facts.key_header
    return HttpRequest(f"{provider.base_url}{facts.path_prefix}{path}", body, headers, auth)


ADAPTER = MessagesAdapter()
