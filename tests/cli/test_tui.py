"""The commands in a real terminal, with Codex's TUI."""

import re
import shlex
import tomllib

import pytest

from respgate.cli import rollouts
from tests.cli.user import EXEC, write_env
from tests.faults.parts import wait_until
from tests.harness.gateway import TOKEN
from tests.harness.tui import Terminal, open_model_picker, trust_folder, wait_until_ready

pytestmark = pytest.mark.slow


@pytest.fixture
def provider(upstream, user):
    chat = upstream("chat")
    chat.fake.models = ["anthropic/one", "google/two"]
    trust_folder(user.codex_home, user.folder)
    return chat


def terminal(user, *words):
    return Terminal(words, user.env, user.folder, columns=200)


def warnings(tui):
    """Every page of Codex's warnings."""
    if "f2 to view" not in tui.screen():
        return ""
    tui.press("F2")
    pages = [tui.wait_for(r"Warnings · 1 of")]
    for page in range(2, int(re.search(r"1 of (\d+)", pages[0])[1]) + 1):
        tui.press("Right")
        pages.append(tui.wait_for(f"Warnings · {page} of"))
    tui.press("Escape")
    wait_until_ready(tui)
    return "\n".join(pages)


def pick_the_second_model(tui):
    open_model_picker(tui)
    tui.press("2")
    tui.wait_for("Select Reasoning")
    tui.press("Enter")
    tui.wait_for("Model changed to")


def test_model_gives_no_warning_and_the_resume_command_works(user, provider):
    write_env(user.config, provider.env)
    provider.fake.script("Noted.")
    with terminal(user, *user.program, "codex", "-m", "openrouter/anthropic/one") as tui:
        wait_until_ready(tui)
        pick_the_second_model(tui)
        tui.submit("Remember plum.")
        tui.wait_for("Worked for")
        shown = warnings(tui)
        tui.submit("/quit")
        assert tui.wait_for_exit() == 0
        command = re.search(r"through respgate, run: (.*)", tui.screen())[1]
    assert "Warnings · 1 of" in shown
    assert "overrides" not in shown

    with terminal(user, *shlex.split(command)) as tui:
        tui.wait_for("Remember plum")
        wait_until_ready(tui)
        tui.submit("Which fruit?")
        tui.wait_for(r"(?s)Which fruit.*Worked for")
    asked = [seen for seen in provider.fake.requests if b"Which fruit?" in seen.raw]
    assert b"Remember plum." in asked[0].raw
    assert asked[0].model == "google/two"


def test_a_thread_that_is_resumed_by_its_name_keeps_its_model(user, provider):
    write_env(user.config, provider.env | {"INFERENCE_MODEL": "openrouter/google/two"})
    with terminal(user, *user.program, "codex", "-m", "openrouter/anthropic/one") as tui:
        wait_until_ready(tui)
        tui.submit("Hello.")
        tui.wait_for("Worked for")
        tui.submit("/rename mine")
        wait_until(lambda: "mine" in rollouts.thread_names(user.codex_home))
        tui.submit("/quit")
        tui.wait_for_exit()

    with terminal(user, *user.program, "codex", "resume", "mine") as tui:
        tui.wait_for("Hello")
        wait_until_ready(tui)
        tui.submit("Go on.")
        tui.wait_for(r"(?s)Go on.*Worked for")
    asked = [seen for seen in provider.fake.requests if b"Go on." in seen.raw]
    assert asked[0].model == "anthropic/one"


def test_plain_codex_uses_the_default_and_disconnect_follows_its_edits(user, provider, serve):
    gateway, config = serve(provider), user.codex_home / "config.toml"
    config.write_text(f'# Mine.\nmodel = "gpt-5.5" # too\n{config.read_text()}')
    before = config.read_text()
    words = ("connect", "--default", "--url", gateway.url, "-m", "openrouter/anthropic/one")
    user.run(*words, input=TOKEN)

    with terminal(user, "codex", "--no-daemon") as tui:
        wait_until_ready(tui)
        pick_the_second_model(tui)
        tui.submit("Hello.")
        tui.wait_for("Worked for")
        assert "--profile" not in warnings(tui)
    assert tomllib.loads(config.read_text())["model"] == "openrouter/google/two"
    user.run("disconnect")

    assert provider.fake.requests[0].model == "google/two"
    assert set(before.splitlines()) <= set(config.read_text().splitlines())
    assert "respgate" not in config.read_text()


def test_an_old_thread_is_forked_as_the_refusal_says(user, provider, serve, upstream):
    write_env(user.config, provider.env | {"INFERENCE_MODEL": provider.model})
    old = serve(upstream("chat"))
    table = f'{{name = "Old", base_url = "{old.url}", experimental_bearer_token = "{TOKEN}"}}'
    elsewhere = ("-c", "model_provider=old", "-c", f"model_providers.old={table}", "-m", old.model)
    begun = user.shell("codex", *elsewhere, *EXEC, "Remember plum.")
    thread = re.search(r"session id: (\S+)", begun.stderr)[1]

    said = user.fails("codex", "resume", thread)

    assert "began on the provider `old`" in said
    with terminal(user, *shlex.split(said.partition("run: ")[2])) as tui:
        tui.wait_for("Remember plum")
        wait_until_ready(tui)
        tui.submit("Which fruit?")
        tui.wait_for(r"(?s)Which fruit.*Worked for")
    assert re.search(b"Remember plum.*Which fruit", provider.fake.requests[0].raw)


def test_a_newcomer_goes_from_nothing_to_codex(user, provider):
    user.env["OPENROUTER_BASE_URL"] = provider.fake.url
    # The usual address of Ollama may have a real one behind it.
    start = "from respgate.cli import local, main; local.running_ollama = lambda: None; main.main()"
    with terminal(user, "python", "-c", start, "codex") as tui:
        for question, answer in [
            ("Run `respgate setup` now", ""),
            ("Numbers or names", "nonsense"),
            ("from the list", "openrouter"),
            (r"OPENROUTER_API_KEY \(hidden", "sk-wrong"),
            ("Try openrouter again", ""),
            (
                r"(?s)again.*OPENROUTER_API_KEY \(hidden",
                f'export OPENROUTER_API_KEY="{provider.fake.key}"',
            ),
            ("Which model", "2"),
            ("Who should search", "own"),
        ]:
            shown = tui.wait_for(question)
            tui.submit(answer)
        assert re.search(r"Two \w+ · ", wait_until_ready(tui))
        tui.submit("/quit")
        assert tui.wait_for_exit() == 0
        assert "openrouter/google/two: Hello from the fake." in tui.screen()
    assert provider.fake.key not in shown
    profile = tomllib.loads((user.codex_home / "respgate-local.config.toml").read_text())
    assert profile["web_search"] == "live"
