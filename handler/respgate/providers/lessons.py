"""What a refusal teaches about a model whose facts we had wrong.

Codex would send the refused parameter or image again on every turn, and the thread would end.
"""

import re

from respgate.core.conversation import Image, Json, Request, Result
from respgate.core.errors import GatewayError, Kind
from respgate.core.model import Facts

_DENIAL = r"not support|n't support|unsupported|unrecognized|unknown|not permitted|no endpoints"
_BLIND = (
    r"image.inputs?\b|support (images|vision|multimodal)|not a multimodal|variant .?image_url"
    r"|image_url is only supported"
)


def from_refusal(error: GatewayError, request: Request, facts: Facts) -> Json:
    """A correction that changes the request, or nothing."""
    text = error.message.lower()
    if error.kind not in (Kind.REFUSED, Kind.UNKNOWN_MODEL):
        return {}
    if re.search(_BLIND, text) and facts.images and _has_image(request):
        return {"images": False}
    if "cache_control" in text and getattr(facts, "cache_marks", False):
        return {"cache_marks": False}
    if not re.search(_DENIAL, text):
        return {}
    if re.search(r"tool_?choice", text) and facts.tool_choices:
        # Structured output may be asked for through a forced call.
        return {"tool_choices": ()} if request.tool_choice.mode != "auto" or request.output else {}
    if re.search(r"temperature|top_p", text) and facts.sampling:
        return {"sampling": False} if (request.temperature, request.top_p) != (None, None) else {}
    if re.search(r"reasoning.effort|support thinking", text) and facts.efforts and request.effort:
        # A server that refuses one level names it; one that has no levels does not.
        others = tuple(effort for effort in facts.efforts if effort != request.effort)
        names_level = re.search(rf"\b{re.escape(request.effort)}\b", text)
        return {"efforts": others if names_level and others != facts.efforts else ()}
    if "response_format" in text and facts.structured != "none" and request.output:
        return {"structured": "none"}
    return {}


def _has_image(request: Request) -> bool:
    parts = [part for message in request.messages for part in message.parts]
    parts += [inner for part in parts if isinstance(part, Result) for inner in part.content]
    return any(isinstance(part, Image) for part in parts)
