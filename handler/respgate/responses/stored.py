"""A turn's items as they are stored and listed: whole, and each with an id."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import invalid
from respgate.responses import compaction, ids, local_tools, request

ITEM = msgspec.json.Decoder(request.Item)
ITEMS = msgspec.json.Decoder(list[request.Item])
# What a client may leave out of an item that it sends, and a listed item must have.
_DONE = {"status": "completed"}
_DEFAULTS: dict[str, Json] = {
    "message": _DONE,
    "reasoning": {"summary": []},
    "function_call": _DONE,
    "function_call_output": _DONE,
    "custom_tool_call": _DONE,
    "custom_tool_call_output": _DONE,
    "tool_search_call": _DONE,
    "tool_search_output": _DONE,
    **dict.fromkeys((*local_tools.CALLS, *local_tools.RESULTS), _DONE),
}


class _Body(Struct):
    input: str | list[Json] | None = None


class _Items(Struct):
    items: Raw = request.NULL


class _Label(Struct, gc=False):
    id: str
    type: str


_BODY = msgspec.json.Decoder(_Body)
_RAW_ITEMS = msgspec.json.Decoder(list[Raw])
_LABELS = msgspec.json.Decoder(list[_Label])


def raw_input(body: bytes) -> list[Json]:
    """The input of a valid request, with every field that the client sent."""
    sent = request.decode(_BODY, body.removeprefix(request.BOM)).input
    return [{"role": "user", "content": sent}] if isinstance(sent, str) else sent or []


def items_as_input(body: bytes) -> bytes:
    """A valid body that has `items`, as one that has them as `input`."""
    return to_json({"input": msgspec.json.decode(body, type=_Items).items})


def completed(items: list[Json], response_id: str) -> list[Json]:
    return [_completed(item, response_id, index) for index, item in enumerate(items)]


def as_turn(new: list[Json], response: Json) -> bytes:
    """A request's own items and its response's, as they are kept."""
    return to_json(completed(new, response["id"]) + response["output"])


def by_id(turn: bytes) -> dict[str, Raw]:
    """A stored turn's items. One sent twice appears once, or paging past it would loop."""
    labelled = zip(_LABELS.decode(turn), _RAW_ITEMS.decode(turn), strict=True)
    return {label.id: item for label, item in labelled if label.type != compaction.TRIGGER}


def page(items: dict[str, Raw], query: Mapping[str, str]) -> Json:
    """One page of `GET /responses/{id}/input_items`."""
    rest, limit = ids_after([*items], query)
    return listing(
        {item_id: items[item_id] for item_id in rest[:limit]}, has_more=len(rest) > limit
    )


def ids_after(item_ids: list[str], query: Mapping[str, str]) -> tuple[list[str], int]:
    """The ids from the start of the page that `query` asks for, in its order; and its length."""
    limit, order = query.get("limit", "20"), query.get("order", "desc")
    if not (limit.isdecimal() and len(limit) < 4 and 1 <= int(limit) <= 100):
        raise invalid("`limit` must be from 1 to 100.", "limit")
    if order not in ("asc", "desc"):
        raise invalid("`order` must be asc or desc.", "order")
    rest = item_ids if order == "asc" else item_ids[::-1]
    if after := query.get("after"):
        if after not in rest:
            raise invalid("`after` is not the id of an item in this list.", "after")
        rest = rest[rest.index(after) + 1 :]
    return rest, int(limit)


def listing(items: Mapping[str, object], *, has_more: bool) -> Json:
    shown = [*items]
    return {
        "object": "list",
        "data": [*items.values()],
        "first_id": shown[0] if shown else "",
        "last_id": shown[-1] if shown else "",
        "has_more": has_more,
    }


def _completed(item: Json, response_id: str, index: int) -> Json:
    kind = "message" if item.get("type") is None else item["type"]
    item = _with_defaults(item, _DEFAULTS.get(kind, {})) | {"type": kind}
    item["id"] = item.get("id") or ids.item_id(response_id, kind, index, is_input=True)
    if kind == "message":
        content = item.get("content")
        parts = [{"text": content}] if isinstance(content, str) else content or []
        item["content"] = [_completed_part(part, item["role"]) for part in parts]
    return item


def _completed_part(part: Json, role: str) -> Json:
    if part.get("text") is None:
        is_image = part.get("type") == "input_image"
        return _with_defaults(part, {"detail": "auto"}) if is_image else part
    if role == "assistant":
        return _with_defaults(part, {"annotations": []}) | {"type": "output_text"}
    return part | {"type": "input_text"}


def _with_defaults(fields: Json, defaults: Json) -> Json:
    return fields | {name: value for name, value in defaults.items() if fields.get(name) is None}
