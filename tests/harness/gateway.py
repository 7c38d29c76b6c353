"""A real gateway on a loopback port, in this process."""

import functools
from contextlib import ExitStack

import httpx2

from respgate import settings
from respgate.cli.server import Server, in_background
from tests.harness.stream import Stream

TOKEN = "owner-token-for-tests-0123456789abcdef"
AS_CODEX = {"originator": "codex_exec"}


class Gateway:
    def __init__(self, *upstreams, env=None, toml=None, host=None):
        """The first upstream's model is the one that `post` and `stream` ask for by default."""
        values = {"GATEWAY_AUTH_TOKEN": TOKEN, "RESPGATE_STORE": "sqlite::memory:"}
        for upstream in upstreams:
            values |= upstream.env
        self.settings = settings.parse(values | (env or {}), toml)
        self.token = self.settings.token
        self.model = upstreams[0].model if upstreams else "echo"
        self.server = Server(self.settings, host)

    def __enter__(self):
        self._exits = ExitStack()
        self.url = self._exits.enter_context(in_background(self.server))
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = self._exits.enter_context(
            httpx2.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        )
        return self

    def __exit__(self, *exception):
        self._exits.close()

    @functools.cached_property
    def openai(self):
        """The official client, validating strictly and never retrying."""
        import openai

        client = openai.OpenAI(
            base_url=self.url, api_key=self.token, max_retries=0, _strict_response_validation=True
        )
        return self._exits.enter_context(client)

    def post(self, input="Hello.", *, path="/responses", headers=None, **fields):
        body = {"model": self.model, "input": input, **fields}
        return self.http.post(path, json=body, headers=headers)

    def stream(self, input="Hello.", **fields):
        reply = self.post(input, stream=True, **fields)
        assert reply.status_code == 200, reply.text
        return Stream(reply.text)
