"""Patches and arguments, as real Codex runs them."""

import pytest

from tests.codex.kit import on_every, on_main, patch, said
from tests.fakes import Call, Reply
from tests.harness.codex import apply_patch, shell

LOOKALIKE = ["--- a/x", "+++ b/x", "@@ -1 +1 @@", "*** End Patch", "```", "spaces  "]


@on_main
def test_slips_are_repaired_and_valid_calls_are_left_alone(name, start):
    fake, agent = start(name)
    (agent.workspace / "old.txt").write_text("one\ntwo\n")
    valid = patch("*** Add File: valid.txt", *(f"+{line}" for line in LOOKALIKE))
    fenced = "```\n*** Begin Patch ***\n*** Add File: new.txt\nbare\n*** End Patch ***\n```"
    git = "--- a/old.txt\n+++ b/old.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    unprefixed = patch("*** Update File: old.txt", "@@", "one", "-2", "+3")
    command = """printf %s '[2000.0, "1.50"]' > args.txt"""
    slips = {"cmd": command, "yield_time_ms": 3e4, "max_output_tokens": "500", "tty": "false"}
    fake.script(
        Reply(calls=[apply_patch(valid), Call("apply_patch", {"patch": fenced}), apply_patch(git)]),
        Reply(calls=[apply_patch(unprefixed), Call("exec_command", slips)]),
        "Done.",
    )

    assert agent.exec("Edit.").answer == "Done."

    assert {file.name: file.read_text() for file in agent.workspace.glob("*.txt")} == {
        "valid.txt": "\n".join(LOOKALIKE) + "\n",
        "new.txt": "bare\n",
        "old.txt": "one\n2\n",
        "args.txt": '[2000.0, "1.50"]',
    }
    taught, last = fake.requests[0].tools["apply_patch"], fake.requests[-1]
    assert "*** Update File: " in taught["description"]
    assert list(taught["schema"]["properties"]) == ["input"]
    assert last.calls[0].arguments == {"input": valid}
    assert last.calls[1].arguments == {"input": patch("*** Add File: new.txt", "+bare")}
    assert "Every line should start with" in last.results[3]
    assert last.calls[4].arguments == slips | {"max_output_tokens": 500, "tty": False}
    assert not fake.refusals


@on_every
def test_a_cut_off_patch_is_never_applied_or_replayed_and_the_task_goes_on(name, start):
    fake, agent = start(name)
    long = patch("*** Add File: half.txt", *["+a line"] * 50)
    cut = Reply("Writing it.", "A thought.", [apply_patch(long)], stop="length")
    fake.script(cut, Reply(calls=[shell("touch part")]), Reply("", "Hm.", stop="length"), "Done.")

    assert agent.exec("Write.").answer == "Done."

    assert [file.name for file in agent.workspace.glob("[!.]*")] == ["part"]
    assert "reached the output limit" in said(fake.requests[1])
    assert len(fake.requests[-1].calls) == 1
    assert not fake.refusals


@pytest.mark.parametrize(
    ("facts", "requests", "error"),
    [("", 2, "raise max_output or default_limit"), ("nudge = false", 1, "max_output_tokens")],
)
def test_a_model_that_is_always_cut_off_ends_the_task(facts, requests, error, start):
    fake, agent = start("chat", facts=facts)
    fake.respond = lambda seen: Reply("On and on", stop="length")

    assert error in agent.exec("Write.", check=False).errors[-1]
    assert len(fake.requests) == requests


def test_calls_between_cut_off_replies_do_not_keep_a_task_going_for_ever(start):
    fake, agent = start("chat")
    for number in range(9):
        fake.script(Reply("On and on", stop="length"), Reply(calls=[shell(f"echo {number}")]))

    assert "keeps reaching its output limit" in agent.exec("Write.", check=False).errors[-1]
    assert len(fake.requests) == 11


def test_claude_s_broken_arguments_are_never_run_and_the_thread_goes_on(start):
    fake, agent = start("messages")
    opening = '{"input": "*** Begin Patch\n*** Add File: bad.txt\n+'
    misquoted = Call("apply_patch", opening + 'say "hi"\n*** End Patch"}')
    command = Call("exec_command", '{"cmd": "touch bad.txt" && echo "hi"}')
    fake.script(
        Reply(calls=[Call("apply_patch", opening + "half")]),
        Reply(calls=[misquoted, command]),
        "Done.",
    )

    assert agent.exec("Write.").answer == "Done."

    assert not (agent.workspace / "bad.txt").exists()
    assert len(fake.requests[-1].results) == 2
    assert not fake.refusals
