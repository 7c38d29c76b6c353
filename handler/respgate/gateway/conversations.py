"""Conversations as the Responses API has them: items with ids, added whole and listed in pages."""

from collections.abc import Mapping

from msgspec import Raw

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError
from respgate.gateway import lost_reasoning
from respgate.gateway.context import RequestContext
from respgate.gateway.offload import offload
from respgate.responses import ids, stored
from respgate.responses.request import Item, Params
from respgate.responses.translate import translate
from respgate.state.conversations import Conversation, Conversations

MOST_ADDED = 1_000  # Items from one request. Their ids must fit in one row.


def of(context: RequestContext) -> Conversations:
    return Conversations(context.runtime.store, context.caller.id)


def check_count(count: int, param: str) -> None:
    if count > MOST_ADDED:
        message = f"One request can add at most {MOST_ADDED:,} items to a conversation."
        raise GatewayError(ErrorKind.TOO_LARGE, message, param=param)


async def checked_items(context: RequestContext, sent: list[Item], body: bytes) -> list[Json]:
    """The `items` of a request's body, ready to add. One bad item would fail every later turn."""
    check_count(len(sent), "items")
    try:
        own = await context.stored_responses.own_input(
            sent, stored.items_as_input(body), copies=True
        )
        await lost_reasoning.restore(context, Params(conversation=""), own, set())
        await offload(own.size, lambda: translate(Params(), own.items, set()))
    except GatewayError as error:
        error.message = error.message.replace("`input[", "`items[")
        error.param = error.param and error.param.replace("input", "items", 1)
        raise
    return with_new_ids(own.new, ids.new_response_id())


def with_new_ids(items: list[Json], response_id: str) -> list[Json]:
    """A client's ids may repeat, and those in a conversation must not."""
    for item in items:
        old = item.pop("id", None)
        if item.get("type") == "local_shell_call_output":  # Its `id` can be its call's.
            item["call_id"] = item.get("call_id") or old
    return stored.completed(items, response_id)


async def append(context: RequestContext, conversation: Conversation, items: list[Json]) -> None:
    await of(context).append(conversation, {item["id"]: to_json(item) for item in items})


async def page(
    context: RequestContext, conversation: Conversation, query: Mapping[str, str]
) -> Json:
    """Reads only as many items as the page needs."""
    store = of(context)
    rest, limit = stored.ids_after((await store.log(conversation)).ids, query)
    found: dict[str, bytes] = {}
    for start in range(0, len(rest), limit + 1):
        found |= await store.items(conversation, rest[start : start + limit + 1])
        if len(found) > limit:
            break
    shown = {item_id: Raw(found[item_id]) for item_id in [*found][:limit]}
    return stored.listing(shown, has_more=len(found) > limit)
