"""Images, attached and in tool results."""

import base64

import pytest

from tests.codex.kit import Mcp, mcp_tool, on_every, on_main, png, said, view
from tests.fakes import Call, Reply
from tests.harness.codex import shell


@on_every
def test_images_stay_images_until_a_model_cannot_see(name, upstream, serve, codex, tmp_path):
    provider, blind = upstream(name), upstream("deepseek")
    encoded = base64.b64encode(png(seed=1)).decode()
    shot = [{"type": "image", "data": encoded, "mimeType": "image/png"}]
    screen = Mcp(tmp_path, "screen", [mcp_tool("shoot", "Takes a screenshot.", returns=shot)])
    toml = f'[aliases]\nblind = "{blind.model}"\n[models."{provider.model}"]\nimages = true'
    agent = codex(serve(provider, blind, toml=toml), provider.model, config=screen.config)
    (agent.workspace / "a.png").write_bytes(png())
    calls = [view("a.png"), Call("mcp__screen__shoot", {}), shell("echo third")]
    provider.fake.script(Reply("", "Look.", calls), "Seen.")
    blind.fake.script(Reply(calls=[shell("touch went-on")]), "Cannot see.")

    assert agent.exec("Look.", "--image", "a.png").answer == "Seen."
    switch = ("-m", "blind", "-c", "mcp_servers.screen.enabled=false")
    assert agent.exec(*switch, "resume", "--last", "And now?").answer == "Cannot see."

    first, second = provider.fake.requests
    assert (first.images, second.images) == (1, 3)
    assert "third" in second.results[2]
    assert "iVBOR" not in said(second) + "".join(second.results)
    before, after = blind.fake.requests
    assert b"iVBOR" not in after.raw
    assert "image" in after.results[0].lower()
    assert (after.texts[: len(before.texts)], after.results[:3]) == (before.texts, before.results)
    assert (agent.workspace / "went-on").exists()
    assert not provider.fake.refusals + blind.fake.refusals


@pytest.mark.slow
@on_main
def test_a_fallback_that_cannot_see_gets_a_note(name, upstream, serve, codex):
    """Codex takes the alias for its first model, so here the note is the gateway's."""
    down, provider = upstream("responses"), upstream(name)
    down.fake.key = "another"
    toml = (
        f'[aliases]\nwork = ["{down.model}", "{provider.model}"]\n'
        f'[models."{provider.model}"]\nimages = false'
    )
    agent = codex(serve(down, provider, toml=toml), "work")
    (agent.workspace / "a.png").write_bytes(png())
    provider.fake.script(Reply(calls=[view("a.png")]), "Cannot see.")

    assert agent.exec("Look.", "--image", "a.png").answer == "Cannot see."

    first, second = provider.fake.requests
    assert second.images == 0
    assert "cannot view it" in said(first)
    assert "cannot view it" in second.results[0]
    assert second.texts[: len(first.texts)] == first.texts
