"""Amazon Bedrock: its URLs, its event streams, and its two ways to serve Messages."""

import re
from collections.abc import Iterator
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.model import Model, ModelProfile
from respgate.providers import errors
from respgate.providers.adapter import EAGER, Fetch, HttpRequest, without_none
from respgate.providers.aws_eventstream import Frames
from respgate.providers.hosts import Framing, Host
from respgate.providers.lookups import ask_count

_PROFILE_PREFIX = re.compile(r"^(global|apac|us-gov|[a-z]{2})\.(?=[a-z0-9-]+\.)")
_EAGER_BETA = "fine-grained-tool-streaming-2025-05-14"


def url(base_url: str, name: str, action: str) -> str:
    return f"{base_url}/model/{quote(name, safe='')}/{action}"


async def count_tokens(model: Model[ModelProfile], prompt: Json, fetch: Fetch) -> int | None:
    # It counts for a model, and not for the inference profile that routes to it.
    address = url(model.provider.base_url, _PROFILE_PREFIX.sub("", model.name), "count-tokens")
    return await ask_count(fetch, HttpRequest(address, {"input": prompt}), "inputTokens")


def events(frames: Frames, data: bytes) -> Iterator[tuple[str | None, bytes]]:
    """The type and payload of each event that is now whole. A failure is raised."""
    for headers, body in frames.feed(data):
        if headers.get(":message-type") != "event":
            code = headers.get(":exception-type") or headers.get(":error-code") or ""
            payload = headers.get(":error-message") or msgspec.json.decode(body or b"{}")
            raise errors.from_payload(payload, code=str(code))
        yield headers.get(":event-type"), body


class BedrockMessages(Host):
    """Messages under /anthropic, for Claude 4.7 and later."""

    def request(self, model: Model[ModelProfile], standard: HttpRequest) -> HttpRequest:
        address = f"{model.provider.base_url}/anthropic/v1/messages"
        return replace(standard, url=address, auth="x-api-key")

    async def count_tokens(
        self, model: Model[ModelProfile], standard: HttpRequest, question: HttpRequest, fetch: Fetch
    ) -> int | None:
        body = to_json(_invoke_body(standard))  # Bytes are sent as base64.
        return await count_tokens(model, {"invokeModel": {"body": body}}, fetch)


class BedrockInvoke(BedrockMessages):
    """Messages inside InvokeModel, for Claude 4.6 and earlier."""

    def request(self, model: Model[ModelProfile], standard: HttpRequest) -> HttpRequest:
        address = url(model.provider.base_url, model.name, "invoke-with-response-stream")
        return HttpRequest(address, _invoke_body(standard))

    def framing(self) -> Framing:
        return _InvokeChunks()


def _invoke_body(standard: HttpRequest) -> Json:
    """The URL names the model and asks for a stream, and the headers move into the body."""
    body = {k: v for k, v in (standard.body or {}).items() if k not in ("model", "stream")}
    betas = tuple(filter(None, standard.headers.get("anthropic-beta", "").split(",")))
    if any(EAGER.keys() <= tool.keys() for tool in body.get("tools", ())):
        # InvokeModel rejects the tools' field, and takes the beta that the field replaced.
        body["tools"] = [{k: v for k, v in t.items() if k not in EAGER} for t in body["tools"]]
        betas = (*betas, _EAGER_BETA)
    return body | without_none(anthropic_version="bedrock-2023-05-31", anthropic_beta=betas or None)


class _Chunk(msgspec.Struct, gc=False):
    event: bytes = msgspec.field(name="bytes")


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class _InvokeChunks:
    def __init__(self) -> None:
        self._frames = Frames()

    def feed(self, data: bytes) -> Iterator[bytes]:
        for kind, payload in events(self._frames, data):
            if kind == "chunk":
                yield _decode_chunk(payload).event

    def end(self) -> list[bytes]:
        return []
