"""Restores reasoning that a client sends by id alone, or leaves out, from its stored response.

Providers refuse, or answer worse, when a call returns without the signed reasoning behind it.
"""

import contextlib
import hashlib
from collections import deque
from itertools import groupby

import msgspec
from msgspec import Raw

from respgate.core.conversation import Json, Notices
from respgate.core.encoding import to_json
from respgate.core.errors import GatewayError
from respgate.gateway.context import RequestContext
from respgate.gateway.history import MOST_READS, History
from respgate.gateway.offload import offload
from respgate.responses import stored
from respgate.responses.request import ContentPart, Item, Params
from respgate.state.outlines import Outline, Outlines

_RANDOM_CHARACTERS = 13  # An id with so many different ones is no counter, such as `call_0`.


async def restore(context: RequestContext, params: Params, own: History, notices: Notices) -> None:
    """Changes `own`, which holds the request's own items and nothing before them."""
    reasoning = {at: item for at, item in enumerate(own.items) if item.type == "reasoning"}
    if reasoning:  # This client replays reasoning, so a call that has none never had any.
        bare = {at: item.id or "" for at, item in reasoning.items() if not item.encrypted_content}
        found = await context.stored_responses.find([*bare.values()][-MOST_READS:])
        for place, item_id in bare.items():
            if item := found.pop(item_id, None):  # Once, however often it is sent.
                own.put(place, item)
            else:
                notices.add("reasoning came without encrypted_content, and is not stored")
    elif params.previous_response_id is None and params.conversation is None:
        own.may_lose_reasoning = True
        if any(map(_is_call, own.items)):
            await _restore_before_calls(context, params, own, notices)
        spoken = [item for item in own.items if item.role == "assistant"]
        if await offload(own.size, lambda: any(map(_is_think_text, spoken))):
            notices.add("reasoning came as <think> text, which has no signature")


async def remember(context: RequestContext, history: History, response: Json) -> None:
    """Saves the outline of a stored response, if it has both reasoning and calls."""
    outline: Outline = []
    for item in response["output"]:
        if item["type"] == "reasoning" and "encrypted_content" in item:
            outline.append(("reasoning", item["id"]))
        elif "call_id" in item:
            outline.append(("call", item["call_id"]))
        elif item["type"] == "message":
            outline.append(("message", ""))
    if {"reasoning", "call"} <= {kind for kind, _ in outline}:
        call = next(item for item in response["output"] if "call_id" in item)
        names = _Names(response["instructions"], history.items)
        name = await offload(
            history.size, lambda: names.of(call["call_id"], call.get("name"), len(history.items))
        )
        with contextlib.suppress(GatewayError):  # The reply stands, and a replay gets a notice.
            await _outlines(context).save(name, outline, response["id"])


async def _restore_before_calls(
    context: RequestContext, params: Params, own: History, notices: Notices
) -> None:
    items = own.items
    outlines: dict[bytes, Outline] = {}
    if params.store is not False:  # A client that stores nothing has nothing to look up.
        runs, named = await offload(own.size, lambda: _named_runs(params.instructions_json, items))
        outlines = await _outlines(context).find([*named.values()][-MOST_READS:])
    if not outlines:
        notices.add("calls came without reasoning, and none is stored for them")
        return
    in_order = (outlines.get(name, ()) for name in named.values())
    wanted = [id for outline in in_order for kind, id in outline if kind == "reasoning"]
    found = await context.stored_responses.find(wanted)
    if len(found) < len(set(wanted)):
        notices.add("calls came without reasoning, and none is stored for them")
    merged: list[int | Raw] = []
    for run in runs:
        outline = outlines.pop(named.get(run[0], b""), [])  # Once, however often it is sent.
        is_whole = outline and all(id in found for kind, id in outline if kind == "reasoning")
        merged += _merged(run, items, outline, found) if is_whole else run
    own.size += sum(map(len, found.values()))
    own.items = [items[x] if isinstance(x, int) else stored.ITEM.decode(x) for x in merged]
    own.new = [
        own.new[x] if isinstance(x, int) else msgspec.json.decode(x) for x in merged if own.new
    ]


def _named_runs(instructions: Raw, items: list[Item]) -> tuple[list[list[int]], dict[int, bytes]]:
    """The places of each reply and of what comes between; and names, by a reply's first place."""
    names, named = _Names(instructions, items), {}
    runs = [[*run] for _, run in groupby(range(len(items)), lambda at: _is_reply(items[at]))]
    for run in runs:
        if call := next((items[at] for at in run if _is_call(items[at])), None):
            named[run[0]] = names.of(call.call_id or "", call.name, run[0])
    return runs, named


def _merged(
    run: list[int], items: list[Item], outline: Outline, found: dict[str, Raw]
) -> list[int | Raw]:
    """The places of the client's own items, and the reasoning, in the order of the response."""
    run = [at for at in run if not _is_think_text(items[at])]
    calls = {items[at].call_id: at for at in run if _is_call(items[at])}
    messages = deque(at for at in run if items[at].role == "assistant")
    merged: list[int | Raw] = []
    for kind, id in outline:
        if kind == "reasoning":
            merged.append(found[id])
        elif kind == "call" and id in calls:
            merged.append(calls.pop(id))
        elif kind == "message" and messages:
            merged.append(messages.popleft())
    placed = {at for at in merged if isinstance(at, int)}
    return [*merged, *(at for at in run if at not in placed)]


class _Names:
    """Names the replies of one thread, oldest first, by the first call of each.

    Some providers count their calls, so threads share ids. Such a name also depends on all that
    the model had been told, or one end user's reasoning could reach another's thread.
    """

    def __init__(self, instructions: Raw, items: list[Item]) -> None:
        self._items = items
        self._instructions = instructions
        self._told = hashlib.sha256()
        self._read = 0

    def of(self, call_id: str, tool: str | None, place: int) -> bytes:
        if (
            len(set(call_id.replace(tool or "", "").removeprefix("functions")))
            >= _RANDOM_CHARACTERS
        ):
            return call_id.encode()
        if not self._read:
            self._told = hashlib.sha256(to_json(msgspec.json.decode(self._instructions)))
        for item in self._items[self._read : place]:
            if not _is_reply(item):
                self._told.update(to_json((_parts(item), item.output, item.encrypted_content)))
        self._read = place
        return call_id.encode() + self._told.digest()


def _outlines(context: RequestContext) -> Outlines:
    runtime = context.runtime
    return Outlines(runtime.store, context.caller.id, runtime.limits.chain_days * 86_400)


def _parts(item: Item) -> list[ContentPart]:
    return [ContentPart(text=item.content)] if isinstance(item.content, str) else item.content or []


def _is_call(item: Item) -> bool:
    return bool(item.call_id and item.type and item.type.endswith("_call"))


def _is_reply(item: Item) -> bool:
    return (
        item.role == "assistant" or item.type in ("reasoning", "web_search_call") or _is_call(item)
    )


def _is_think_text(item: Item) -> bool:
    """Whether it is reasoning as pydantic-ai replays it to a model that it does not know."""
    parts = _parts(item) if item.role == "assistant" else ()
    text = (parts[0].text or "").strip() if len(parts) == 1 else ""
    return text.startswith("<think>") and text.endswith("</think>") and text.count("</think>") == 1
