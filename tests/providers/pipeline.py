"""A whole thread through one adapter and its fake's rules, with no gateway and no network."""

import json

import msgspec

from respgate import settings
from respgate.catalog.facts import describe
from respgate.core.fit import fit
from respgate.core.usage import Usage
from respgate.providers import adapter_for
from respgate.responses import ids, request
from respgate.responses.emitter import Emitter
from respgate.responses.envelope import envelope
from respgate.responses.translate import translate
from tests.harness.upstreams import Upstream

TOOLS = [
    {"type": "function", "name": "ls", "parameters": {"properties": {"path": {"type": "string"}}}},
    {"type": "custom", "name": "apply_patch"},
]


class Pipeline:
    def __init__(self, name):
        with Upstream(name) as upstream:
            values = {"GATEWAY_AUTH_TOKEN": "t", "RESPGATE_STORE": "sqlite::memory:"}
            loaded = settings.parse(values | upstream.env, None)
        self.fake = upstream.fake
        (target,) = loaded.routes.resolve(upstream.model)
        self.model = describe(target.provider, target.name, loaded.config, {}, {}).model
        self.adapter = adapter_for(self.model.format)

    def encode(self, items, **fields):
        """The upstream request's body, as JSON."""
        body = {"input": items, "tools": TOOLS, "instructions": "Be brief.", **fields}
        body.setdefault("reasoning", {"effort": "high", "summary": "auto"})
        self._params = request.parse(json.dumps(body).encode())
        self._translated = translate(self._params, self._params.input, set())
        self._fitted = fit(self._translated.request, self.model, set())
        self._sent = self.adapter.encode(self._fitted, self.model, set())
        self._body = json.loads(msgspec.json.encode(self._sent.body))
        return self._body

    def wire(self, reply):
        """The fake's answer to the last request, which it checks."""
        path = "/" + self._sent.url.split("/", 3)[3].partition("?")[0]
        headers = dict(self._sent.headers)
        frames = self.fake.frames(
            reply, self._body, model=self.model.name, path=path, headers=headers
        )
        return b"".join(frames)

    def decode(self, pieces):
        decoder = self.adapter.decoder(self._fitted, self.model, self._sent)
        return [*(event for piece in pieces for event in decoder.feed(piece)), *decoder.end()]

    def output(self, reply):
        """The items that a client gets for this reply."""
        tools = self._translated.tools
        emitter = Emitter(envelope(self._params, ids.new_response_id(), 0, tools.echo))
        emitter.expect(tools, (), compacts=False)
        emitter.begin("model", self.model.origin)
        emitter.feed(self.decode([self.wire(reply)]))
        return json.loads(msgspec.json.encode(emitter.settle(Usage(), 0)["output"]))
