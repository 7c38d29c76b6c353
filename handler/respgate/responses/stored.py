"""A turn's items as they are stored and listed: whole, and each with an id."""

import msgspec
from msgspec import Struct

from respgate.core.conversation import Json
from respgate.core.errors import invalid
from respgate.responses import ids, request

_HAS_STATUS = ("message", "function_call", "function_call_output", "custom_tool_call_output")
ITEMS = msgspec.json.Decoder(list[request.Item])


class _Body(Struct):
    input: str | list[Json] | None = None


_BODY = msgspec.json.Decoder(_Body)


def raw_input(body: bytes) -> list[Json]:
    """The input of a valid request, with every field that the client sent."""
    sent = request.decode(_BODY, body.removeprefix(request.BOM)).input
    return [{"role": "user", "content": sent}] if isinstance(sent, str) else sent or []


def completed(items: list[Json], response_id: str) -> list[Json]:
    return [_completed(item, response_id, index) for index, item in enumerate(items)]


def page(items: list[Json], query: dict[str, str]) -> Json:
    """One page of `GET /responses/{id}/input_items`."""
    limit, order = query.get("limit", "20"), query.get("order", "desc")
    if not (limit.isdecimal() and len(limit) < 4 and 1 <= int(limit) <= 100):
        raise invalid("`limit` must be from 1 to 100.", "limit")
    if order not in ("asc", "desc"):
        raise invalid("`order` must be asc or desc.", "order")
    # A client may send one item twice, and a cursor must not lead back to the first copy.
    items = list({item["id"]: item for item in items}.values())
    if order == "desc":
        items.reverse()
    if after := query.get("after"):
        places = {item["id"]: index for index, item in enumerate(items)}
        if after not in places:
            raise invalid("`after` is not the id of an input item of this response.", "after")
        items = items[places[after] + 1 :]
    data = items[: int(limit)]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else "",
        "last_id": data[-1]["id"] if data else "",
        "has_more": len(items) > len(data),
    }


def _completed(item: Json, response_id: str, index: int) -> Json:
    kind = item.get("type") or "message"
    item = item | {"type": kind}
    item["id"] = item.get("id") or ids.item_id(response_id, kind, index, is_input=True)
    if kind in _HAS_STATUS:
        item["status"] = item.get("status") or "completed"
    if kind == "message":
        content = item.get("content") or []
        parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        item["content"] = [_completed_part(part, item["role"]) for part in parts]
    return item


def _completed_part(part: Json, role: str) -> Json:
    if role == "assistant" and "text" in part:
        return {"annotations": []} | part | {"type": "output_text"}
    return {"detail": "auto"} | part if part["type"] == "input_image" else part
