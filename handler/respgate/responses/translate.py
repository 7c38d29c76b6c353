"""A parsed Responses request as a neutral one."""

from msgspec import Struct

from respgate.core.conversation import Json, Notices, OutputFormat, Request, Tool, ToolChoice
from respgate.core.errors import GatewayError, invalid
from respgate.responses import compaction, items, local_tools, schema_check
from respgate.responses.request import (
    IGNORED,
    Item,
    Params,
    Reasoning,
    TextFormat,
    TextOptions,
    references_in,
)
from respgate.responses.tools import Toolset, not_offered, toolset


class Translated(Struct, frozen=True):
    request: Request
    tools: Toolset
    compacts: bool  # The reply is to be one compaction item.


def translate(params: Params, history: list[Item], notices: Notices) -> Translated:
    """`history` is every input item, the stored chain's included."""
    added = [bytes(item.tools) for item in history if item.type in items.TOOL_BEARERS]
    tools = toolset((bytes(params.tools), *added))
    try:
        leading, messages = items.read(history, tools, notices)
    except GatewayError:
        if isinstance(params.input, list) and len(params.input) != len(history):
            # Read alone, the request's own items give the error with the client's numbering.
            references = references_in(params.input)
            own = [
                Item(type="item_reference") if at in references else item
                for at, item in enumerate(params.input)
            ]
            items.read(own, tools, set())
        raise
    choice, allowed, may_search = _tool_choice(params.tool_choice, tools, notices)
    reasoning, text = params.reasoning or Reasoning(), params.text or TextOptions()
    notices.update(f"{name} was left out" for name in IGNORED if getattr(params, name))
    if params.service_tier not in (None, "auto", "default"):
        notices.add("service_tier was left out")
    request = Request(
        system="\n\n".join(t for t in (params.instructions, leading) if t and not t.isspace()),
        messages=messages,
        tools=allowed,
        tool_choice=choice,
        parallel_calls=params.parallel_tool_calls is not False,
        search=tools.search if may_search else None,
        output=_output_format(text.format),
        effort=reasoning.effort,
        summary=reasoning.summary,
        verbosity=text.verbosity,
        max_output=params.max_output_tokens,
        temperature=params.temperature,
        top_p=params.top_p,
        cache_key=params.prompt_cache_key,
    )
    compacts = bool(history) and history[-1].type == compaction.TRIGGER
    return Translated(compaction.ask(request) if compacts else request, tools, compacts)


def _tool_choice(
    choice: str | Json | None, tools: Toolset, notices: Notices
) -> tuple[ToolChoice, tuple[Tool, ...], bool]:
    """The choice, the tools that it allows, and whether web search is among them."""
    allowed, may_search, restricted = tools.tools, True, isinstance(choice, dict)
    if isinstance(choice, dict):
        is_list = choice.get("type") == "allowed_tools"
        entries = choice.get("tools") if is_list else [choice]
        if not isinstance(entries, list):
            raise invalid("`tool_choice.tools` must be a list.", "tool_choice.tools")
        offered = [entry for entry in entries if not _is_left_out(entry, tools)]
        if not (is_list or offered):
            raise not_offered(choice["type"], "tool_choice")
        names = {_chosen(entry, tools) for entry in offered}
        if not is_list and (name := next(iter(names))):
            return ToolChoice("named", name), allowed, False
        allowed, may_search = tuple(t for t in allowed if t.name in names), None in names
        choice = (choice.get("mode") or "auto") if is_list else "required"
        if choice not in ("auto", "required", "none"):
            raise invalid("`tool_choice.mode` must be auto or required.", "tool_choice.mode")
    if choice == "none":
        return ToolChoice("none"), allowed, False
    if choice == "required":
        if allowed:
            return ToolChoice("required", restricted=restricted), allowed, False
        if not (may_search and tools.search):
            if tools.left_out:
                raise not_offered(min(tools.left_out), "tool_choice")
            raise invalid("`tool_choice` requires a call, but there are no tools.", "tool_choice")
        notices.add("web search was offered, but cannot be forced")
    return ToolChoice(restricted=restricted), allowed, may_search


def _is_left_out(entry: object, tools: Toolset) -> bool:
    return isinstance(entry, dict) and str(entry.get("type")) in tools.left_out


def _chosen(entry: object, tools: Toolset) -> str | None:
    """A chosen tool's lowered name, or None for web search."""
    if isinstance(entry, dict):
        if str(entry.get("type")).startswith("web_search") and tools.search:
            return None
        name, namespace = entry.get("name") or entry.get("type"), entry.get("namespace")
        if entry.get("type") in local_tools.KINDS:
            name = tools.built_in_name(entry["type"])
        if isinstance(name, str) and isinstance(namespace, str | None):
            tool = tools.find(tools.name_for(namespace, name))
            if not (tool or namespace):  # The SDK has no field for a chosen tool's namespace.
                tool = tools.find(name)
            if tool:
                return tool.name
    raise invalid("`tool_choice` names a tool that is not in `tools`.", "tool_choice")


def _output_format(wanted: TextFormat | None) -> OutputFormat | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return OutputFormat(None)
    param = "text.format.schema"
    if wanted.schema is None:
        raise invalid(f"`{param}` is required.", param)
    schema = schema_check.checked(wanted.schema, f"`{param}`", param)
    return OutputFormat(schema, wanted.name, wanted.description, bool(wanted.strict))
