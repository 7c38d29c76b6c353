"""Gives lowered tools, and calls to them, back their own form where the provider takes it."""

import re
from typing import Literal

import msgspec

from respgate.core.conversation import CUSTOM_INPUT, Json, Request, Tool, ToolCall
from respgate.providers.adapter import without_none
from respgate.providers.responses.profile import ResponsesProfile
from respgate.transforms import schema

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch


class Toolbox:
    def __init__(self, request: Request, profile: ResponsesProfile) -> None:
        self._request = request
        forced = request.tool_choice.name
        self._own = {t.name: t for t in request.tools if _goes_as_declared(t, profile, forced)}
        self._lowered = {
            (tool.source.namespace, tool.source.name): tool.name for tool in self._own.values()
        }
        searches = (name for name, tool in self._own.items() if tool.source.kind == "tool_search")
        self.search_name = next(searches, None)

    def declarations(self) -> list[Json]:
        declared: list[Json] = []
        namespaces: dict[str, list[Json]] = {}
        for tool in self._request.tools:
            source = tool.source
            if tool.name not in self._own:
                declared.append(_function(tool, tool.name, tool.description))
            elif source.namespace is None:
                declared.append(_as_declared(tool))
            else:
                members = namespaces.setdefault(source.namespace, [])
                if not members:
                    text = source.namespace_description or source.namespace  # Azure needs one.
                    about = {"name": source.namespace, "description": text}
                    declared.append({"type": "namespace", **about, "tools": members})
                members.append(_as_declared(tool))
        if search := self._request.search:
            declared.append(search.definition or {"type": "web_search"})
        return declared

    def choice(self) -> Json | Literal["none", "required", "named"] | None:
        choice = self._request.tool_choice
        if choice.name is None:
            return None if choice.mode == "auto" else choice.mode
        if tool := self._own.get(choice.name):
            return {"type": tool.source.kind, "name": tool.source.name}
        return {"type": "function", "name": choice.name}

    def call_item(self, call: ToolCall) -> Json:
        item = {"type": "function_call", "call_id": call.id, "name": call.name}
        if (tool := self._own.get(call.name)) is None:
            return item | {"arguments": call.arguments}
        source = tool.source
        if source.kind == "tool_search":
            asked = {"execution": "client", "arguments": msgspec.json.decode(call.arguments)}
            return {"type": "tool_search_call", "call_id": call.id, **asked}
        item |= without_none(name=source.name, namespace=source.namespace)
        if source.kind == "function":
            return item | {"arguments": call.arguments}
        text = msgspec.json.decode(call.arguments).get(CUSTOM_INPUT)
        text = text if isinstance(text, str) else call.arguments
        return item | {"type": "custom_tool_call", "input": text}

    def lowered_name(self, namespace: str | None, name: str) -> str:
        return self._lowered.get((namespace or None, name), name)


def _goes_as_declared(tool: Tool, profile: ResponsesProfile, forced: str | None) -> bool:
    source = tool.source
    if source.kind != "function" and source.kind not in profile.own_tools:
        return False
    # `tool_choice` can name only a function or a custom tool, and has no namespace.
    if source.kind == "tool_search":
        return tool.name != forced
    if source.namespace is not None and not (
        "namespace" in profile.own_tools and tool.name != forced and _LEGAL_NAME(source.namespace)
    ):
        return False
    return bool(profile.own_tools and _LEGAL_NAME(source.name))


def _as_declared(tool: Tool) -> Json:
    source = tool.source
    description = source.definition.get("description") if source.definition else tool.description
    if source.kind == "function":
        return _function(tool, source.name, description)
    if source.kind == "tool_search":
        searcher = {"type": "tool_search", "execution": "client", "parameters": tool.parameters}
        return searcher | without_none(description=description)
    grammar = source.definition.get("format")
    return without_none(type="custom", name=source.name, description=description, format=grammar)


def _function(tool: Tool, name: str, description: str | None) -> Json:
    # `strict` is always stated, since this API turns it on by default.
    return without_none(
        type="function",
        name=name,
        description=description or None,
        parameters=schema.for_body(tool.parameters),
        strict=tool.strict,
    )
