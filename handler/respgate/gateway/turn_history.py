"""A turn's history: what comes before its own input, and where the turn is kept afterwards.

What comes before is a stored chain, a thread that the WebSocket holds, or a conversation.
"""

import re

import msgspec
from msgspec import Raw

from respgate.core import limits
from respgate.core.conversation import Json, Notices
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError, invalid
from respgate.gateway import conversations, lost_reasoning
from respgate.gateway.context import RequestContext
from respgate.gateway.history import History, check_width
from respgate.gateway.offload import offload
from respgate.responses import ids, stored
from respgate.responses.request import Item, Params
from respgate.state.chains import Chain

# A stored format. A response in a conversation opens its stored items with one that stands for the
# conversation's first so many additions.
_LINK_TYPE = "respgate.conversation.v1"
_LINK = re.compile(rb'\[\{"type":"respgate\.conversation\.v1","id":"(\w+):(\d{1,8})"\},?')


async def load_history(
    context: RequestContext, params: Params, body: bytes, notices: Notices, *, keep: bool
) -> History:
    """Without `keep` the history is only read, as for a count."""
    stores, in_conversation = keep and params.store is not False, params.conversation_id
    held = context.held if keep and not stores else None
    copies = stores or bool(held) or (keep and bool(in_conversation))
    history = await context.stored_responses.own_input(params.input, body, copies=copies)
    history.stores = stores
    if stores or (keep and in_conversation):
        await context.runtime.chains.check_writable(history.size)
    if not context.codex:  # Codex returns every item whole.
        await lost_reasoning.restore(context, params, history, notices)
    own, earlier = history.items, []
    previous = params.previous_response_id
    in_memory = context.held.get(previous) if context.held and previous else None
    try:
        if in_memory:
            earlier = in_memory
        elif previous is not None:
            history.chain = await context.stored_responses.chain(previous, len(body))
            earlier = await _turns_of(context, history.chain)
        elif in_conversation:
            store = conversations.of(context)
            conversation = await store.get(in_conversation)
            conversations.check_count(len(own), "input")
            await store.check_room(conversation, history.size, len(own))
            log = await store.log(conversation)
            earlier = [_as_turn(await store.items(conversation, log.ids))]
            history.conversation = (conversation, log.length) if keep else None
    except GatewayError as error:
        error.param = error.param or ("conversation" if in_conversation else "previous_response_id")
        raise
    if earlier:
        history.earlier = earlier
        history.size += sum(map(len, earlier))
        if not history.chain or earlier is not history.chain.items:  # A chain checks its own.
            _check_size(history.size, earlier)
        history.items = await offload(history.size, lambda: _items_in(earlier, body)) + own
    if in_memory:
        _check_results(own, history.items)
        if stores:  # Its parent is not stored, so it starts a chain.
            history.new[:0] = [item for turn in earlier for item in msgspec.json.decode(turn)]
    if held:
        held.begin(earlier, history.new, history.size)
    return history


async def save_history(context: RequestContext, history: History, response: Json) -> None:
    link: list[Json] = []
    if history.conversation:
        conversation, length = history.conversation
        history.new = conversations.with_new_ids(history.new, response["id"])
        with context.runtime.chains.noting_failure(lambda: to_json(response)):
            await conversations.append(context, conversation, history.new + response["output"])
        link = [{"type": _LINK_TYPE, "id": f"{conversation.id}:{length}"}]
    if history.stores:
        history.new[:0] = link
        await context.stored_responses.save(history, response)
        if history.may_lose_reasoning:
            await lost_reasoning.remember(context, history, response)


async def input_items(context: RequestContext, response_id: str) -> dict[str, Raw]:
    """All that a stored response was made from, the earlier turns included."""
    turns = await _turns_of(context, await context.stored_responses.chain(response_id))
    return {
        item_id: item
        for turn in turns
        for item_id, item in stored.by_id(turn).items()
        if not ids.is_output_of(item_id, response_id)
    }


async def _turns_of(context: RequestContext, chain: Chain) -> list[bytes]:
    if not (link := _LINK.match(chain.items[0])):
        return chain.items
    store = conversations.of(context)
    conversation = await store.get(link[1].decode())
    log = await store.log(conversation, int(link[2]))
    before = _as_turn(await store.items(conversation, log.ids))
    return [before, b"[" + chain.items[0][link.end() :], *chain.items[1:]]


def _items_in(turns: list[bytes], body: bytes) -> list[Item]:
    check_width([*turns, body], "With its earlier turns, this request")
    return [item for turn in turns for item in stored.ITEMS.decode(turn)]


def _as_turn(items: dict[str, bytes]) -> bytes:
    return b"[%b]" % b",".join(items.values())


def _check_size(size: int, turns: list[bytes]) -> None:
    if size > limits.BODY_BYTES or (
        size > limits.VALUES and sum(map(limits.values_in, turns)) > limits.VALUES
    ):
        raise GatewayError(
            ErrorKind.TOO_LARGE,
            f"With its earlier turns, this request is over {limits.BODY_BYTES // limits.MIB} MiB "
            f"or {limits.VALUES:,} JSON values. Start a new thread.",
            param="input",
        )


def _check_results(own: list[Item], thread: list[Item]) -> None:
    """Open Responses has a WebSocket client learn this way that it is out of step."""
    calls = {item.call_id for item in thread if item.type and item.type.endswith("_call")}
    for index, item in enumerate(own):
        if item.type == "function_call_output" and item.call_id and item.call_id not in calls:
            param = f"input[{index}].call_id"
            raise invalid(f"`{param}` is not the id of a call in this thread.", param)
