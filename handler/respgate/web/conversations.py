"""The `/conversations` routes."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import invalid
from respgate.gateway import conversations
from respgate.gateway.context import RequestContext
from respgate.responses import stored
from respgate.responses.request import BOM, Item, decode
from respgate.state.conversations import Conversation
from respgate.state.ledger import Caps
from respgate.web.auth import context_of
from respgate.web.body import read_body
from respgate.web.replies import json_reply

# OpenAI's limits.
_Name, _Value = Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]


class _Fields(Struct):
    items: list[Item] | None = None
    metadata: Annotated[dict[_Name, _Value], Meta(max_length=16)] | None = None  # type: ignore[valid-type]


async def create(request: Request) -> Response:
    context = context_of(request.scope)
    fields, body = await _read(request)
    items = await conversations.checked_items(context, fields.items or [], body)
    conversation = await conversations.of(context).create(fields.metadata or {})
    await conversations.append(context, conversation, items)
    return _described(conversation)


async def retrieve(request: Request) -> Response:
    return _described((await _find(request))[1])


async def update(request: Request) -> Response:
    fields, _ = await _read(request)
    context, conversation = await _find(request)
    conversation = replace(conversation, metadata=fields.metadata or {})
    await conversations.of(context).update(conversation)
    return _described(conversation)


async def delete(request: Request) -> Response:
    id = request.path_params["id"]
    await conversations.of(context_of(request.scope)).delete(id)
    return json_reply({"id": id, "object": "conversation.deleted", "deleted": True})


async def add_items(request: Request) -> Response:
    fields, body = await _read(request)
    if fields.items is None:
        raise invalid("`items` is required.", "items")
    context, conversation = await _find(request)
    items = await conversations.checked_items(context, fields.items, body)
    size = len(to_json(items))
    await conversations.of(context).check_room(conversation, size, len(items))
    await conversations.append(context, conversation, items)
    return json_reply(stored.listing({item["id"]: item for item in items}, has_more=False))


async def list_items(request: Request) -> Response:
    return json_reply(await conversations.page(*await _find(request), request.query_params))


async def retrieve_item(request: Request) -> Response:
    context, conversation = await _find(request)
    item = await conversations.of(context).item(conversation, request.path_params["item"])
    return json_reply(Raw(item))


async def delete_item(request: Request) -> Response:
    context, conversation = await _find(request)
    await conversations.of(context).delete_item(conversation, request.path_params["item"])
    return _described(conversation)


async def _read(request: Request) -> tuple[_Fields, bytes]:
    """The body of a request that adds to the store, which a key whose cap is used up may not."""
    context = context_of(request.scope)
    await context.runtime.ledger.check(context.caller, Caps())
    body = await read_body(request.receive, context.headers)
    body = body.removeprefix(BOM).strip() or b"{}"
    return decode(msgspec.json.Decoder(_Fields), body), body


async def _find(request: Request) -> tuple[RequestContext, Conversation]:
    context = context_of(request.scope)
    return context, await conversations.of(context).get(request.path_params["id"])


def _described(conversation: Conversation) -> Response:
    fields: Json = {"created_at": conversation.created_at, "metadata": conversation.metadata}
    return json_reply({"id": conversation.id, "object": "conversation", **fields})


ROUTES = [
    Route("/conversations", create, methods=["POST"]),
    Route("/conversations/{id}", retrieve, methods=["GET"]),
    Route("/conversations/{id}", update, methods=["POST"]),
    Route("/conversations/{id}", delete, methods=["DELETE"]),
    Route("/conversations/{id}/items", add_items, methods=["POST"]),
    Route("/conversations/{id}/items", list_items, methods=["GET"]),
    Route("/conversations/{id}/items/{item}", retrieve_item, methods=["GET"]),
    Route("/conversations/{id}/items/{item}", delete_item, methods=["DELETE"]),
]
