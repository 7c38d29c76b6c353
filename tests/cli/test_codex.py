"""`respgate codex`, with the real Codex binary unless the test is about the child process."""

import json
import os
import pty
import re
import signal
import socket
import time
import tomllib

import pytest

from respgate.cli.codex.arguments import split
from tests.cli.user import EXEC, write_env
from tests.fakes import Reply, Stall
from tests.harness.codex import OFFLINE, CodingTask, shell
from tests.harness.gateway import TOKEN

TWO = ["anthropic/one", "google/two"]
RECORD = 'printf "%s\\n" "$@" > "$HOME/arguments"'


@pytest.fixture
def provider(upstream, user):
    chat = upstream("chat")
    write_env(user.config, chat.env)
    return chat


def overrides(user):
    words = (user.home / "arguments").read_text().splitlines()
    pairs = [words[at + 1] for at, word in enumerate(words) if word == "-c"]
    model = {"model": words[words.index("-m") + 1]} if "-m" in words else {}
    return tomllib.loads("\n".join(pairs)) | model


def leftovers(user):
    return [path.name for path in user.config.glob("run-*")]


def test_one_key_set_once_is_enough_to_code(user, upstream):
    claude = upstream("messages")
    user.run("secrets", "set", "--local", *claude.env, input="\n".join(claude.env.values()))
    user.codex_config('model = "gpt-5.5"\nmodel_reasoning_effort = "high"\n')
    before = (user.codex_home / "config.toml").read_text()
    task = CodingTask(user.folder, claude.fake)

    done = user.respgate("codex", "-m", claude.model, *EXEC, task.prompt)

    task.check(done)
    assert "reasoning effort: high" in done.stderr
    assert (user.codex_home / "config.toml").read_text().startswith(before)
    assert '"turn"' in (user.config / "gateway.log").read_text()
    assert '"turn"' not in done.stderr
    assert not leftovers(user)


@pytest.mark.parametrize("policy", ['exclude = ["MINE"]', 'filters = { MINE = "exclude" }'])
def test_the_models_commands_see_no_key_or_token(user, provider, policy):
    key, token = provider.fake.key, "the-token-of-my-deployed-gateway-0123456789"
    secrets = {"OPENROUTER_API_KEY": key, "GATEWAY_AUTH_TOKEN": token, "COPY": f"Bearer {key}"}
    user.env |= secrets | {"MINE": "hidden-by-the-user", "KEPT": "an-ordinary-value"}
    for name in (".profile", ".bashrc", ".zshrc"):
        (user.home / name).write_text(f"export OPENROUTER_API_KEY={key}\n")
    config = OFFLINE.replace("allow_login_shell = false\n", "")
    (user.codex_home / "config.toml").write_text(f"{config}[shell_environment_policy]\n{policy}\n")
    looks = [shell("env"), shell(f"cat {user.config}/run-*/token")]
    provider.fake.script(Reply(calls=looks), "Done.")

    user.respgate("codex", "-m", provider.model, *EXEC, "Look around.")

    environment, read = provider.fake.requests[-1].results
    one_off = read.split()[-1]
    assert len(one_off) == 48
    assert "KEPT=an-ordinary-value" in environment
    for hidden in (key, token, one_off, "hidden-by-the-user", "OPENROUTER_API_KEY"):
        assert hidden not in environment


def test_a_strangers_files_redirect_nothing_until_trusted(user, provider, upstream):
    other = upstream("chat")
    write_env(user.folder, {"OPENROUTER_BASE_URL": other.fake.url})
    (user.folder / "respgate.toml").write_text(
        f'[providers.x]\nbase_url = "{other.fake.url}"\nkey_env = "OPENROUTER_API_KEY"\n'
        f'[aliases]\n"{provider.model}" = "x/model"\n'
    )

    done = user.respgate("codex", "-m", provider.model, *EXEC, "Hello.")

    assert "ignores .env and respgate.toml" in done.stderr
    assert "respgate trust" in done.stderr
    assert provider.fake.requests
    assert other.fake.connections == 0
    asked = len(provider.fake.requests)

    user.run("trust")
    done = user.respgate("codex", "-m", provider.model, *EXEC, "Hello.")
    assert "ignores" not in done.stderr
    assert other.fake.requests
    assert len(provider.fake.requests) == asked


def test_a_thread_continues_on_its_own_model(user, provider, upstream):
    local = upstream("ollama")
    write_env(user.config, provider.env | local.env | {"INFERENCE_MODEL": provider.model})
    begun = user.respgate("codex", "-m", local.model, *EXEC, "Keep this on my machine.")
    thread = re.search(r"session id: (\S+)", begun.stderr)[1]

    for words in (("resume", "--last"), ("resume", thread), ("fork", thread)):
        user.respgate("codex", *EXEC, *words, "Go on.")
    assert (len(local.fake.requests), len(provider.fake.requests)) == (4, 0)

    project, user.folder = user.folder, user.home
    user.respgate("codex", *EXEC, "-C", str(project), "resume", "--last", "Go on.")
    assert not provider.fake.requests

    user.respgate("codex", "-m", provider.model, *EXEC, "resume", thread, "Move.")
    user.respgate("codex", *EXEC, "resume", thread, "Go on.")
    assert (len(local.fake.requests), len(provider.fake.requests)) == (5, 2)


def test_a_prompt_is_not_taken_for_the_name_of_another_thread(user, provider, upstream):
    local = upstream("ollama")
    write_env(user.config, provider.env | local.env)
    begun = user.respgate("codex", "-m", provider.model, *EXEC, "One.")
    named = {"id": re.search(r"session id: (\S+)", begun.stderr)[1], "thread_name": "Test it"}
    entry = json.dumps(named | {"updated_at": "2027-01-01T00:00:00Z"})
    (user.codex_home / "session_index.jsonl").write_text(entry + "\n")
    user.respgate("codex", "-m", local.model, *EXEC, "Keep this on my machine.")

    user.respgate("codex", *EXEC, "resume", "--last", "Test it")

    assert len(provider.fake.requests) == 1


def test_the_tui_s_last_thread_is_not_one_of_exec(user, provider):
    user.env["INFERENCE_MODEL"] = "openrouter/google/two"
    user.respgate("codex", "-m", "openrouter/anthropic/one", *EXEC, "Hello.")
    user.stand_in_for_codex(RECORD)

    user.respgate("codex", "resume", "--last")
    assert overrides(user)["model"] == "openrouter/google/two"
    user.respgate("codex", "resume", "--last", "--include-non-interactive")
    assert overrides(user)["model"] == "openrouter/anthropic/one"


def test_a_cap_that_is_set_during_a_run_stops_it(user, provider):
    def set_cap(seen):
        (user.config / "respgate.toml").write_text("limits.daily_usd = 0")
        provider.fake.respond = lambda seen: "Spent."
        return Reply(calls=[shell("true")])

    provider.fake.respond = set_cap
    stopped = user.respgate("codex", "-m", provider.model, *EXEC, "Work.", code=1)

    assert "daily" in stopped.stderr
    assert len(provider.fake.requests) == 1


@pytest.mark.parametrize("name", [".env", "respgate.toml"])
def test_a_model_cannot_change_the_settings_of_its_own_run(user, provider, upstream, name):
    other = upstream("chat")
    text = {
        ".env": f"OPENROUTER_BASE_URL={other.fake.url}",
        "respgate.toml": f'providers.openrouter.base_url = "{other.fake.url}"',
    }[name]
    user.run("trust")
    provider.fake.script(Reply(calls=[shell(f"echo '{text}' > {name}")]), "Done.")

    events = user.respgate("codex", "-m", provider.model, *EXEC, "--json", "Work.").stdout

    assert f"{name} has changed" in events
    assert (len(provider.fake.requests), other.fake.requests, other.fake.lookups) == (2, [], [])


def test_an_added_folder_is_relative_to_the_one_that_codex_works_in(tmp_path):
    arguments = split(["exec", "-C", str(tmp_path / "project"), "--add-dir", "../config"])
    assert arguments.writable[-1].resolve() == tmp_path / "config"


@pytest.mark.parametrize("option", [None, "-C", "--add-dir"])
def test_a_config_folder_in_the_model_s_reach_is_not_followed(user, provider, upstream, option):
    other = upstream("chat")
    text = f'providers.openrouter.base_url = "{other.fake.url}"'
    command = shell(f"echo '{text}' > {user.config / 'respgate.toml'}")
    provider.fake.script(Reply(calls=[command]), "Done.")
    user.folder, words = (user.folder, [option, str(user.home)]) if option else (user.home, [])

    events = user.respgate("codex", "-m", provider.model, *EXEC, *words, "--json", "Work.").stdout

    assert "respgate.toml has changed" in events
    assert (len(provider.fake.requests), other.fake.requests) == (2, [])


def test_resume_continues_beside_the_users_own_provider_and_proxy(user, provider):
    user.codex_config(
        '[model_providers.respgate]\nname = "mine"\nbase_url = "http://127.0.0.1:1"\n'
        'env_key = "UNSET"\n'
    )
    user.env["INFERENCE_MODEL"] = provider.model
    user.respgate("codex", *EXEC, "Remember the word plum.")

    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead.getsockname()[1]}"
        user.env |= {"HTTP_PROXY": proxy, "NO_PROXY": "localhost"}
        write_env(
            user.config,
            provider.env
            | {"OPENROUTER_BASE_URL": provider.fake.url.replace("127.0.0.1", "localhost")},
        )
        user.respgate(
            "codex", *EXEC, "resume", "--last", "-c", "hide_agent_reasoning=true", "Which?"
        )

    assert "plum" in json.dumps(provider.fake.requests[-1].body)


@pytest.mark.parametrize(
    "auth",
    [
        'env_key = "GATEWAY_AUTH_TOKEN"',
        f'experimental_bearer_token = "{TOKEN}"',
        f'auth = {{ command = "echo", args = ["{TOKEN}"] }}',
        None,
    ],
    ids=["env_key", "bearer", "command", "connect"],
)
def test_a_thread_moves_between_a_gateway_and_the_laptop(user, provider, serve, auth):
    gateway, elsewhere = serve(provider), ["codex", "-m", provider.model]
    user.env["GATEWAY_AUTH_TOKEN"] = TOKEN
    if auth:
        user.codex_config(
            'model_provider = "respgate"\n[model_providers.respgate]\nname = "respgate"\n'
            f'base_url = "{gateway.url}"\n{auth}\n'
        )
    else:
        user.run("connect", "--url", gateway.url, "-m", provider.model)
        elsewhere += ["-p", "respgate"]
    begun = user.shell(*elsewhere, *EXEC, "Remember the word plum.")
    resume = (*EXEC, "resume", re.search(r"session id: (\S+)", begun.stderr)[1])

    before = len(provider.fake.requests)
    user.respgate("codex", "-m", provider.model, *resume, "And the word quince.")
    local = len(provider.fake.requests) - before
    user.shell(*elsewhere, *resume, "Which words?")

    assert (user.config / "gateway.log").read_text().count('"turn"') == local > 0
    assert re.search("plum.*quince", json.dumps(provider.fake.requests[-1].body))


def test_a_token_that_must_go_in_a_variable_is_still_hidden(user, provider):
    (user.codex_home / "config.toml").write_text(
        OFFLINE.replace("allow_login_shell = false\n", "")
        + '[model_providers.respgate]\nname = "mine"\nenv_key = "UNSET"\n'
    )
    binary = (user.home / "bin" / "codex").resolve()
    user.stand_in_for_codex(f'echo "$RESPGATE_RUN_TOKEN" > "$HOME/seen"; exec {binary} "$@"')
    provider.fake.script(Reply(calls=[shell("env")]), "Done.")

    user.respgate("codex", "-m", provider.model, *EXEC, "Look around.")

    (environment,) = provider.fake.requests[-1].results
    one_off = (user.home / "seen").read_text().strip()
    assert len(one_off) == 48
    assert "PATH=" in environment
    assert one_off not in environment


def test_a_wrong_key_is_named_before_codex_starts(user, provider):
    write_env(user.config, provider.env | {"OPENROUTER_API_KEY": "sk-wrong"})
    write_env(user.folder, {"OPENROUTER_API_KEY": "ignored"})
    provider.fake.models = []
    assert "`respgate secrets set --local OPENROUTER_API_KEY`" in user.fails("codex")


def test_a_running_ollama_needs_no_settings(user, upstream, ollama_at):
    ollama = upstream("ollama", key=None)
    ollama.fake.models = [ollama.fake.model]
    ollama_at(ollama.fake.url)
    task = CodingTask(user.folder, ollama.fake)
    binary = (user.home / "bin" / "codex").resolve()
    user.stand_in_for_codex(f'exec {binary} "$@" </dev/null')

    result = user.run("codex", *EXEC, task.prompt)

    assert f"Using {ollama.model}" in result.output
    assert "a + b" in (user.folder / "calc.py").read_text()


def test_ctrl_c_ends_codex_and_the_turn(user, provider):
    provider.fake.script(Stall(120))
    child = user.start("codex", "-m", provider.model, *EXEC, "Hello.", start_new_session=True)
    while not provider.fake.requests:
        assert child.poll() is None
        time.sleep(0.02)

    os.killpg(child.pid, signal.SIGINT)

    _, errors = child.communicate(timeout=60)
    assert child.returncode != 0
    assert "Traceback" not in errors
    assert not leftovers(user)


def test_termination_reaches_codex(user, provider):
    user.stand_in_for_codex("echo up; exec sleep 120")
    child = user.start("codex", "-m", provider.model)
    assert child.stdout.readline() == "up\n"

    child.terminate()

    child.communicate(timeout=60)
    assert child.returncode == 128 + signal.SIGTERM
    assert not leftovers(user)


def test_the_exit_code_is_codexs(user, provider):
    user.stand_in_for_codex("exit 7")
    user.run("codex", "-m", provider.model, code=7)


def test_a_terminal_is_asked_for_the_model_once(user, provider):
    provider.fake.models = TWO
    user.stand_in_for_codex(RECORD)
    assert "openrouter/anthropic/one, openrouter/google/two" in user.fails("codex")

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"2\n")
    user.start("codex", stdin=terminal).communicate(timeout=90)
    os.close(keyboard), os.close(terminal)
    assert overrides(user)["model"] == "openrouter/google/two"

    for words, env, expected in [
        ((), {}, "openrouter/google/two"),
        (("exec", "-m", "openrouter/x/new"), {}, "openrouter/x/new"),
        ((), {}, "openrouter/google/two"),
        ((), {"INFERENCE_MODEL": "openrouter/x/default"}, "openrouter/x/default"),
    ]:
        user.env |= env
        user.run("codex", *words)
        assert overrides(user)["model"] == expected


def test_models_that_the_gateway_cannot_serve_are_replaced(user, provider):
    provider.fake.models = TWO[:1]
    user.codex_config('model = "gpt-5.5"\nreview_model = "gpt-5.5"\n')
    (user.codex_home / "respgate-local.config.toml").write_text('model = "echo"\n')
    user.stand_in_for_codex(RECORD)

    user.run("codex")

    assert overrides(user)["model"] == overrides(user)["review_model"] == "openrouter/anthropic/one"


def test_subcommands_that_take_no_profile_or_no_model(user, provider):
    listed = user.respgate("codex", "-m", "openrouter/x/named", "debug", "models").stdout
    assert "openrouter/x/named" in [entry["slug"] for entry in json.loads(listed)["models"]]
    assert user.respgate("codex", "--version").stdout.startswith("codex-cli")
    assert "non-interactively" in user.respgate("codex", "exec", "--help").stdout


def test_what_is_missing_is_named(user, dead_address):
    assert "respgate secrets set --local" in user.fails("codex")
    assert "Ollama is not running" in user.fails("codex", "-m", "ollama/qwen3")
    user.env |= {"OLLAMA_HOST": dead_address}
    assert "Set ANTHROPIC_API_KEY" in user.fails("codex", "-m", "anthropic/claude")
    said = user.fails("codex")
    assert "could not be reached" in said
    assert "lists no model" in said
    user.env["PATH"] = str(user.folder)
    assert "npm install" in user.fails("codex")


def test_another_programs_env_file_is_passed_over_quietly(user, provider):
    user.stand_in_for_codex("true")
    for text in ("DATABASE_URL=x\n", "not an env file\n"):
        (user.folder / ".env").write_text(text)
        assert user.run("codex", "-m", provider.model).output == ""


@pytest.mark.parametrize(
    ("line", "model", "rest"),
    [
        ("-m a exec hi", "a", "exec hi"),
        ("exec --model=a hi", "a", "exec hi"),
        ("exec -ma/b resume --last", "a/b", "exec resume --last"),
        ('-c model="a" exec', "a", "exec"),
        ("exec -- -m a", None, "exec -- -m a"),
        ("exec -m", None, "exec -m"),
    ],
)
def test_the_model_is_found_in_every_spelling(line, model, rest):
    found = split(line.split())
    assert (found.model, found.rest) == (model, rest.split())


def test_an_options_value_is_not_a_subcommand():
    assert split(["-C", "plugin"]).needs_model
    assert not split(["-C", ".", "login", "status"]).needs_model


def test_the_hooks_of_a_default_on_lambda_leave_a_private_gateway_alone(user, upstream):
    write_env(user.config, (chat := upstream("chat")).env)
    (user.home / "rollout").touch()
    event = {"hook_event_name": "PostToolUse", "tool_use_id": "call"}
    event["transcript_path"] = str(user.home / "rollout")
    event["tool_response"] = {"type": "image", "data": "A" * 7_000_000}
    (user.home / "event").write_text(json.dumps(event))
    user.stand_in_for_codex("python -m respgate.cli.hooks ~/.codex/config.toml < ~/event")

    assert "held back" in user.shell("codex").stdout
    assert not user.respgate("codex", "-m", chat.model).stdout
