"""Threads of screenshots, behind a front that refuses large requests as Lambda does."""

import pytest

from respgate.gateway.runtime import Host
from tests.codex.kit import (
    change_catalog,
    in_place_of_the_gateway,
    on_main,
    png,
    said,
    unexpected_refusals,
    view,
)
from tests.fakes import Reply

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
    blind = upstream("deepseek")
    toml = f'[aliases]\nblind = "{blind.model}"'
    gateway = serve(provider, blind, toml=toml, host=Host(request_limit=LIMIT))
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
    change_catalog(deployed.agent, context_window=None)

    stopped = deployed.look_at_screenshots(800, 800)  # 2.6 MB each.

    assert "ran out of room" in stopped.errors[-1]
    assert len(deployed.fake.requests) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat"])
def test_a_text_only_model_rescues_a_thread_that_one_image_took_past_the_limit(deployed):
    stopped = deployed.look_at_screenshots(1300)  # 6.8 MB.
    assert "413" in stopped.errors[-1]

    # The low limit stands for /compact, which `codex exec` does not have.
    compact = ("-c", "model_auto_compact_token_limit=1")
    deployed.exec("-m", "blind", "resume", "--last", "Wait.")
    deployed.exec("-m", "blind", *compact, "resume", "--last", "Wait.")

    assert deployed.exec("resume", "--last", "Go on.").answer == "All seen."
    assert deployed.refused == 1
    assert "Look at every screenshot." in said(deployed.fake.requests[-1])
