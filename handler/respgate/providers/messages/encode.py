"""A neutral request as a Messages body."""

import msgspec

from respgate.core.conversation import (
    Call,
    File,
    Image,
    Json,
    Message,
    Notices,
    Part,
    Request,
    Result,
    State,
    Text,
    WebSearch,
    inline,
)
from respgate.core.model import Model
from respgate.providers.adapter import (
    EAGER,
    at_most_one,
    cache_points,
    declaration,
    present,
    read_state,
)
from respgate.providers.messages.facts import API_VERSION, MessagesFacts
from respgate.providers.messages.state import Carried, Split, text_blocks

_UNKNOWN_LIMIT = 32_000  # The field is required, even for a model that we know nothing about.
_MIN_BUDGET = 1_024
_PLACE_FIELDS = ("city", "region", "country", "timezone")
_THINKING = ("thinking", "redacted_thinking")
_SEARCH_IDS = {"server_tool_use": "id", "web_search_tool_result": "tool_use_id"}
_TOO_LARGE = "[An image was left out here because it is too large for this model.]"


def encode(request: Request, model: Model[MessagesFacts], notices: Notices) -> Json:
    facts = model.facts
    eager = EAGER if facts.eager_calls else {}
    tools = [declaration(tool, input_schema=tool.parameters) | eager for tool in request.tools]
    if request.search:
        tools.append(_search_tool(request.search, facts))
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    messages = [_message(message, facts, notices) for message in request.messages]
    if facts.cache_marks:
        mark = present(type="ephemeral", ttl="1h" if facts.cache_ttl == "1h" else None)
        ends = (messages[index]["content"] for index in cache_points(request.messages))
        for blocks in (tools, system, *ends):
            if blocks:
                blocks[-1]["cache_control"] = mark
    limit = request.max_output or facts.max_output or _UNKNOWN_LIMIT
    thinking = _thinking(request, facts, limit, notices)
    thinks = thinking is not None and thinking["type"] != facts.no_thinking
    return present(
        model=model.name,
        max_tokens=limit,
        stream=True,
        tools=tools or None,
        system=system or None,
        messages=messages,
        tool_choice=_tool_choice(request),
        thinking=thinking,
        output_config=_output_config(request, facts) or None,
        **_sampling(request, facts, thinks, notices),
    )


def _search_tool(search: WebSearch, facts: MessagesFacts) -> Json:
    place = {name: value for name in _PLACE_FIELDS if (value := (search.location or {}).get(name))}
    return present(
        type=facts.search_tool,
        name="web_search",
        # Later versions otherwise search from inside a code sandbox, with blocks of its own.
        allowed_callers=None if facts.search_tool == "web_search_20250305" else ["direct"],
        allowed_domains=list(search.allowed_domains) or None,
        user_location={"type": "approximate", **place} if place else None,
    )


def _tool_choice(request: Request) -> Json | None:
    choice = request.tool_choice
    if choice.mode == "none":
        return {"type": "none"}
    if not request.tools or (choice.mode == "auto" and request.parallel_calls):
        return None
    return present(
        type={"auto": "auto", "required": "any", "named": "tool"}[choice.mode],
        name=choice.name,
        disable_parallel_tool_use=not request.parallel_calls or None,
    )


def _thinking(request: Request, facts: MessagesFacts, limit: int, notices: Notices) -> Json | None:
    effort = request.effort
    if effort == "none":
        return {"type": facts.no_thinking}
    display = "omitted" if request.summary == "none" else "summarized"
    if facts.thinking == "adaptive":
        # A model that thinks unasked still has to be asked to show it.
        thinks = effort or (facts.thinks_by_default and facts.efforts)
        return {"type": "adaptive", "display": display} if thinks else None
    if effort is None:
        return None
    budget = min(facts.budgets.get(effort, limit), limit * 3 // 4)  # The answer needs room too.
    if request.tool_choice.forced:
        notices.add("reasoning was turned off: this model cannot reason before a forced call")
    elif budget < _MIN_BUDGET:
        notices.add("reasoning was turned off: max_output_tokens leaves no room for it")
    else:
        # These models show a summary unasked, and not every host of theirs knows the field.
        hidden = display if display == "omitted" else None
        return present(type="enabled", budget_tokens=budget, display=hidden)
    return None


def _output_config(request: Request, facts: MessagesFacts) -> Json:
    schema = request.output.schema if request.output else None
    return present(
        effort=request.effort if facts.takes_effort and request.effort != "none" else None,
        format=None if schema is None else {"type": "json_schema", "schema": schema},
    )


def _sampling(request: Request, facts: MessagesFacts, thinks: bool, notices: Notices) -> Json:
    asked = present(temperature=request.temperature, top_p=request.top_p)
    if asked and (thinks or facts.api_version != API_VERSION):
        notices.add("temperature and top_p were left out")
        return {}
    if len(asked) == 2:
        notices.add("top_p was left out: this model takes it only without temperature")
        del asked["top_p"]
    return asked | present(temperature=at_most_one(request.temperature, notices))


def _message(message: Message, facts: MessagesFacts, notices: Notices) -> Json:
    if message.role == "assistant":
        return {"role": "assistant", "content": _reply(message.parts)}
    return {"role": "user", "content": _content(message.parts, facts, notices)}


def _content(parts: tuple[Part, ...], facts: MessagesFacts, notices: Notices) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if type(part) is Text:
            blocks.append({"type": "text", "text": part.value})
        elif type(part) is Result:
            content = _content(part.content, facts, notices)
            blocks.append({"type": "tool_result", "tool_use_id": part.call_id, "content": content})
        elif type(part) is File:
            title = part.name[:500] or None
            blocks.append(present(type="document", source=_source(part.url), title=title))
        elif type(part) is Image:
            source = _source(part.url)
            if len(source.get("data", "")) <= facts.max_image_bytes:
                blocks.append({"type": "image", "source": source})
            else:  # A refusal would be repeated on every later turn.
                notices.add("an image was replaced by a note")
                blocks.append({"type": "text", "text": _TOO_LARGE})
    return blocks


def _source(url: str) -> Json:
    if data := inline(url):
        return {"type": "base64", "media_type": data.media_type, "data": data.base64}
    return {"type": "url", "url": url}


def _reply(parts: tuple[Part, ...]) -> list[Json]:
    blocks: list[Json] = []
    searched = False
    for part in parts:
        if type(part) is Text:
            blocks.append({"type": "text", "text": part.text})
        elif type(part) is Call:
            arguments = msgspec.json.decode(part.arguments)
            blocks.append(
                {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
            )
        elif type(part) is State and (carried := read_state(part, Carried)):
            if isinstance(carried.block, Split):
                _split_last(blocks, carried.block)
            else:
                blocks.append(msgspec.to_builtins(carried.block))
                searched = searched or blocks[-1]["type"] in _SEARCH_IDS
    if searched:
        blocks = _without_unpaired_searches(blocks)
    while blocks[-1]["type"] in _THINKING:  # Its calls were cut off, and it may not come last.
        blocks.pop()
    return blocks


def _split_last(blocks: list[Json], split: Split) -> None:
    """Text that the client has edited or dropped no longer fits its spans, and stays whole."""
    text = blocks[-1].get("text") if blocks else None
    if text and len(text) == sum(span.length for span in split.spans):
        blocks[-1:] = text_blocks(text, split.spans)


def _without_unpaired_searches(blocks: list[Json]) -> list[Json]:
    """A search has no result when the reply stopped first, at its limit or for a call of ours."""
    asked, found = (
        {block[field] for block in blocks if block["type"] == kind}
        for kind, field in _SEARCH_IDS.items()
    )
    paired = asked & found
    return [
        b for b in blocks if b["type"] not in _SEARCH_IDS or b[_SEARCH_IDS[b["type"]]] in paired
    ]
