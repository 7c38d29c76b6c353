"""Chat Completions: OpenRouter, DeepSeek, vLLM and every compatible server."""

from respgate.core.conversation import Json, Notices, Request
from respgate.core.model import Model, Provider
from respgate.providers.adapter import Adapter, Decoder, Fetch, HttpRequest
from respgate.providers.chat.decode import ChatDecoder
from respgate.providers.chat.encode import cache_key, encode
from respgate.providers.chat.facts import ChatFacts
from respgate.providers.listing import list_compatible


class ChatAdapter(Adapter[ChatFacts]):
    facts_type = ChatFacts

    def encode(self, request: Request, model: Model[ChatFacts], notices: Notices) -> HttpRequest:
        url, header = f"{model.provider.base_url}/chat/completions", model.facts.cache_key_header
        headers = {header: cache_key(request)} if header else {}
        return HttpRequest(url, encode(request, model), headers)

    def decoder(self, request: Request, model: Model[ChatFacts], sent: HttpRequest) -> Decoder:
        return ChatDecoder(model.facts)

    async def list_models(self, provider: Provider, fetch: Fetch) -> dict[str, Json]:
        return await list_compatible(provider, fetch)


ADAPTER = ChatAdapter()
