"""The built-in model. It repeats the last message at a known pace, to show that a path streams."""

import asyncio
from collections.abc import AsyncIterator, Iterator

import msgspec

from respgate.core.conversation import Json, Notices, Request, text_of
from respgate.core.encoding import to_json
from respgate.core.events import Event, Finish, TextDelta
from respgate.core.model import Model, ModelProfile, Provider
from respgate.core.usage import Usage
from respgate.providers.adapter import Adapter, Decoder, Fetch, HttpRequest
from respgate.transforms import tokens

PIECES = 20
GAP_SECONDS = 0.05


class EchoDecoder(Decoder):
    """Each chunk is one JSON string, since no network comes between that could split it."""

    def __init__(self, prompt_tokens: int) -> None:
        self._prompt_tokens = prompt_tokens
        self._characters = 0

    def feed(self, data: bytes) -> Iterator[Event]:
        text = msgspec.json.decode(data, type=str)
        self._characters += len(text)
        yield TextDelta(text)

    def end(self) -> Iterator[Event]:
        output = -(-self._characters // tokens.CHARS_PER_TOKEN)
        yield Finish("stop", Usage(input=self._prompt_tokens, output=output))


def _request(request: Request, model: Model[ModelProfile], notices: Notices) -> HttpRequest:
    return HttpRequest("", {"text": text_of(request.messages[-1].parts[-1:]) or "(no text)"})


async def _local_reply(sent: HttpRequest) -> AsyncIterator[bytes]:
    text = (sent.body or {})["text"]
    step = -(-len(text) // PIECES)
    for start in range(0, len(text), step):
        if start:
            await asyncio.sleep(GAP_SECONDS)
        yield to_json(text[start : start + step])


async def _list_models(provider: Provider, fetch: Fetch) -> dict[str, Json]:
    return {}


ADAPTER = Adapter(
    ModelProfile,
    encode=_request,
    decoder=lambda request, model, sent: EchoDecoder(tokens.estimate(request)),
    local_reply=_local_reply,
    list_models=_list_models,
)
