"""Web search, by the provider's own tool."""

import pytest

from tests.codex.kit import MAIN, said
from tests.fakes import Reply, Search
from tests.harness.codex import shell

FOUND = Search("tide tables", "https://example.com/tides", "Tides")
SEARCHING = pytest.mark.parametrize("name", [*MAIN, "responses"])


@SEARCHING
def test_a_live_search_is_shown_and_replayed(name, start):
    fake, agent = start(name, config='web_search = "live"')
    fake.script(
        Reply("High tide is at noon.", "Look it up.", [shell("echo noon > tide")], search=FOUND),
        "Done.",
    )

    result = agent.exec("When is high tide?")

    items = [event["item"] for event in result.events if event["type"] == "item.completed"]
    [search] = [item for item in items if item["type"] == "web_search"]
    assert search["query"] == ("" if name == "chat" else FOUND.query)  # OpenRouter keeps it.
    first, second = fake.requests
    assert first.search
    assert second.search
    assert "High tide is at noon." in "".join(second.texts)
    if name == "messages":  # Claude refuses a reply that returns without its search.
        assert b'"web_search_tool_result"' in second.raw
        assert b'"citations"' in second.raw
    assert (agent.workspace / "tide").read_text() == "noon\n"
    assert not fake.refusals


@SEARCHING
def test_the_answer_cites_its_source(name, upstream, serve):
    """Codex keeps no citations, so this one reads the stream itself."""
    provider, reply = upstream(name), Reply("Naïvely, high tide is at noon.", search=FOUND)
    provider.fake.script(reply)

    stream = serve(provider).stream(tools=[{"type": "web_search", "external_web_access": True}])

    parts = [item["content"][0] for item in stream.items if item["type"] == "message"]
    [(text, cited)] = [(part["text"], note) for part in parts for note in part["annotations"]]
    assert (cited["url"], cited["title"]) == (FOUND.url, FOUND.title)
    assert text[cited["start_index"] : cited["end_index"]] == reply.text[reply.cited_from :]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode", "notice"),
    [
        *((name, "cached", "cannot keep to cached pages") for name in MAIN),
        ("deepseek", "live", "has none"),
    ],
)
def test_the_turn_goes_on_without_a_search_that_cannot_be_had(name, mode, notice, start, turn_logs):
    fake, agent = start(name, config=f'web_search = "{mode}"')
    fake.script(Reply("From memory.", search=FOUND))

    assert agent.exec("When is high tide?").answer == "From memory."

    [seen] = fake.requests
    assert not seen.search
    assert "high tide" in said(seen)
    assert notice in str(turn_logs()[0]["notices"])


@pytest.mark.slow
def test_cached_search_stays_cached_on_openai(start):
    fake, agent = start("responses", config='web_search = "cached"')

    agent.exec("When is high tide?")

    [search] = [tool for tool in fake.requests[0].body["tools"] if tool["type"] == "web_search"]
    assert search["external_web_access"] is False
