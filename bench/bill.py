"""What the input of one 30-step real Codex thread costs on the Claude fake, per gateway."""

import tempfile

from bench import gateways
from bench.workloads import HOST
from tests.fakes import MessagesFake, Reply
from tests.harness.codex import Codex, shell
from tests.harness.gateway import Gateway
from tests.harness.ports import wait_until_listening
from tests.harness.upstreams import Upstream

STEPS = 30
CLAUDE = "claude-sonnet-4-6"
READ_RATE, WRITE_RATE = 0.1, 1.25  # Against an uncached token, by Anthropic's prices.


def through_respgate():
    with Upstream("messages", CLAUDE) as claude, Gateway(claude) as gateway:
        return _thread(gateway.url, gateway.token, claude.model, claude.fake)


def through_litellm():
    with MessagesFake() as fake:
        route = {"model": f"anthropic/{CLAUDE}", "api_key": fake.key}
        with gateways.litellm(fake.url, route, CLAUDE) as running:
            port = running.endpoint.port
            wait_until_listening(port, running.process)
            return _thread(f"http://{HOST}:{port}/v1", gateways.TOKEN, CLAUDE, fake)


def _thread(url, token, model, fake):
    """The bill, in uncached tokens. Neither gateway's catalog is used, so Codex sends the same."""
    fake.script(*(Reply(calls=[shell(f"seq {n}000 {n}600")]) for n in range(STEPS)), "Done.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Codex(url, token, model, folder, config='web_search = "disabled"', catalog=False) as codex,
    ):
        assert codex.exec("Count.", timeout=300).answer == "Done."
    usages = [seen.usage for seen in fake.requests]
    assert len(usages) == STEPS + 1
    return sum(u.uncached + u.cache_read * READ_RATE + u.cache_write * WRITE_RATE for u in usages)
