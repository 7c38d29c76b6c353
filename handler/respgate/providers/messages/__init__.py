"""Anthropic Messages: Claude, directly or on Bedrock, and compatible servers."""

from collections.abc import Mapping

import msgspec

from respgate.core.conversation import Json, Notices, Request
from respgate.core.errors import GatewayError
from respgate.core.model import Model, Provider
from respgate.providers import bedrock, claude_errors
from respgate.providers.adapter import Adapter, Decoder, Fetch, HttpRequest
from respgate.providers.lookups import ask_count
from respgate.providers.messages import invoke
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
        facts, provider, body = model.facts, model.provider, encode(request, model, notices)
        if facts.route == "invoke":
            url = bedrock.url(provider.base_url, model.name, "invoke-with-response-stream")
            return HttpRequest(url, invoke.wrap(body, facts.betas))
        if facts.route == "bedrock":
            url = f"{provider.base_url}/anthropic/v1/messages"
            return HttpRequest(url, body, _headers(facts), "x-api-key")
        return HttpRequest(f"{provider.base_url}/v1/messages", body, _headers(facts))

    def decoder(self, request: Request, model: Model[MessagesFacts], sent: HttpRequest) -> Decoder:
        return MessagesDecoder(model.facts, sent)

    def classify(self, status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
        return claude_errors.corrected(super().classify(status, headers, body))

    async def list_models(self, provider: Provider, fetch: Fetch) -> dict[str, Json]:
        return await list_models(provider, fetch)

    async def count_tokens(
        self, request: Request, model: Model[MessagesFacts], fetch: Fetch
    ) -> int | None:
        facts, body = model.facts, encode(request, model, set())
        if facts.route != "messages":
            wrapped = msgspec.json.encode(invoke.wrap(body, facts.betas))  # It goes as base64.
            return await bedrock.count_tokens(model, {"invokeModel": {"body": wrapped}}, fetch)
        counted = {name: value for name, value in body.items() if name in _COUNTED}
        url = f"{model.provider.base_url}/v1/messages/count_tokens"
        question = HttpRequest(url, counted, _headers(facts))
        return await ask_count(fetch, question, "input_tokens")


def _headers(facts: MessagesFacts) -> dict[str, str]:
    headers = {"anthropic-version": facts.api_version}
    if facts.betas:
        headers["anthropic-beta"] = ",".join(facts.betas)
    return headers


ADAPTER = MessagesAdapter()
