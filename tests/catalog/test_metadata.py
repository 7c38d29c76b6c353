"""What providers say of their models reaches the catalog, and cannot spoil it."""

import threading
import time
from types import SimpleNamespace

import pytest

from respgate.catalog import metadata
from respgate.catalog.codex import UNKNOWN_WINDOW_COMPACTS_AT
from respgate.catalog.metadata import WAIT_SECONDS
from respgate.catalog.models import FEATURED_PER_PROVIDER
from respgate.state.cache import Cache
from tests.faults.parts import wait_until


def hold_listing(fake):
    """The fake lists nothing until the event is set."""
    released, look_up = threading.Event(), fake._look_up

    def held(*arguments):
        released.wait(60)
        return look_up(*arguments)

    fake._look_up = held
    return released


def listed(gateway, *named):
    reply = gateway.http.get("/models", params={"model": list(named)})
    assert reply.status_code == 200
    return {entry["id"]: entry for entry in reply.json()["data"] if entry["id"] != "echo"}


@pytest.mark.parametrize(
    ("kind", "prefix"),
    [
        ("messages", "claude-x-"),
        ("gemini", "gemini-x-"),
        ("openrouter", "anthropic/x-"),
        ("ollama", "x-"),
        ("vllm", "x-"),
        ("llamacpp", "x-"),
        ("groq", "x-"),
    ],
)
def test_windows_come_from_every_page_of_the_listing(kind, prefix, upstream, serve):
    provider = upstream(kind, window=12_345, models=[f"{prefix}{n}" for n in range(5)])
    provider.fake.page_size = 2

    entries = listed(serve(provider))

    assert sorted(entries) == [f"{provider.provider}/{prefix}{n}" for n in range(5)]
    assert {(e["context_window"], e["sources"]["window"]) for e in entries.values()} == {
        (12_345, "provider")
    }


def test_each_provider_offers_its_current_models_from_one_lookup(each, serve):
    gateway = serve(each)
    entries = listed(gateway)
    asked = len(each.fake.lookups)
    assert entries
    assert all(name.startswith(f"{each.provider}/") for name in entries)
    assert listed(gateway) == entries
    assert len(each.fake.lookups) == asked


def test_the_user_wins_then_the_provider_then_the_shipped_table(upstream, serve):
    claude = upstream("messages", window=12_345, models=["claude-a", "claude-b"])
    gateway = serve(claude, toml='[models."anthropic/claude-a"]\nwindow = 999')

    entries = listed(gateway, "anthropic/claude-haiku-4-5")

    assert {n: (e["context_window"], e["sources"]["window"]) for n, e in entries.items()} == {
        "anthropic/claude-a": (999, "respgate.toml"),
        "anthropic/claude-b": (12_345, "provider"),
        "anthropic/claude-haiku-4-5": (200_000, "shipped table"),
    }


def test_an_unknown_window_stays_unknown(upstream, serve):
    body = serve(upstream("lmstudio", models=[])).http.get("/models?model=lmstudio/new").json()
    assert body["data"][0]["context_window"] is None
    assert "context_window" not in body["models"][0]
    assert body["models"][0]["auto_compact_token_limit"] == UNKNOWN_WINDOW_COMPACTS_AT


def test_a_hanging_provider_delays_the_catalog_once_and_fills_it_later(
    upstream, serve, monkeypatch
):
    assert WAIT_SECONDS == 3
    slow, quick = upstream("messages", models=["claude-a"]), upstream("vllm", models=["b"])
    released = hold_listing(slow.fake)
    gateway = serve(slow, quick)
    assert gateway.http.get("/models/vllm/b").status_code == 200

    for wait in (0.1, 120):  # The client would give up before a second wait was over.
        monkeypatch.setattr(metadata, "WAIT_SECONDS", wait)
        assert list(listed(gateway)) == ["vllm/b"]

    released.set()
    wait_until(lambda: "anthropic/claude-a" in listed(gateway), 60)
    assert len(slow.fake.lookups) == 1


def test_a_cold_start_reads_the_store_even_when_that_is_old(upstream, serve, tmp_path, monkeypatch):
    stored, put = threading.Event(), Cache.put

    async def noticed(*arguments):
        await put(*arguments)
        stored.set()

    monkeypatch.setattr(Cache, "put", noticed)
    claude = upstream("messages", window=12_345, models=["claude-a"])
    store = {"RESPGATE_STORE": f"sqlite:{tmp_path}/store.db"}
    first = serve(claude, env=store)
    entries = listed(first)
    assert stored.wait(60)
    first.__exit__()

    assert listed(serve(claude, env=store)) == entries
    assert len(claude.fake.lookups) == 1
    assert not listed(serve(claude, env=store | {"ANTHROPIC_API_KEY": "another-account"}))

    monkeypatch.setattr(metadata, "time", SimpleNamespace(time=lambda: time.time() + 86_400))
    claude.fake.models, released = ["claude-b"], hold_listing(claude.fake)
    later = serve(claude, env=store)
    assert listed(later) == entries
    released.set()
    wait_until(lambda: "anthropic/claude-b" in listed(later), 60)


@pytest.mark.parametrize("odd", [-1, 2**70, "many", [1], 1.5])
@pytest.mark.parametrize(
    ("kind", "prefix", "field"),
    [
        ("vllm", "", "max_model_len"),
        ("messages", "claude-", "max_input_tokens"),
        ("gemini", "gemini-", "inputTokenLimit"),
        ("ollama", "", "model_info"),
    ],
)
def test_one_bad_model_spoils_no_other(kind, prefix, field, odd, upstream, serve):
    models = [{"id": f"{prefix}bad", field: odd}, f"{prefix}good"]
    provider = upstream(kind, window=12_345, models=models)
    good, bad = (f"{provider.provider}/{prefix}{name}" for name in ("good", "bad"))

    entries = listed(serve(provider), good, bad)

    assert entries[good]["context_window"] == 12_345
    assert 0 < (entries[bad]["context_window"] or 1) < 10**9


def test_one_bad_fact_spoils_no_other(upstream, serve):
    claude = upstream("messages", window=12_345, models=[{"id": "claude-a", "max_tokens": -1}])
    assert listed(serve(claude))["anthropic/claude-a"]["context_window"] == 12_345


def test_a_compatible_servers_ways_to_state_a_window(upstream, serve):
    stated = [{"context_length": "8192"}, {"context_window": 8192.0}, {"max_input_tokens": 8192}]
    models = [{"id": f"m{n}", "max_model_len": None} | fields for n, fields in enumerate(stated)]
    entries = listed(serve(upstream("vllm", models=[*models, {"id": ""}, {"id": None}])))
    assert [entry["context_window"] for entry in entries.values()] == [8192] * 3


def test_the_picker_is_short_and_varied(upstream, serve):
    models = [{"id": f"openai/m{n}", "created": 1000 + n} for n in range(200)]
    models += [
        {"id": name, "created": 1} for name in ("anthropic/c", "anthropic/c-20260101", "x/y")
    ]
    models += [{"id": "openai/no-tools", "created": 9999, "supported_parameters": []}]
    gateway = serve(upstream("openrouter", window=12_345, models=models))

    names = [name.removeprefix("openrouter/") for name in listed(gateway)]

    assert len(names) == FEATURED_PER_PROVIDER
    assert names[:4] == ["openai/m199", "anthropic/c", "openai/m198", "openai/m197"]
    assert listed(gateway, "openrouter/x/y")["openrouter/x/y"]["context_window"] == 12_345


def test_the_users_list_replaces_ours(upstream, serve):
    gateway = serve(upstream("vllm", models=["a", "b"]), toml='providers.vllm.models = ["b"]')
    assert list(listed(gateway)) == ["vllm/b"]
