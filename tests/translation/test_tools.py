"""Tools as plain functions: their names, and the way back."""

import json
import re

import pytest
from hypothesis import given, settings

from respgate.core import limits
from respgate.core.errors import GatewayError
from respgate.responses.tools import TOOL_SEARCH, Toolset, toolset
from tests.translation.histories import SEARCH, function, namespace, tool_lists


def lowered(*batches):
    return Toolset(tuple(json.dumps(batch).encode() for batch in batches))


def names(*batches):
    return [tool.name for tool in lowered(*batches).tools]


@settings(max_examples=60)
@given(tool_lists, tool_lists)
def test_names_are_legal_and_lead_back_and_later_tools_only_append(first, later):
    tools, before = lowered(first, later), names(first)

    for tool in tools.tools:
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", tool.name)
        assert tools.find(tool.name) is tool
        if tool.source.kind != "tool_search":
            assert tools.name_for(tool.source.namespace, tool.source.name) == tool.name
    assert [tool.name for tool in tools.tools[: len(before)]] == before


def test_a_legal_name_is_kept_and_a_renamed_tool_stays_recognisable():
    long = namespace("mcp__" + "server" * 12, function("files.read"))
    plain, joined, cut = names([function("ls"), namespace("mcp__desk", function("close")), long])

    assert (plain, joined) == ("ls", "mcp__desk__close")
    assert re.fullmatch(r"mcp__serverserver\w*__files_read_[0-9a-f]{8}", cut)


def test_a_tool_keeps_its_own_name_against_one_that_we_made():
    [hashed] = names([function("a.b")])
    ours = [namespace("a", function("b")), function("a.b"), SEARCH]
    theirs = ["a__b", hashed, TOOL_SEARCH]

    found = names([*ours, *map(function, theirs)])

    assert found[3:] == theirs
    assert len(set(found)) == 6


def test_a_function_makes_way_for_the_providers_search():
    assert names([function("web_search")]) == ["web_search"]
    assert names([function("web_search"), {"type": "web_search"}]) != ["web_search"]


def test_the_functions_namespace_is_no_namespace():
    [tool] = lowered(None, [namespace("functions", function("wait"))]).tools

    assert (tool.name, tool.source.namespace) == ("wait", None)


def test_the_clients_spelling_finds_a_tool_unless_it_fits_two():
    tools = lowered([namespace("a", function("x"), function("y")), namespace("b", function("x"))])

    assert [tools.find(name).name for name in ("a.x", "y")] == ["a__x", "a__y"]
    assert tools.find("x") is None
    assert tools.name_for(None, "x") not in ("x", "a__x", "b__x")


def test_a_namespace_is_described_once_and_finding_tools_again_changes_nothing():
    manual = "Quote ticket numbers. " * 50
    found = namespace("desk", function("open"), function("close")) | {"description": manual}
    again = found | {"tools": found["tools"][::-1]}

    tools = lowered([SEARCH], [found]).tools

    assert [manual in tool.description for tool in tools] == [False, True, False]
    assert lowered([SEARCH], [found], [again]).tools == tools


def test_a_bad_schema_that_a_search_put_in_the_history_does_not_end_the_thread():
    tools = lowered([SEARCH], [namespace("desk", function("odd", {"type": "string"}))])

    assert tools.find("desk__odd").parameters == {"type": "object", "properties": {}}
    assert tools.notices


def test_one_bad_schema_of_an_mcp_server_does_not_end_the_task():
    bad = {"type": "object", "properties": {"a": {"anyOf": []}}}
    tools = lowered([namespace("mcp__desk", function("odd", bad)), function("mcp__lab__odd", bad)])

    assert [tool.parameters["properties"] for tool in tools.tools] == [{}, {}]
    assert tools.notices


def test_a_custom_tool_keeps_its_grammar():
    grammar = {"type": "grammar", "syntax": "regex", "definition": "[0-9]+"}
    [tool] = lowered([{"type": "custom", "name": "count", "format": grammar}]).tools

    assert "[0-9]+" in tool.description
    assert tool.parameters["required"] == ["input"]


def test_the_limit_on_tools_counts_those_in_namespaces():
    half = [{"type": "custom", "name": f"t{n}"} for n in range(limits.TOOLS // 2)]
    full = [namespace("a", *half), namespace("b", *half)]

    assert len(names(full)) == limits.TOOLS
    with pytest.raises(GatewayError, match="over 2048 tools"):
        lowered(full, [function("one_more")])


def test_a_large_set_of_tools_is_lowered_once():
    batch = json.dumps([function("big") | {"description": "x" * 2**21}]).encode()

    assert toolset((batch,)) is toolset((batch,))
