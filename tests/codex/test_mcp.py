"""MCP tools, offered at once or found by a search."""

from tests.codex.kit import (
    Mcp,
    described_as,
    in_turn,
    mcp_tool,
    on_every,
    on_main,
    unexpected_refusals,
)
from tests.fakes import Call, Reply
from tests.harness.codex import shell

LONG = "fetch_every_open_ticket_with_its_comments_and_attachments_from_the_archive"
NODE = {"$ref": "#/$defs/node"}
RICH = {
    "type": "object",
    "properties": {
        "tree": NODE | {"description": "A reference with a sibling."},
        "labels": {"type": "array", "items": {"type": "string"}},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "note": {"type": ["string", "null"]},
        "encrypted": {"type": "boolean"},
        "anything": {"type": "array"},
        "lost": {"$ref": "#/$defs/missing"},
    },
    "required": ["tree", "tree"],
    "$defs": {
        "node": {"type": "object", "properties": {"size": {"type": "integer"}, "next": NODE}}
    },
}
EITHER = {
    "oneOf": [
        {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
        for key in ("id", "url")
    ]
}


@on_every
def test_odd_names_and_rich_schemas_reach_their_own_tool(name, start, tmp_path):
    names = [f"{LONG}_a", f"{LONG}_b", "files.read/all", "files_read_all", "exec_command", "x__y"]
    tools = [mcp_tool(tool, f"<{tool}>") for tool in names]
    tools += [mcp_tool("rich", "<rich>", RICH), mcp_tool("either", "<either>", EITHER)]
    desk = Mcp(tmp_path, "desk", tools)
    twin = Mcp(tmp_path, "desk__x", [mcp_tool("y", "<y>")])  # Joined, it is desk's x__y.
    fake, agent = start(name, config=desk.config + twin.config)
    slips = {"tree": {"next": {"size": 2.0}}, "labels": '["a"]', "limit": "3", "note": "4.0"}
    sent = {tool: {} for tool in (*names, "y")} | {"rich": slips, "either": {"id": "7"}}

    calls = []

    def call_all(seen):
        for tool, arguments in sent.items():
            namespace, _, own = described_as(seen, f"<{tool}>").rpartition(".")  # OpenAI has both.
            calls.append(Call(own, arguments, namespace=namespace or None))
        return Reply(calls=calls)

    fake.respond = in_turn(call_all, "Done.")

    assert agent.exec("Use them all.").answer == "Done."

    first, last = fake.requests
    assert twin.calls == {"y": {}}
    assert desk.calls | twin.calls == sent | {"rich": slips | {"labels": ["a"], "limit": 3}}
    assert type(desk.calls["rich"]["tree"]["next"]["size"]) is int
    assert [call.name for call in last.calls] == [call.name for call in calls]
    assert all(f"ran {tool}" in result for tool, result in zip(sent, last.results, strict=True))
    assert last.tools == first.tools
    rich = first.tools[described_as(first, "<rich>")]["schema"]
    assert rich["properties"].keys() == RICH["properties"].keys()
    assert b"Quote ticket numbers" in first.raw
    assert not fake.refusals


@on_main
def test_a_tool_found_by_search_is_loaded_mid_thread(name, start, tmp_path):
    invalid = {"type": "object", "properties": {"reason": {"anyOf": []}}}
    desk = Mcp(tmp_path, "desk", [mcp_tool("close_ticket", "Closes a support ticket.", invalid)])
    fake, agent = start(name, facts="defer_tools = true", config=desk.config)
    search = Call("local_tool_search", {"query": "support ticket", "limit": 1})
    fake.respond = in_turn(
        Reply("", "It must be hidden.", [search]),
        Reply("", "There it is.", [Call("mcp__desk__close_ticket", {})]),
        Reply("", "Note it.", [shell("touch closed")]),
        "Closed.",
    )

    assert agent.exec("Close it.").answer == "Closed."

    first, last = fake.requests[0], fake.requests[-1]
    assert desk.calls == {"close_ticket": {}}
    assert (agent.workspace / "closed").exists()
    assert list(last.tools) == [*first.tools, "mcp__desk__close_ticket"]
    assert "mcp__desk__close_ticket" in last.results[0]
    assert len(last.states) >= 2
    assert not unexpected_refusals(fake)
