"""What `respgate connect` sets up for Lambda, with the real Codex and two instances."""

import json
import sys
import tomllib
from types import SimpleNamespace

import pytest

from tests.aws.account import TOKEN, deployed
from tests.aws.hooks import trust_hooks
from tests.aws.lambda_stand_in import Function
from tests.aws.places import HANDLER
from tests.fakes import Reply, Stall
from tests.faults.parts import wait_until
from tests.harness.app_server import AppServer
from tests.harness.codex import BINARY
from tests.harness.tui import Terminal, answer_hooks_question, trust_folder, wait_until_ready

SLOW = Reply("Still thinking. " * 20, fault=Stall(after=3, seconds=100))


@pytest.fixture
def on_lambda(user, upstream, stack):
    user.env["GATEWAY_AUTH_TOKEN"] = TOKEN
    provider = upstream()
    account = stack.enter_context(deployed(provider.env | {"INFERENCE_MODEL": provider.model}))
    first, second = (
        stack.enter_context(Function(HANDLER, sys.executable, account.env)) for _ in range(2)
    )
    first.second_instance = second

    def wait_for_turn(outcome):
        """Gives its notices."""

        def turn():
            records = (*first.records(), *second.records())
            return next((record for record in records if record.get("outcome") == outcome), None)

        return wait_until(turn, 60)["notices"]

    def why_stopped():
        assert provider.fake.wait_for_disconnect()
        return wait_for_turn("abandoned")

    return SimpleNamespace(
        url=first.url, fake=provider.fake, why_stopped=why_stopped, wait_for_turn=wait_for_turn
    )


@pytest.mark.parametrize("trusted", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_esc_stops_the_model_or_else_the_next_prompt_does(user, on_lambda, trusted):
    assert (
        "review two respgate hooks"
        in user.run("connect", "--default", "--url", on_lambda.url).output
    )
    if trusted:
        trust_hooks(user.agent)
    on_lambda.fake.script(SLOW, "Here.")
    with AppServer(user.agent) as app:
        thread = app.start()
        turn = app.begin(thread, "Think.")
        app.wait_for("item/agentMessage/delta")
        app.interrupt(turn)
        if trusted:
            assert "cancelled: the user interrupted the turn" in on_lambda.why_stopped()
        assert app.turn(thread, "Answer now.").answer == "Here."
    if not trusted:
        assert "cancelled: the thread sent a later request" in on_lambda.why_stopped()


@pytest.mark.slow
def test_in_the_terminal_the_title_request_is_left_alone_and_esc_stops_the_turn(user, on_lambda):
    user.run("connect", "--url", on_lambda.url)
    trust_folder(user.codex_home, user.folder)
    # The two requests run side by side for long enough that each looks for a later one.
    title = Reply('{"title": "A thought"}', fault=Stall(after=1, seconds=4))
    on_lambda.fake.respond = lambda seen: SLOW if "exec_command" in seen.tools else title
    with Terminal([BINARY, "--no-daemon", "-p", "respgate"], user.env, user.folder) as terminal:
        answer_hooks_question(terminal)
        wait_until_ready(terminal)
        terminal.submit("Think.")
        on_lambda.wait_for_turn("completed")
        terminal.press("Escape")
        assert "cancelled: the user interrupted the turn" in on_lambda.why_stopped()


def test_the_users_own_hooks_stay_and_ours_leave_with_the_gateway(user, on_lambda, serve):
    own = {"hooks": [{"type": "command", "command": "true"}]}
    hooks, profile = user.codex_home / "hooks.json", user.codex_home / "respgate.config.toml"
    hooks.write_text("\ufeff" + json.dumps({"hooks": {"Interrupt": [own]}}))
    profile.write_text('[[hooks.Interrupt]]\nhooks = [{ type = "command", command = "true" }]\n')

    for _ in range(2):
        user.run("connect", "--default", "--url", on_lambda.url)
        user.run("connect", "--url", on_lambda.url)

    config = tomllib.loads(profile.read_text())
    assert config["model_provider"] == "respgate"
    assert config["model_providers"]["respgate"]["query_params"] == {
        "if-413-run": "respgate recover"
    }
    for written in (config, json.loads(hooks.read_text())):
        assert written["hooks"]["Interrupt"][0] == own
        assert [len(groups) for groups in written["hooks"].values()] == [2, 1]
    assert TOKEN not in hooks.read_text()

    user.run("disconnect")
    local = serve(env={"GATEWAY_AUTH_TOKEN": TOKEN})
    user.run("connect", "--url", local.url, "-m", "echo")

    assert "if-413" not in profile.read_text() + (user.codex_home / "config.toml").read_text()
    for written in (tomllib.loads(profile.read_text()), json.loads(hooks.read_text())):
        assert written["hooks"] == {"Interrupt": [own]}
