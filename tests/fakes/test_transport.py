"""Faults and stalls, seen through a plain HTTP client."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.fakes import (
    BedrockFake,
    Call,
    ChatFake,
    Cut,
    GeminiFake,
    MessagesFake,
    OllamaFake,
    Reply,
    ResponsesFake,
    Stall,
    Status,
)

ASK = [{"role": "user", "content": "Hi"}]
BODIES = {
    ChatFake: {"model": "m", "messages": ASK, "stream": True},
    MessagesFake: {"model": "m", "messages": ASK, "stream": True, "max_tokens": 9},
    ResponsesFake: {"model": "m", "input": ASK, "stream": True},
    OllamaFake: {"model": "m", "messages": ASK},
    GeminiFake: {"contents": [{"parts": [{"text": "Hi"}]}]},
    BedrockFake: {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
}


@pytest.fixture(params=BODIES)
def fake(request):
    with request.param() as fake:
        yield fake


def send(fake, body=None, path=None, method="POST"):
    connection = http.client.HTTPConnection(urlsplit(fake.url).netloc, timeout=60)
    keys = {"authorization": f"Bearer {fake.key}", "x-goog-api-key": fake.key}
    path = path or fake.path.format(model="m") + "?alt=sse"
    body = json.dumps(body or BODIES[type(fake)])
    connection.request(method, path, body, keys | dict(fake.usual_headers))
    return connection


def read(fake, *request):
    with closing(send(fake, *request)) as connection:
        return connection.getresponse().read()


def test_a_cut_ends_at_an_event_boundary(fake):
    frames = fake.frames(Reply("Some text"), BODIES[type(fake)], model="m")
    fake.script(*(Reply("Some text", fault=Cut(2, clean)) for clean in (True, False)))
    assert len(read(fake)) == len(frames[0] + frames[1])
    with pytest.raises(http.client.IncompleteRead):
        read(fake)
    assert fake.disconnects == 0


@pytest.mark.parametrize("after", [None, 1])
def test_a_client_leaving_a_stall_is_noticed(fake, after):
    fake.script(Stall(after))
    with closing(send(fake)) as connection:
        if after:
            assert connection.getresponse().read(1)
    assert fake.wait_for_disconnect()


def test_a_stall_that_runs_out_goes_on(fake):
    fake.respond = lambda seen: Reply(seen.texts[0] + "§", gap=0.001, fault=Stall(1, 0.01))
    assert "§".encode() in read(fake)


def test_the_output_limit_falls_inside_the_last_call(fake):
    calls = [Call("first", {}), Call("second", {"text": "." * 40 + "§"})]
    whole, cut = (b"".join(fake.frames(Reply(calls=calls, stop=s))) for s in (None, "length"))
    assert "§".encode() in whole
    assert "§".encode() not in cut
    assert b"first" in cut


def test_the_wait_is_where_the_service_puts_it(fake):
    with closing(send(fake.script(Status(429, retry_after=2)))) as connection:
        response = connection.getresponse()
        assert response.status == 429
        if isinstance(fake, GeminiFake):
            assert json.load(response)["error"]["details"][0]["retryDelay"] == "2s"
        else:
            assert response.headers["retry-after"] == "2"


def test_a_refusal_is_noted_and_uses_no_reply(fake):
    fake.script("§")
    assert b"surprise" in read(fake, BODIES[type(fake)] | {"surprise": 1})
    assert fake.refusals == [fake.requests[0].refusal]
    assert "§".encode() in read(fake)


def test_a_listing_can_hang(fake):
    fake.hang_listing = 120
    send(fake, None, "/v1/models", "GET").close()
    assert fake.wait_for_disconnect()


def test_ollama_truncates_unless_told_not_to():
    body = {"model": "m", "messages": [{"role": "user", "content": "x" * 4000}]}
    body["options"] = {"num_ctx": 512}
    with OllamaFake(window=8192) as fake:
        assert json.loads(read(fake, body).splitlines()[-1])["prompt_eval_count"] == 512
        assert b"exceeds the context length" in read(fake, body | {"truncate": False})
        assert len(fake.truncated) == 1
        shown = json.loads(read(fake, {"model": "m"}, "/api/show"))
        loaded = json.loads(read(fake, None, "/api/ps", "GET"))
        assert fake.model.encode() in read(fake, None, "/api/tags", "GET")
    assert shown["model_info"]["qwen3.context_length"] == 8192
    assert loaded["models"][0]["context_length"] == 512


def cache_use(fake, texts, marked=()):
    parts = [{"type": "text", "text": text} for text in texts]
    for index in marked:
        parts[index]["cache_control"] = {"type": "ephemeral"}
    asked = {"model": fake.model, "messages": [{"role": "user", "content": parts}]}
    read(fake, BODIES[type(fake)] | asked)
    return fake.requests[-1].usage.cache_read, fake.requests[-1].usage.cache_write


@pytest.mark.parametrize("make", [MessagesFake, lambda: ChatFake("openrouter")])
def test_claude_caches_only_at_marks(make):
    long = "x" * 7996  # With the role, 2,000 tokens.
    with make() as fake:
        assert cache_use(fake, ["short"], [0]) == (0, 0)
        assert cache_use(fake, [long]) == (0, 0)
        assert cache_use(fake, [long], [0]) == (0, 2000)
        assert cache_use(fake, [long]) == (0, 0)
        assert cache_use(fake, [long, *"a" * 19], [-1]) == (2000, 19)
        assert cache_use(fake, [long, *"b" * 20], [-1]) == (0, 2020)
        assert cache_use(fake, [long, *"c" * 20], [0, -1]) == (2000, 20)


def test_an_implicit_cache_reads_the_shared_prefix():
    with ChatFake("deepseek") as fake:
        assert cache_use(fake, ["x" * 396, "a"]) == (0, 0)
        assert cache_use(fake, ["x" * 396, "b"]) == (100, 0)
        assert cache_use(fake, ["y" * 396, "b"]) == (0, 0)
