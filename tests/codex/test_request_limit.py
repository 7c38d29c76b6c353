"""Threads of screenshots, behind a front that refuses large requests as Lambda does."""

import base64
import re
import tomllib

import pytest
from click.testing import CliRunner

from respgate.cli.hooks import install
from respgate.cli.recover import command as recover_command
from respgate.core.errors import GatewayError
from respgate.gateway.runtime import Host
from tests.aws.hooks import edited_config, trust_hooks
from tests.codex.kit import (
    Mcp,
    change_catalog,
    described_as,
    in_place_of_the_gateway,
    in_turn,
    mcp_tool,
    on_main,
    png,
    said,
    unexpected_refusals,
    view,
)
from tests.fakes import Call, Reply

LIMIT = 6 * 2**20
SUMMARY = "I saw the first few."


class OnLambda:
    def __init__(self, provider, gateway, agent, stack):
        self.fake, self.agent, self.refused = provider.fake, agent, 0
        self._gateway = gateway
        self._flags = stack.enter_context(in_place_of_the_gateway(self._front))

    def exec(self, *arguments, check=True):
        return self.agent.exec(*self._flags, *arguments, check=check)

    def look_at_screenshots(self, *sides):
        shots = [self.agent.workspace / f"{number}.png" for number in range(len(sides))]
        for number, shot in enumerate(shots):
            shot.write_bytes(png(sides[number], number))
        replies = iter([*(Reply(calls=[view(shot)]) for shot in shots), "All seen."])
        self.fake.respond = lambda seen: next(replies) if seen.tools else SUMMARY
        return self.exec("Look at every screenshot.", check=False)

    def _front(self, headers, body):
        if len(body) > LIMIT:
            self.refused += 1
            return 413, b'{"Message": "Request too large"}'
        reply = self._gateway.http.post("/responses", content=body, headers=dict(headers))
        return reply.status_code, reply.content


@pytest.fixture
def deployed(name, upstream, serve, codex, stack):
    provider = upstream(name)
    gateway = serve(provider, host=Host(request_limit=LIMIT))
    agent = codex(gateway, provider.model, provider="stream_max_retries = 0")
    return OnLambda(provider, gateway, agent, stack)


@on_main
def test_a_growing_thread_compacts_and_the_turn_goes_on(deployed):
    result = deployed.look_at_screenshots(*[480] * 8)  # 0.9 MB each, once encoded.

    last = deployed.fake.requests[-1]
    assert result.answer == "All seen."
    assert not deployed.refused
    assert SUMMARY in said(last)
    assert 0 < last.images < 8
    assert not unexpected_refusals(deployed.fake)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat"])
def test_a_codex_that_never_compacts_is_stopped_rather_than_told_for_ever(deployed):
    change_catalog(deployed.agent, context_window=None, max_context_window=None)

    stopped = deployed.look_at_screenshots(800, 800)  # 2.6 MB each.

    assert "ran out of room" in stopped.errors[-1]
    assert len(deployed.fake.requests) == 2


@pytest.mark.parametrize("name", ["chat"])
def test_one_step_s_images_are_seen_though_they_fill_the_request(deployed):
    shots = [deployed.agent.workspace / f"{number}.png" for number in range(2)]
    for number, shot in enumerate(shots):
        shot.write_bytes(png(740, number))  # 2.2 MB each.
    deployed.fake.script(Reply(calls=[*map(view, shots)]), "Compared.")

    assert deployed.exec("Compare them.").answer == "Compared."
    assert [seen.images for seen in deployed.fake.requests] == [0, 2]


@pytest.mark.parametrize("name", ["chat"])
def test_a_pasted_image_is_answered_before_the_thread_compacts(deployed):
    deployed.fake.respond = lambda seen: f"I see {seen.images}." if seen.tools else SUMMARY
    answers = []
    for number in range(4):
        (shot := deployed.agent.workspace / f"{number}.png").write_bytes(png(620, number))
        resume = ("resume", "--last") if number else ()
        answers.append(deployed.exec(*resume, "And this?", "-i", shot).answer)

    assert answers == ["I see 1.", "I see 2.", "I see 3.", "I see 1."]
    assert not deployed.refused


def recover(agent, *words):
    return CliRunner().invoke(recover_command, words, env=agent.env, catch_exceptions=False).output


@pytest.mark.parametrize("name", ["chat", pytest.param("messages", marks=pytest.mark.slow)])
@pytest.mark.parametrize("source", ["pasted", pytest.param("viewed", marks=pytest.mark.slow)])
def test_the_413_names_the_command_that_recovers_the_thread(deployed, source):
    agent, fake = deployed.agent, deployed.fake
    with edited_config(agent) as (document, _):
        install.set_hint(document["model_providers"]["respgate"], True)
    deployed.look_at_screenshots(100)
    (large := agent.workspace / "large.png").write_bytes(png(1300))  # 6.8 MB, once encoded.
    fake.respond = lambda seen: Reply(calls=[view(large)])
    pasted = ("-i", large) if source == "pasted" else ()
    stopped = deployed.exec("resume", "--last", "And this one.", *pasted, check=False)
    assert re.search("status 413.*if-413-run=respgate recover", stopped.errors[-1])
    (rollout,) = agent.home.glob("sessions/**/rollout-*.jsonl")
    before = rollout.read_bytes()

    assert "Images removed: 1" in recover(agent)

    (backup,) = agent.home.glob("respgate-backups/*/*")
    assert backup.read_bytes() == before
    assert rollout.stat().st_size == len(before)
    assert "small enough already" in recover(agent, rollout.stem[-36:])
    fake.respond = lambda seen: "Going on."
    assert deployed.exec("resume", "--last", "Go on.").answer == "Going on."
    last = fake.requests[-1]
    assert last.images == 1
    assert "And this one." in said(last)
    assert "An image was removed" in "".join([*last.texts, *last.results])
    with pytest.raises(GatewayError, match="ended in status 413"):
        recover(agent)


@pytest.mark.parametrize("name", ["chat"])
def test_a_fork_is_recovered_from_the_images_that_it_inherited(deployed):
    agent, fake = deployed.agent, deployed.fake
    (large := agent.workspace / "large.png").write_bytes(png(1300))
    parent = deployed.exec("Look at this.", "-i", large, check=False).events[0]["thread_id"]
    (rollout,) = agent.home.glob("sessions/**/rollout-*.jsonl")
    before = rollout.read_bytes()
    stopped = deployed.exec("fork", parent, "Go on.", check=False)
    fork = stopped.events[0]["thread_id"]
    assert "status 413" in stopped.errors[-1]

    assert re.search(f"(?s)Images removed: 1.*It is a fork.*resume {fork}", recover(agent))

    assert [path.read_bytes() for path in agent.home.glob("respgate-backups/*/*")] == [before]
    fake.respond = lambda seen: "Going on."
    assert deployed.exec("resume", fork, "Go on.").answer == "Going on."
    assert "Look at this." in said(fake.requests[-1])


@pytest.mark.parametrize("name", ["chat"])
def test_the_hook_holds_back_only_the_images_that_would_pass_the_limit(deployed):
    agent, fake = deployed.agent, deployed.fake
    with edited_config(agent) as (document, path):
        install.set_hooks(document, path, True)
    trust_hooks(agent)
    shots = [agent.workspace / f"{number}.png" for number in range(4)]
    for shot, side in zip(shots, (1300, 900, 900, 900), strict=True):  # 6.8 MB, then 3.2 MB each.
        shot.write_bytes(png(side))
    fake.script(Reply(calls=[view(shots[0])]), Reply(calls=[*map(view, shots[1:])]), "Seen.")

    assert deployed.exec("Look at them.").answer == "Seen."

    assert not deployed.refused
    assert fake.requests[-1].images == 1
    assert sum("View a smaller copy" in result for result in fake.requests[-1].results) == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat"])
def test_the_hook_holds_back_a_large_image_from_an_mcp_tool(deployed, tmp_path):
    agent, fake = deployed.agent, deployed.fake
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png(1300)).decode()}
    browser = Mcp(tmp_path, "browser", [mcp_tool("shoot", "Takes a picture.", returns=[image])])
    with edited_config(agent) as (document, path):
        document.update(tomllib.loads(browser.config))
        install.set_hooks(document, path, True)
    trust_hooks(agent)
    fake.respond = in_turn(
        lambda seen: Reply(calls=[Call(described_as(seen, "Takes a picture."), {})]), "Too large."
    )

    assert deployed.exec("Take a picture.").answer == "Too large."

    assert not deployed.refused
    assert "View a smaller copy" in fake.requests[-1].results[0]
