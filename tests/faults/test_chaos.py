"""A long task in the real Codex, with a fault in a fifth of the provider's replies."""

import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from tests.fakes import Cut, Garbage, Reply, Stall, Status, StreamError
from tests.faults.parts import limits
from tests.harness.codex import apply_patch, shell

STEPS = 200


def step(number):
    """Each adds a line, so a step that is lost or runs twice shows."""
    if number % 4:
        return shell(f"echo step-{number} >> shell.txt")
    lines = ["*** Begin Patch", "*** Update File: patch.txt", "@@", f"+step-{number}", " end"]
    return apply_patch("\n".join([*lines, "*** End Patch", ""]))


class Model:
    """Like a real one, it knows of its earlier steps only what the request tells it."""

    def __init__(self, fake, seed):
        self.faults = Counter()
        self._fake, self._random = fake, random.Random(seed)
        self._hand = []

    def __call__(self, seen):
        done = len(re.findall(r"step-\d+", str(seen.calls)))
        reply = Reply("Next.", "One more.", [step(done)]) if done < STEPS else Reply("Finished.")
        if not self._hand:  # Dealt, not drawn: Codex gives up after six failures in a row.
            self._hand = self._random.sample([True, False, False, False, False], 5)
        if not self._hand.pop():
            return reply
        after = self._random.randrange(len(self._fake.frames(reply)))
        fault = self._random.choice(
            [
                Status(self._random.choice([429, 500, 529]), retry_after=0.05),
                Cut(after),
                Cut(after, clean=True),
                StreamError(after),
                Garbage(after),
                Stall(after),
            ]
        )
        self.faults[type(fault)] += 1
        return replace(reply, fault=fault)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_every_side_effect_happens_exactly_once(upstream, serve, codex, turn_logs):
    claude = upstream("messages")
    model = claude.fake.respond = Model(claude.fake, seed=7)
    client = codex(serve(claude, toml=limits(stall_seconds=1)), claude.model)
    (client.workspace / "patch.txt").write_text("end\n")

    assert client.exec("Do every step.", timeout=380).answer == "Finished."

    shelled = [f"step-{n}" for n in range(STEPS) if n % 4]
    patched = [f"step-{n}" for n in range(STEPS) if not n % 4]
    assert (client.workspace / "shell.txt").read_text().split() == shelled
    assert (client.workspace / "patch.txt").read_text().split() == [*patched, "end"]
    assert not claude.fake.refusals
    assert len(model.faults) == 5
    assert model.faults.total() >= len(claude.fake.requests) // 5
    logs = turn_logs()
    assert sum(log["attempts"] for log in logs) == len(claude.fake.requests)
    assert Counter(log["outcome"] for log in logs)["completed"] == STEPS + 1
    print(
        len(claude.fake.requests), "replies;", model.faults.total(), "faults;", len(logs), "turns"
    )
