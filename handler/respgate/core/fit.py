"""Fits a request to what one model takes. What is left out or mapped gets a notice."""

from msgspec.structs import replace

from respgate.core import answer, folding, grammar, history, schema
from respgate.core.conversation import EFFORTS, Message, Notices, Request, Text, ToolChoice
from respgate.core.model import Facts, Model


def fit(request: Request, model: Model[Facts], notices: Notices) -> Request:
    """The request as an adapter may rely on it.

    - Messages alternate, starting and ending with the user's. None is empty; no text is blank.
    - A reply holds text, calls and this model's own state, in the order that they were made.
    - The next message opens with one result per call, in call order; other content follows.
    - Call ids are legal and unique, and arguments are a JSON object.
    - Effort, sampling, tool choice, search, media and the output schema are ones that the model
      takes. Without tools the choice is auto. `max_output` is within the model's limit.
    """
    facts = model.facts
    request = _fit_parameters(request, facts, notices)
    request = answer.lower(request, facts, notices)
    request = _fit_schemas(request, facts, notices)
    request, demand = _fit_tools(request, facts, notices)
    messages = history.repair(request.messages, model, bool(request.tools), notices)
    if demand is None:
        return replace(request, messages=messages)
    # The next request will not hold these words, so state that is bound to them could not return.
    messages = (*messages[:-1], Message("user", (*messages[-1].parts, demand)))
    return replace(request, messages=messages, keeps_state=not facts.binds_state)


def _fit_parameters(request: Request, facts: Facts, notices: Notices) -> Request:
    effort = nearest_effort(request.effort, facts.efforts)
    if effort != request.effort:
        notices.add(f"reasoning effort was {f'mapped to {effort}' if effort else 'left out'}")
        request = replace(request, effort=effort)
    if not facts.sampling and (request.temperature, request.top_p) != (None, None):
        notices.add("temperature and top_p were left out")
        request = replace(request, temperature=None, top_p=None)
    if request.max_output and facts.max_output and request.max_output > facts.max_output:
        notices.add("max_output_tokens was lowered to the model's limit")
        request = replace(request, max_output=facts.max_output)
    if reason := _why_no_search(request, facts):
        notices.add(f"web search was left out: {reason}")
        request = replace(request, search=None)
    return request


def nearest_effort(wanted: str | None, levels: tuple[str, ...]) -> str | None:
    if wanted not in EFFORTS:
        return None
    # Asking for a little reasoning never turns it off; between two levels the higher wins.
    ranks = [EFFORTS.index(level) for level in levels if level != "none" or wanted == "none"]
    goal = EFFORTS.index(wanted)
    return EFFORTS[min(ranks, key=lambda rank: (abs(rank - goal), -rank))] if ranks else None


def _why_no_search(request: Request, facts: Facts) -> str | None:
    if request.search is None:
        return None
    if facts.search == "none":
        return "this model has none"
    if not request.search.live and facts.search != "cached":
        return "this model cannot keep to cached pages"
    if request.search.allowed_domains and not facts.search_domains:
        return "this model cannot keep to the allowed domains"
    if request.tool_choice.mode == "none":
        return "tool_choice is none"
    return None


def _fit_schemas(request: Request, facts: Facts, notices: Notices) -> Request:
    tools = request.tools
    if not facts.strict_tools and (strict := [tool.name for tool in tools if tool.strict]):
        notices.update(f"the tool {name} was sent as not strict" for name in strict)
        tools = tuple(replace(tool, strict=False) for tool in tools)
    for needed, rewrite in (
        (facts.inline_refs, schema.inline_refs),
        (facts.flat_schemas, schema.flattened),
        (facts.plain_keys, schema.with_plain_keys),
    ):
        if needed:
            tools = tuple(replace(tool, parameters=rewrite(tool.parameters)) for tool in tools)
    request = replace(request, tools=tools)
    return grammar.constrain(request, facts, notices) if facts.schema_subset else request


def _fit_tools(request: Request, facts: Facts, notices: Notices) -> tuple[Request, Text | None]:
    """Also returns the words that ask for a call, where the model cannot be forced."""
    if facts.max_tools and len(request.tools) > facts.max_tools:
        notices.add(f"the tools past the model's limit of {facts.max_tools} were offered as one")
        request = folding.fold(request, facts.max_tools, (answer.TOOL, request.tool_choice.name))
    tools, choice = request.tools, request.tool_choice
    demand = None
    if not tools:
        choice = ToolChoice()
    elif choice.mode != "auto" and choice.mode not in facts.tool_choices:
        if choice.mode == "none":
            tools = ()
        else:
            # `answer.Referee` fails the turn if the model does not comply.
            notices.add("the forced tool call was asked for in words")
            which = f"the tool {choice.name}" if choice.name else "one of your tools"
            demand = Text(f"Reply by calling {which}.")
        choice = ToolChoice()
    return replace(request, tools=tools, tool_choice=choice), demand
