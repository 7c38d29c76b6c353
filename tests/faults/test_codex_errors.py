"""Errors as the real Codex shows them, and how many requests each costs."""

import pytest

from tests.fakes import Overflow, Quota, Reply, Stall, Status
from tests.faults.parts import limits


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Status(401, "That key is wrong."), "That key is wrong."),
        (Status(404, "No such model here."), "No such model here."),
        (Status(400, "This is not allowed."), "This is not allowed."),
        (Quota(), "quota or credit is used up"),
        (Reply("Well", stop="filter"), "content filter"),
    ],
    ids=["key", "model", "refusal", "quota", "filter"],
)
def test_a_permanent_error_shows_its_cause_after_one_request(upstream, serve, codex, fault, cause):
    chat = upstream()
    chat.fake.respond = lambda seen: fault
    result = codex(serve(chat), chat.model).exec("Hello.", check=False)
    assert result.returncode == 1
    assert cause in result.errors[-1]
    assert "{" not in result.errors[-1]
    assert len(chat.fake.requests) == 1


def test_a_model_that_the_gateway_lacks_is_one_request(serve, codex, turn_logs):
    result = codex(serve(), "nonesuch").exec("Hello.", check=False)
    assert "There is no model called 'nonesuch'" in result.events[-1]["error"]["message"]
    assert len(turn_logs()) == 1


def test_a_throttle_beyond_the_gateways_budget_is_waited_out_by_codex(upstream, serve, codex):
    chat = upstream()
    chat.fake.script(Status(429, retry_after=1), "Done.")
    result = codex(serve(chat, toml=limits(retry_seconds=0.1)), chat.model).exec("Hello.")
    assert result.answer == "Done."
    assert len(chat.fake.requests) == 2


def test_an_outage_costs_codex_its_stream_retries_and_no_more(upstream, serve, codex):
    chat = upstream()
    chat.fake.respond = lambda seen: Status(500, "We are down.")
    gateway = serve(chat, toml=limits(retries=0))
    result = codex(gateway, chat.model, provider="stream_max_retries = 2").exec("Hi.", check=False)
    assert "We are down." in result.errors[-1]
    assert len(chat.fake.requests) == 3


def test_after_an_overflow_the_next_turn_compacts(upstream, serve, codex):
    claude = upstream("messages")
    claude.fake.script("A long first answer.", Overflow(), "The story so far.", "Done.")
    client = codex(serve(claude), claude.model)
    client.exec("First.")
    assert "context window" in client.exec("resume", "--last", "Second.", check=False).errors[-1]
    assert len(claude.fake.requests) == 2
    assert client.exec("resume", "--last", "Third.").answer == "Done."
    last = "\n".join(claude.fake.requests[-1].texts)
    assert "The story so far." in last
    assert "A long first answer." not in last


@pytest.mark.slow
def test_heartbeats_keep_codex_waiting(upstream, serve, codex):
    chat = upstream()
    chat.fake.script(Reply("Done.", fault=Stall(0, seconds=6)))
    gateway = serve(chat, toml=limits(heartbeat_seconds=0.1))
    result = codex(gateway, chat.model, provider="stream_idle_timeout_ms = 5000").exec("Hello.")
    assert (result.answer, result.errors, len(chat.fake.requests)) == ("Done.", [], 1)
