"""Events that are each handled alone, as they meet in a working day."""

import pytest

from tests.codex.kit import QUIET, said
from tests.fakes import Cut, Overflow, Quota, Reply, Status
from tests.fakes.search import SERVICES
from tests.harness.app_server import AppServer
from tests.harness.codex import shell
from tests.tools.kit import facts, search, tools

THINKING = f'model_reasoning_effort = "high"\n{QUIET}'
SUMMARY = "The files were read."
SEARCH = Reply(calls=[search()])
CUT_OFF = Reply("Half", stop="length")


def reading(*numbers):
    calls = [shell(f"yes 'line {n} of some output' | head -c 36000") for n in numbers]
    return Reply("", "Read on.", calls)


def asks_for_summary(seen):
    return any("summary alone" in text for text in seen.texts[-3:])


def is_appended(earlier, later):
    return later.prompt.prefixes[: len(earlier.prompt.prefixes)] == earlier.prompt.prefixes


@pytest.mark.parametrize("provider", ["", 'capabilities.remote_compaction = "v2"'])
def test_a_summary_that_overflows_keeps_the_task_and_the_cache(upstream, serve, codex, provider):
    claude = upstream("messages", window=42_000)  # Less than the gateway believes.
    steps = [reading(n) for n in range(4)]
    claude.fake.respond = lambda seen: (
        SUMMARY if asks_for_summary(seen) else steps.pop(0) if steps else "Done."
    )
    gateway = serve(claude, toml=facts(claude, window=200_000))
    agent = codex(gateway, claude.model, config=THINKING, provider=provider)

    assert agent.exec("Read the four files.").answer == "Done."

    _, answered = filter(asks_for_summary, claude.fake.requests)
    assert "Read the four files." in said(answered)
    assert ["left out" in result for result in answered.results] == [False, False, False, True]
    assert answered.usage.cache_read > 30_000


def test_a_model_that_writes_no_summary_fails_over(upstream, serve, codex):
    first, second = upstream("deepseek"), upstream("messages")
    toml = f"aliases.work = {[first.model, second.model]}\n" + facts(first, window=100_000)
    busy = Reply(calls=[shell("true")], usage={"input": 95_000})
    first.fake.script(busy, busy, busy, busy, "Done.")
    second.fake.script(busy, SUMMARY)

    assert codex(serve(first, second, toml=toml), "work").exec("Work.").answer == "Done."
    assert SUMMARY in said(first.fake.requests[-1])


def test_bad_summaries_are_not_bought_again_because_the_fallback_is_down(upstream, serve, codex):
    first, second = upstream("deepseek"), upstream("messages")
    toml = f"aliases.work = {[first.model, second.model]}\n" + facts(first, window=100_000)
    first.fake.respond = lambda seen: Reply(calls=[shell("true")], usage={"input": 95_000})
    second.fake.respond = lambda seen: Status(503, retry_after=0)

    run = codex(serve(first, second, toml=toml), "work").exec("Work.", check=False)

    assert ("in 3 tries" in run.errors[-1], len(first.fake.requests)) == (True, 4)


def test_after_many_compactions_a_new_message_still_compacts_a_full_window(start):
    fake, agent = start("chat", facts="window = 100_000", config=QUIET)
    full = Reply("Half", stop="length", usage={"input": 99_000})
    with AppServer(agent) as app:
        thread = app.start()
        app.turn(thread, "Go.")
        for _ in range(5):
            app.compact(thread)
        fake.script(full, full, full, SUMMARY, "Done.")

        assert "output limit" in app.turn(thread, "More.").error
        assert app.turn(thread, "Go on.").messages[-1] == "Done."


def test_a_user_who_leaves_a_dead_model_is_told_how_to_go_on(upstream, serve, codex):
    large, small = upstream("messages"), upstream("deepseek")
    toml = f'aliases = {{large = "{large.model}", small = "{small.model}"}}\n'
    gateway = serve(large, small, toml=toml + facts(small, window=128_000))
    large.fake.script(Reply("One.", usage={"input": 150_000}))
    large.fake.respond = lambda seen: Quota()
    with AppServer(codex(gateway, "large", config=QUIET)) as app:
        thread = app.start()
        app.turn(thread, "Go.")

        assert "Run /compact" in app.turn(thread, "Next.", model="small").error
        app.compact(thread)
        assert app.turn(thread, "Next.").messages == ["Hello from the fake."]


def test_a_change_of_effort_keeps_the_cache_though_its_reply_breaks(start):
    fake, agent = start("messages", config=THINKING)
    broken = Reply("I will edit it.", "think more", [shell("echo " + "x" * 50)], fault=Cut(14))
    fake.script(Reply("One.", "Think."), broken, "Two.")
    with AppServer(agent) as app:
        thread = app.start()
        app.turn(thread, "Go.")

        assert app.turn(thread, "More.", effort="low").messages == ["I will edit it.", "Two."]

    assert is_appended(*fake.requests[-2:])
    assert not fake.refusals


def test_another_model_s_tools_do_not_cost_claude_its_reasoning(upstream, serve, codex):
    claude, other = upstream("messages"), upstream("deepseek")
    toml = f'aliases = {{claude = "{claude.model}", other = "{other.model}"}}\n'
    gateway = serve(claude, other, toml=toml + facts(other, defer_tools="true"))
    claude.fake.script(Reply("One.", "Think."), "Three.")
    with AppServer(codex(gateway, "claude", config=THINKING)) as app:
        thread = app.start()
        for model in ("claude", "other", "claude"):
            app.turn(thread, "Go on.", model=model)

    first, back = claude.fake.requests
    assert (is_appended(first, back), len(back.states)) == (True, 1)


@pytest.fixture
def searching(upstream, serve, codex, stack):
    provider, web = upstream("deepseek"), stack.enter_context(SERVICES["brave"]())
    gateway = serve(provider, web, toml=tools(web_search="brave"))
    return provider.fake, codex(gateway, provider.model, config='web_search = "live"')


@pytest.mark.parametrize(
    "replies",
    [
        (Reply(), SEARCH, Reply()),
        (CUT_OFF, SEARCH, CUT_OFF),
        (SEARCH, SEARCH, Overflow(), SUMMARY),
    ],
    ids=["empty", "cut off", "overflow"],
)
def test_a_search_counts_as_progress(searching, replies):
    fake, agent = searching
    fake.script(*replies, "Done.")
    assert agent.exec("Work.").answer == "Done."


@pytest.mark.parametrize("reply", [Reply(), CUT_OFF], ids=["empty", "cut off"])
def test_a_model_that_only_searches_between_failures_is_stopped(searching, reply):
    fake, agent = searching
    fake.script(*[Reply("I will look.", calls=[search()]), reply] * 8, "Never asked for.")
    assert "keeps" in agent.exec("Work.", check=False).errors[-1]


def test_a_new_message_earns_a_new_reminder(start):
    fake, agent = start("deepseek", config=QUIET)
    fake.script(Reply(), Reply(), Reply(), "Done.")
    with AppServer(agent) as app:
        thread = app.start()

        assert "twice in a row" in app.turn(thread, "Go.").error
        assert app.turn(thread, "Something else.").messages[-1] == "Done."
