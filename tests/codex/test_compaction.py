"""Codex compacts when it should, and the thread goes on."""

import pytest

from tests.codex.kit import on_every, on_main, png, said
from tests.fakes import Overflow, Reply
from tests.fakes.base import sse
from tests.harness.codex import shell
from tests.harness.gateway import AS_CODEX

WINDOW = "window = 100_000"
WORKING = "window = 200_000\nworking_window = 100_000"
FULL = {"input": 95_000}
SUMMARY = "The first file is written."


def compact_once(fake, agent, usage=FULL):
    """The request for a summary."""
    fake.script(
        Reply("First.", "Begin.", [shell("echo one | tee one")], usage=usage),
        Reply(SUMMARY, "Sum up."),
        Reply("", "Next.", [shell("touch two")]),
        "Done.",
    )

    assert agent.exec("Write two files.").answer == "Done."

    *_, asking, after, last = fake.requests
    assert (agent.workspace / "two").exists()
    assert "echo one" in asking.raw.decode()
    assert SUMMARY in said(after)
    assert "Write two files." in said(after)
    assert "You are a software engineer" in after.system
    assert [call.arguments for call in last.calls] == [{"cmd": "touch two"}]
    return asking


@on_every
def test_in_a_full_window_a_history_of_calls_is_summarised_with_no_tools(name, start):
    fake, agent = start(name, facts=WINDOW)

    asking = compact_once(fake, agent)

    assert not asking.tools
    assert b"cache_control" not in asking.raw
    assert not fake.refusals


@on_every
def test_the_summary_reads_the_cache_and_writes_nothing(name, start):
    fake, agent = start(name, facts=WORKING)

    asking = compact_once(fake, agent)

    first = fake.requests[0]
    assert asking.tools == first.tools
    if name != "ollama":  # It reports no cache.
        assert (asking.usage.cache_read, asking.usage.cache_write) == (first.prompt.tokens, 0)
    assert not fake.refusals


@pytest.mark.parametrize(
    ("config", "tokens", "compacts"),
    [("", 175_000, False), ("", 185_000, True), ("model_context_window = 600000", 500_000, False)],
)
def test_codex_fills_the_working_window_unless_its_user_raises_it(config, tokens, compacts, start):
    fake, agent = start("messages", config=config)
    fake.script(Reply(calls=[shell("true")], usage={"input": tokens}), "One.", "Two.")

    assert agent.exec("Work.").answer == ("Two." if compacts else "One.")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "model"), [("messages", None), ("chat", "vendor/unheard-of")])
def test_the_turn_after_a_first_step_s_overflow_compacts_however_old_the_thread(name, model, start):
    fake, agent = start(name, model)
    work = Reply(calls=[shell("true")], usage={"input": 90_000})
    fake.script(work, Overflow(), SUMMARY, "Done.")

    stopped = agent.exec("Work.", check=False)
    resumed = agent.exec("resume", "--last", "Go on.")

    assert "ran out of room" in stopped.errors[-1]
    assert resumed.answer == "Done."
    assert SUMMARY in said(fake.requests[-1])
    assert "Go on." in said(fake.requests[-1])


@pytest.mark.parametrize(("name", "model"), [("messages", None), ("chat", "vendor/unheard-of")])
def test_an_overflow_in_the_middle_of_a_task_compacts_and_the_task_goes_on(name, model, start):
    fake, agent = start(name, model)
    steps = [Reply(calls=[shell(f"echo {word}")]) for word in ("one", "two")]
    fake.script(*steps, Overflow(), SUMMARY, "Done.")

    assert agent.exec("Work.").answer == "Done."

    assert SUMMARY in said(fake.requests[-1])
    assert not fake.requests[-1].calls


@pytest.mark.parametrize(("steps", "summaries"), [(1, 0), (2, 1), (4, 3)])
def test_an_overflow_that_a_summary_does_not_cure_ends_the_task(steps, summaries, start):
    fake, agent = start("chat", "vendor/unheard-of")
    work = [*(Reply(calls=[shell(f"echo {n}")]) for n in range(steps)), Overflow()]
    fake.script(*[*work, SUMMARY] * summaries, *work)

    assert "ran out of room" in agent.exec("Work.", check=False).errors[-1]
    assert len(fake.requests) == (steps + 2) * (summaries + 1) - 1


def test_a_codex_that_does_not_compact_is_not_told_again(upstream, serve):
    chat = upstream()
    chat.fake.respond = lambda seen: Overflow()
    gateway = serve(chat)
    thread = [{"role": role, "content": "Words."} for role in ("user", "assistant") * 2 + ("user",)]

    told = gateway.stream(thread, headers=AS_CODEX)
    again = gateway.stream([*thread, *told.items], headers=AS_CODEX)

    assert told.response["end_turn"] is False
    assert again.error["code"] == "context_length_exceeded"


def test_a_window_that_fills_in_the_middle_of_a_reply_compacts(start):
    fake, agent = start("chat")
    steps = [Reply(calls=[shell(f"echo {word}")]) for word in ("one", "two")]
    fake.script(*steps, Reply("Half", gap=0.05), SUMMARY, "Done.")
    deltas = ({"delta": {"content": "Half"}}, {"finish_reason": "model_context_window_exceeded"})
    stream, cut = fake.stream, [sse({"choices": [delta]}) for delta in deltas]
    fake.stream = lambda reply, seen: cut if reply.text == "Half" else stream(reply, seen)

    assert agent.exec("Work.").answer == "Done."
    assert SUMMARY in said(fake.requests[-1])


def test_a_reply_that_a_full_window_cuts_off_compacts(start):
    fake, agent = start("chat", facts=WINDOW)
    cut = Reply("Half", stop="length", usage={"input": 99_000})
    fake.script(Reply(calls=[shell("true")]), cut, SUMMARY, "Done.")

    assert agent.exec("Work.").answer == "Done."
    assert SUMMARY in said(fake.requests[-1])


@pytest.mark.parametrize("calls_first", [False, True])
def test_a_reply_that_is_cut_off_after_every_summary_ends_the_turn(start, calls_first):
    fake, agent = start("chat", facts=WINDOW)
    cut = Reply("Half", stop="length", usage={"input": 99_000})
    call = Reply(calls=[shell("true")])
    replies = (call, cut, SUMMARY, call, cut, cut) if calls_first else (cut, cut)
    fake.script(*replies, "Never asked for.")

    run = agent.exec("Work.", check=False)

    assert "keeps reaching its output limit" in run.errors[-1]
    assert len(fake.requests) == len(replies)


def test_a_reply_with_no_summary_does_not_replace_the_history(start):
    fake, agent = start("chat", facts=WINDOW)
    no_summaries = (Reply(), Reply("Let me look.", "A thought.", [shell("ls")]))
    fake.script(Reply("First.", calls=[shell("true")], usage=FULL), *no_summaries, SUMMARY, "Done.")

    assert agent.exec("Work.").answer == "Done."

    assert SUMMARY in said(fake.requests[-1])


@pytest.mark.slow
def test_a_model_with_an_unknown_window_compacts(start):
    fake, agent = start("chat", "vendor/unheard-of")

    compact_once(fake, agent, {"input": 101_000})


@pytest.mark.slow
@on_main
def test_remote_compaction_keeps_the_tools_and_so_the_cache(name, start):
    fake, agent = start(name, facts=WORKING, provider='capabilities.remote_compaction = "v2"')

    assert compact_once(fake, agent).usage.cache_read == fake.requests[0].prompt.tokens
    assert not fake.refusals


@pytest.mark.slow
@on_main
def test_carried_reasoning_does_not_bring_compaction_forward(name, start):
    fake, agent = start(name, facts=WINDOW, config='model_reasoning_effort = "high"')
    thought = png(160).hex()  # Codex would count its carrier as some 20,000 tokens.
    nearly_full = {"input": 85_000, "output": 10}
    fake.script(
        Reply("One.", thought, usage=nearly_full),
        Reply(calls=[shell("true")], usage=nearly_full),
        Reply("Two.", usage=nearly_full),
    )

    agent.exec("Think.")
    assert agent.exec("resume", "--last", "Act.").answer == "Two."

    assert [bool(seen.tools) for seen in fake.requests] == [True] * 3
    assert fake.requests[-1].states
