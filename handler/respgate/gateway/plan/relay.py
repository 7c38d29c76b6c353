"""Sends Codex's own request to the plan, without what the gateway or another model put in it.

The plan's models are trained on Codex's exact dialect, so nothing here is translated. As with a
translation, the same history gives the same bytes, and a longer one only adds to them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from respgate.core.conversation import (
    Json,
    Notices,
    ProviderState,
    Request,
    Text,
    ToolResult,
    text_of,
)
from respgate.core.encoding import to_json
from respgate.core.model import Model
from respgate.gateway.codex.display import take_notices
from respgate.gateway.context import RequestContext
from respgate.gateway.model_call import ModelCall
from respgate.gateway.plan.sign_in import LITE_HEADER
from respgate.gateway.prepare import PreparedTurn
from respgate.providers.adapter import HttpRequest, read_state
from respgate.providers.responses.decode import ResponsesDecoder
from respgate.providers.responses.items import CarriedItem
from respgate.providers.responses.tools import Toolbox
from respgate.responses import carrier, compaction, ids, request, stored, tool_records
from respgate.responses.carrier import Carried, Summary
from respgate.responses.reminders import reminder
from respgate.responses.request import Item, Params, references_in

_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_ITEMS = msgspec.json.Decoder(list[Raw])
# The gateway answers for these itself. `type` and `generate` are a WebSocket message's.
_OURS = ("previous_response_id", "conversation", "type", "generate", "stream_id")
# On a WebSocket, this key stands for the header.
_LITE_METADATA = f'"ws_request_header_{LITE_HEADER.replace("-", "_")}"'.encode()
_CALLS = ("function_call", "custom_tool_call")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_CIPHERTEXT = "gAAAA"  # How OpenAI's begins.
_ASK_FOR_SUMMARY = text_of(compaction.ask(Request()).messages[0].parts)


class Relay:
    """For one turn. `earlier` holds the turns that a WebSocket's request continues."""

    def __init__(
        self,
        body: bytes,
        earlier: Iterable[bytes],
        headers: Mapping[str, str],
        translated: Request,
        notices: Notices,
    ) -> None:
        self._body, self._earlier = body, earlier
        self._is_lite = LITE_HEADER in headers
        self._messages = len(translated.messages)
        self._notices = notices

    def call(self, asked: Request, model: Model[Any], *, without_state: bool) -> ModelCall:
        """`asked` is the translated request, with any words that the gateway has added since."""
        fields = _FIELDS.decode(self._body.removeprefix(request.BOM))
        given = [item for turn in self._earlier for item in _ITEMS.decode(turn)]
        given += _items(fields.get("input", request.NULL))
        items = _PlanHistory(model.origin, self._notices).read(given, without_state=without_state)
        items += [_message("user", text) for text in self._added_words(asked)]
        body: Json = {name: value for name, value in fields.items() if name not in _OURS}
        body |= {"model": model.name, "input": items, "stream": True, "store": False}
        is_lite = self._is_lite or _LITE_METADATA in bytes(fields.get("client_metadata", b""))
        headers = {LITE_HEADER: "true"} if is_lite else {}
        sent = HttpRequest(f"{model.provider.base_url}/responses", body, headers)
        decoder = ResponsesDecoder(Toolbox(asked, model.profile))
        decoder.notices = self._notices
        return ModelCall(asked, model, sent, decoder)

    def _added_words(self, asked: Request) -> Iterator[str]:
        """Words that insist on a summary, and what a search found before a failover."""
        for message in asked.messages[self._messages :]:
            if results := [text_of(p.content) for p in message.parts if type(p) is ToolResult]:
                yield _found(results)
            if message.role == "user":
                yield from (part.text for part in message.parts if type(part) is Text)


def relay_for(
    context: RequestContext, params: Params, turn: PreparedTurn, body: bytes, notices: Notices
) -> Relay | None:
    """None for a request that has to be translated, as any client's but Codex's is."""
    refers = isinstance(params.input, list) and references_in(params.input)
    if not context.codex or refers or params.context_management or _is_compact_route(params, turn):
        return None
    return Relay(body, turn.history.earlier, context.headers, turn.translated.request, notices)


def _is_compact_route(params: Params, turn: PreparedTurn) -> bool:
    """The gateway has added the trigger there, so the body does not ask for a summary."""
    last = params.input[-1].type if isinstance(params.input, list) and params.input else None
    return turn.translated.compacts and last != compaction.TRIGGER


def search_body(body: Json, plan_name: str | None) -> Json:
    """Codex's request for a search names its model, and quotes the thread's latest messages."""
    if plan_name:
        body = body | {"model": plan_name}
    if isinstance(body.get("input"), list):
        given = _ITEMS.decode(to_json(body["input"]))
        body = body | {"input": _PlanHistory("", set()).read(given, without_state=True)}
    return body


class _PlanHistory:
    def __init__(self, origin: str, notices: Notices) -> None:
        # Codex gives each of the plan's models the others' reasoning, so only the place counts.
        self._place = "@" + origin.rpartition("@")[2]
        self._notices = notices
        self._carriers = carrier.Unpacker()
        self._items: list[Raw | Json] = []
        self._reasoning: list[int] = []  # The indexes of such items.
        self._reset_at = 0  # The plan has refused the reasoning before this index.
        self._reset_by: str | None = None  # The response that says so.

    def read(self, given: list[Raw], *, without_state: bool) -> list[Raw | Json]:
        for raw in given:
            kept = [request.decode(stored.ITEM, raw, "input")]
            take_notices(kept)
            if kept:
                self._add(kept[0], raw)
        first = len(self._items) if without_state else self._reset_at
        refused = {index for index in self._reasoning if index < first}
        return [item for index, item in enumerate(self._items) if index not in refused]

    def _add(self, item: Item, raw: Raw) -> None:
        is_ours = bool(item.id and ids.response_of(item.id))
        if (item.encrypted_content or "").startswith(carrier.PREFIX):
            self._unpack(item)
        elif item.type == "reasoning":
            if item.encrypted_content and not is_ours:  # From before the thread came here.
                self._add_reasoning(raw)
        elif item.type == "agent_message":
            self._items.append(_readable(msgspec.json.decode(raw)))
        elif item.type == compaction.TRIGGER:  # The summary must serve any model, so it is text.
            self._items.append(_message("user", _ASK_FOR_SUMMARY))
        elif not is_ours:
            self._items.append(raw)
        elif item.type != "web_search_call" and not _is_empty_reply(item):
            fields: Json = _FIELDS.decode(raw)
            del fields["id"]
            if item.type in _CALLS:  # Another model may have made one up.
                fields["name"] = _NOT_IN_A_NAME.sub("_", item.name or "")[:64] or "_"
            self._items.append(fields)

    def _add_reasoning(self, item: Raw | Json) -> None:
        self._reasoning.append(len(self._items))
        self._items.append(item)

    def _unpack(self, item: Item) -> None:
        match self._carriers.unpack(item.encrypted_content or ""):
            case Summary() as summary:
                self._items += [_message(role, text) for role, text in summary.kept]
                self._items.append(_message("user", compaction.recall(summary).text))
            case Carried(origin=carrier.GATEWAY, data=mark):
                if words := reminder(mark):
                    self._items.append(_message("developer", words.text))
            case Carried(origin=tool_records.ORIGIN, data=data):
                if isinstance(record := tool_records.read(data), tool_records.Answered):
                    self._items.append(_message("user", _found(record.results.values())))
            case Carried() as carried if carried.origin.endswith(self._place):
                self._restore(carried, ids.response_of(item.id or ""))
            case None if item.type == "compaction":
                self._notices.add("a compaction item could not be read")
                self._items.append(_message("user", compaction.UNREADABLE.text))

    def _restore(self, carried: Carried, response: str | None) -> None:
        if carried.reset and (response is None or response != self._reset_by):
            self._reset_at, self._reset_by = len(self._items), response
        state = read_state(ProviderState(carried.origin, carried.data), CarriedItem)
        if item := state and state.item():
            item.pop("id", None)  # With one, the plan may want the ids of the items that follow.
            (self._add_reasoning if item["type"] == "reasoning" else self._items.append)(item)


def _items(given: Raw) -> list[Raw]:
    if bytes(memoryview(given)[:1]) == b"[":
        return _ITEMS.decode(given)
    text = msgspec.json.decode(given)
    return [Raw(to_json(_message("user", text)))] if text else []


def _found(results: Iterable[str]) -> str:
    return "\n\n".join(("[A web search returned:]", *results))


def _message(role: str, text: str) -> Json:
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def _is_empty_reply(item: Item) -> bool:
    """The gateway ends a reply that has no text with an empty message."""
    parts = item.content if isinstance(item.content, list) else None
    return item.role == "assistant" and parts is not None and not any(p.text for p in parts)


def _readable(message: Json) -> Json:
    """Codex calls an agent's words encrypted even when another model wrote them in the clear."""
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        text = part.get("encrypted_content")
        if text is not None and not text.startswith(_CIPHERTEXT):
            part.clear()
            part.update(type="input_text", text=text)
    return message
