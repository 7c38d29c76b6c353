"""The models and inference profiles that Bedrock's control plane lists for a region."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import Struct

from respgate.core.conversation import Json
from respgate.core.model import Provider
from respgate.providers.adapter import Fetch, HttpRequest
from respgate.providers.lookups import MAX_PAGES, read_entries, read_page

_RUNTIME_HOST = re.compile(r"(?<=^https://bedrock)-runtime(?=(-fips)?\.[a-z0-9-]+\.amazonaws\.com)")


class _Lifecycle(Struct, rename="camel"):
    start_of_life_time: str | float | None = None


class _Foundation(Struct, rename="camel"):
    model_id: str
    input_modalities: list[str] = []
    output_modalities: list[str] = []
    response_streaming_supported: bool | None = None
    inference_types_supported: list[str] = []
    model_lifecycle: _Lifecycle | None = None

    @property
    def chats(self) -> bool:
        speaks = "TEXT" in self.input_modalities and self.output_modalities == ["TEXT"]
        return speaks and bool(self.response_streaming_supported)

    @property
    def released(self) -> str:
        return str((self.model_lifecycle or _Lifecycle()).start_of_life_time or "")


class _Foundations(Struct, rename="camel"):
    model_summaries: list[Any] = []


class _Target(Struct, rename="camel"):
    model_arn: str = ""


class _Profile(Struct, rename="camel"):
    inference_profile_id: str
    models: list[_Target] = []


class _Profiles(Struct, rename="camel"):
    inference_profile_summaries: list[Any] = []
    next_token: str | None = None


async def list_models(provider: Provider, fetch: Fetch) -> dict[str, Json]:
    """Only names that can be called: a recent model is reached through its profiles alone."""
    base_url = _RUNTIME_HOST.sub("", provider.base_url)
    listed = read_page(await fetch(HttpRequest(f"{base_url}/foundation-models")), _Foundations)
    foundations = read_entries(listed.model_summaries, _Foundation)
    models = {model.model_id: model for model in foundations if model.chats}
    names = {
        name: model
        for name, model in models.items()
        if "ON_DEMAND" in model.inference_types_supported
    }
    query: Json = {"maxResults": 1000}
    for _ in range(MAX_PAGES):
        url = f"{base_url}/inference-profiles?{urlencode(query, quote_via=quote)}"
        page = read_page(await fetch(HttpRequest(url)), _Profiles)
        for profile in read_entries(page.inference_profile_summaries, _Profile):
            for target in profile.models:
                if model := models.get(target.model_arn.rpartition("/")[2]):
                    names[profile.inference_profile_id] = model
        if not page.next_token:
            break
        query["nextToken"] = page.next_token
    newest = sorted(names.items(), key=lambda entry: entry[1].released, reverse=True)
    return {name: {"images": "IMAGE" in model.input_modalities} for name, model in newest}
