"""A neutral request as a Messages body."""

import msgspec

from respgate.core.conversation import (
    File,
    Image,
    Json,
    Message,
    Notices,
    Part,
    ProviderState,
    Request,
    Text,
    ToolCall,
    ToolResult,
    UserNotice,
    WebSearch,
    inline,
)
from respgate.core.model import Model
from respgate.providers.adapter import (
    EAGER,
    at_most_one,
    declaration,
    read_state,
    without_none,
)
from respgate.providers.caching import cache_points, marker
from respgate.providers.messages.profile import API_VERSION, MessagesProfile
from respgate.providers.messages.state import CarriedBlock, Split, text_blocks
from respgate.transforms.effort import efforts

_UNKNOWN_LIMIT = 32_000  # The field is required, even for a model that we know nothing about.
_MIN_BUDGET = 1_024
_PLACE_FIELDS = ("city", "region", "country", "timezone")
_THINKING = ("thinking", "redacted_thinking")
_SEARCH_IDS = {"server_tool_use": "id", "web_search_tool_result": "tool_use_id"}
_TOO_LARGE = "[An image was left out here because it is too large for this model.]"


def encode(request: Request, model: Model[MessagesProfile], notices: Notices) -> Json:
    profile = model.profile
    eager = EAGER if profile.eager_calls else {}
    tools = [declaration(tool, "input_schema") | eager for tool in request.tools]
    if request.search:
        tools.append(_search_tool(request.search, profile))
    system = [{"type": "text", "text": request.system}] if request.system.strip() else []
    messages = [_message(message, profile, notices) for message in request.messages]
    if profile.cache_marks and (mark := marker(request, profile)):
        points = cache_points(request).items()
        ends = (messages[index]["content"][-1 - after] for index, after in points)
        for block in (*tools[-1:], *system, *ends):
            block["cache_control"] = mark
    effort, changes = efforts(request, profile)
    for index, changed in reversed(changes.items()):
        update = {"role": "system", "content": [], "output_config": {"effort": changed}}
        messages.insert(index + 1, update)
    limit = request.max_output or profile.max_output or _UNKNOWN_LIMIT
    thinking = _thinking(request, profile, limit, notices)
    thinks = thinking is not None and thinking["type"] != profile.no_thinking
    return without_none(
        model=model.name,
        max_tokens=limit,
        stream=True,
        tools=tools or None,
        system=system or None,
        messages=messages,
        tool_choice=_tool_choice(request),
        thinking=thinking,
        output_config=_output_config(request, effort, profile) or None,
        **_sampling(request, profile, thinks, notices),
    )


def _search_tool(search: WebSearch, profile: MessagesProfile) -> Json:
    place = {name: value for name in _PLACE_FIELDS if (value := (search.location or {}).get(name))}
    return without_none(
        type=profile.search_tool,
        name="web_search",
        # Later versions otherwise search from inside a code sandbox, with blocks of its own.
        allowed_callers=None if profile.search_tool == "web_search_20250305" else ["direct"],
        allowed_domains=list(search.allowed_domains) or None,
        user_location={"type": "approximate", **place} if place else None,
    )


def _tool_choice(request: Request) -> Json | None:
    choice = request.tool_choice
    if choice.mode == "none":
        return {"type": "none"}
    if not request.tools or (choice.mode == "auto" and request.parallel_calls):
        return None
    return without_none(
        type={"auto": "auto", "required": "any", "named": "tool"}[choice.mode],
        name=choice.name,
        disable_parallel_tool_use=not request.parallel_calls or None,
    )


def _thinking(
    request: Request, profile: MessagesProfile, limit: int, notices: Notices
) -> Json | None:
    effort = request.effort
    if effort == "none":
        return {"type": profile.no_thinking}
    display = "omitted" if request.summary == "none" else "summarized"
    if profile.thinking == "adaptive":
        # A model that thinks by default shows its thinking only on request.
        thinks = effort or (profile.thinks_by_default and profile.efforts)
        return {"type": "adaptive", "display": display} if thinks else None
    if effort is None:
        return None
    budget = min(profile.budgets.get(effort, limit), limit * 3 // 4)  # The answer needs room too.
    if request.tool_choice.forced:
        notices.add("reasoning was turned off: this model cannot reason before a forced call")
    elif budget < _MIN_BUDGET:
        notices.add("reasoning was turned off: max_output_tokens leaves no room for it")
    else:
        # These models show a summary unasked, and not every host of theirs knows the field.
        hidden = display if display == "omitted" else None
        return without_none(type="enabled", budget_tokens=budget, display=hidden)
    return None


def _output_config(request: Request, effort: str | None, profile: MessagesProfile) -> Json:
    schema = request.output.schema if request.output else None
    return without_none(
        effort=effort if profile.takes_effort and effort != "none" else None,
        format=None if schema is None else {"type": "json_schema", "schema": schema},
    )


def _sampling(request: Request, profile: MessagesProfile, thinks: bool, notices: Notices) -> Json:
    asked = without_none(temperature=request.temperature, top_p=request.top_p)
    if asked and (thinks or profile.api_version != API_VERSION):
        notices.add("temperature and top_p were left out")
        return {}
    if len(asked) == 2:
        notices.add("top_p was left out: this model takes it only without temperature")
        del asked["top_p"]
    return asked | without_none(temperature=at_most_one(request.temperature, notices))


def _message(message: Message, profile: MessagesProfile, notices: Notices) -> Json:
    if message.role == "assistant":
        return {"role": "assistant", "content": _reply(message.parts)}
    return {"role": "user", "content": _content(message.parts, profile, notices)}


def _content(parts: tuple[Part, ...], profile: MessagesProfile, notices: Notices) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if type(part) is Text:
            blocks.append({"type": "text", "text": part.value})
        elif type(part) is ToolResult:
            content = _content(part.content, profile, notices)
            blocks.append({"type": "tool_result", "tool_use_id": part.call_id, "content": content})
        elif type(part) is File:
            title = part.name[:500] or None
            blocks.append(without_none(type="document", source=_source(part.url), title=title))
        elif type(part) is Image:
            source = _source(part.url)
            if len(source.get("data", "")) <= profile.max_image_bytes:
                blocks.append({"type": "image", "source": source})
            else:  # Claude would reject this image on every later turn.
                problem = "The model got a note in place of an image past its size limit."
                notices.add(UserNotice(f"{problem} Send a smaller one."))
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
        elif type(part) is ToolCall:
            arguments = msgspec.json.decode(part.arguments)
            blocks.append(
                {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
            )
        elif type(part) is ProviderState and (carried := read_state(part, CarriedBlock)):
            if isinstance(carried.block, Split):
                _split_last(blocks, carried.block)
            else:
                blocks.append(msgspec.to_builtins(carried.block))
                searched = searched or blocks[-1]["type"] in _SEARCH_IDS
    if searched:
        blocks = _without_unpaired_searches(blocks)
    while blocks[-1]["type"] in _THINKING:  # Thinking may not end a reply.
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
