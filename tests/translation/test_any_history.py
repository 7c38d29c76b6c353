"""Whatever a client replays, every adapter sends something that its provider takes."""

from urllib.parse import urlsplit

import msgspec
import pytest
from hypothesis import given, settings

from respgate import settings as gateway_settings
from respgate.catalog.facts import describe
from respgate.core.conversation import Call
from respgate.core.fit import fit
from respgate.providers import adapter_for
from respgate.responses import request
from respgate.responses.translate import translate
from tests.harness.upstreams import DIALECTS, FORMATS, Upstream
from tests.translation.histories import requests

# Besides each fake's usual model, the older ones whose rules differ most.
MODELS = [
    *((name, None) for name in (*FORMATS, *DIALECTS[1:])),
    ("messages", "claude-haiku-4-5"),
    ("gemini", "gemini-2.5-pro"),
    ("converse", "us.meta.llama4-maverick-17b-instruct-v1:0"),
    ("responses", "gpt-4.1"),
]
ORIGIN = "the model under test"


class Target:
    def __init__(self, name, model):
        with Upstream(name, model) as upstream:
            values = {"GATEWAY_AUTH_TOKEN": "t", "RESPGATE_STORE": "sqlite::memory:"}
            parsed = gateway_settings.parse(values | upstream.env, None)
        [target] = parsed.routes.resolve(upstream.model)
        self.fake = upstream.fake
        self.model = describe(target.provider, target.name, parsed.config, {}, {}).model

    def check(self, asked):
        fitted = fit(as_made_by(self.model.origin, asked), self.model, set())
        sent = adapter_for(self.model.format).encode(fitted, self.model, set())
        body, path = msgspec.json.encode(sent.body), urlsplit(sent.url).path
        seen = self.fake.check(body, path=path, headers=sent.headers)
        calls = [
            part for message in fitted.messages for part in message.parts if type(part) is Call
        ]
        assert len(seen.calls) == len(calls), self.model.id
        assert len(seen.tools) == len(asked.tools), self.model.id


def as_made_by(origin, asked):
    def claimed(part):
        is_own = getattr(part, "origin", None) == ORIGIN
        return msgspec.structs.replace(part, origin=origin) if is_own else part

    messages = [type(m)(m.role, tuple(map(claimed, m.parts))) for m in asked.messages]
    return msgspec.structs.replace(asked, messages=tuple(messages))


@pytest.fixture(scope="module")
def targets():
    return [Target(name, model) for name, model in MODELS]


@settings(max_examples=150)
@given(body=requests(ORIGIN))
def test_every_provider_takes_it(targets, body):
    params = request.parse(body)
    asked = translate(params, params.input, set()).request

    for target in targets:
        target.check(asked)
