"""`respgate setup` by its flags. `test_tui.py` answers its questions in a terminal."""

import tomllib
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from respgate.catalog.shipped import presets
from respgate.settings import disk
from tests.cli import systemctl
from tests.cli.sign_in import PLAN_MODEL, SignInRelay, sign_in
from tests.cli.user import EXEC
from tests.harness.codex import OFFLINE
from tests.harness.ports import free_ports

OTHER = "https://other.invalid"


@pytest.fixture
def claude(upstream, user):
    provider = upstream("messages")
    user.env["ANTHROPIC_BASE_URL"] = provider.fake.url
    return provider


def set_up(user, claude, *more, key=None, **options):
    words = ("setup", "--provider", "anthropic", "-m", claude.model, *more)
    return user.run(*words, input=claude.fake.key if key is None else key, **options)


def saved(user):
    return disk.read_env_file(user.config / ".env")


def test_from_nothing_to_a_first_answer_and_then_codex(user, claude):
    result = set_up(user, claude)

    assert result.stdout == f"{claude.model}: Hello from the fake.\n"
    assert "takes the key" in result.stderr
    assert claude.fake.key not in result.output
    assert saved(user)["ANTHROPIC_API_KEY"] == claude.fake.key
    assert (user.codex_home / "config.toml").read_text() == OFFLINE
    assert not (user.config / "respgate.toml").exists()
    assert user.respgate("codex", *EXEC, "Hello.").answer == "Hello from the fake."
    assert "Hello from the fake" in user.run("setup").stdout


def test_a_new_key_is_not_tried_at_an_address_that_the_shell_set(user):
    user.env["ANTHROPIC_BASE_URL"] = OTHER

    said = user.fails("setup", "--provider", "anthropic", input="sk-new")

    assert "sets ANTHROPIC_BASE_URL but not this ANTHROPIC_API_KEY" in said
    assert not saved(user)


@pytest.mark.parametrize(
    ("provider", "key", "shell"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", {"ANTHROPIC_BASE_URL": OTHER, "ANTHROPIC_API_KEY": ""}),
        ("anthropic", "WORK_KEY", {"ANTHROPIC_BASE_URL": OTHER, "ANTHROPIC_API_KEY": "theirs"}),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", {"AWS_ENDPOINT_URL": OTHER}),
    ],
)
def test_a_saved_key_is_not_tried_at_an_address_that_the_shell_set(user, provider, key, shell):
    disk.write_env_file(user.config / ".env", {key: "saved", "AWS_REGION": "us-east-1"})
    if key == "WORK_KEY":
        (user.config / "respgate.toml").write_text(f'providers.anthropic.key_env = "{key}"')
    user.env |= shell

    assert f"but not this {key}" in user.fails("setup", "--local", "--provider", provider)


def test_a_key_with_its_own_name_goes_with_its_saved_address(user, upstream):
    claude = upstream("messages")
    values = {"WORK_KEY": claude.fake.key, "ANTHROPIC_BASE_URL": claude.fake.url}
    disk.write_env_file(user.config / ".env", values)
    (user.config / "respgate.toml").write_text('providers.anthropic.key_env = "WORK_KEY"')
    user.env |= {"ANTHROPIC_BASE_URL": OTHER, "ANTHROPIC_API_KEY": "theirs"}

    user.run("models")

    assert claude.fake.lookups


def test_a_saved_key_is_not_used_at_an_address_that_the_shell_set(user, upstream):
    chat = upstream("chat")
    disk.write_env_file(user.config / ".env", chat.env | {"ANTHROPIC_API_KEY": "sk-saved"})
    (user.config / "respgate.toml").touch()
    user.env["ANTHROPIC_BASE_URL"] = OTHER

    for words in (("setup", "--provider", "openrouter"), ("config", "check"), ("models",)):
        assert "Your environment sets ANTHROPIC_BASE_URL" in user.fails(*words)


def test_a_proxy_s_key_is_tried_at_the_proxy(user, upstream, monkeypatch):
    proxy, vendor = upstream("messages"), upstream("messages")
    own = replace(presets()["anthropic"], base_url=vendor.fake.url)
    monkeypatch.setitem(presets(), "anthropic", own)
    table = f'[providers.anthropic]\nbase_url = "{proxy.fake.url}"\n'
    (user.config / "respgate.toml").write_text(table)

    assert "takes the key" in set_up(user, proxy).stderr
    assert not (vendor.fake.lookups or vendor.fake.requests)


def test_a_mistake_is_named_and_not_saved(user, claude):
    assert "It was not saved" in set_up(user, claude, key="sk-wrong", code=1).output
    assert "needs ANTHROPIC_API_KEY" in set_up(user, claude, key="", code=1).output
    assert "Did you mean anthropic" in user.fails("setup", "--provider", "antropic")
    assert "No provider is set up" in user.fails("setup")
    assert not saved(user)
    assert "leads nowhere" in set_up(user, claude, "--web-search", "bravo", code=1).output
    assert not (user.config / "respgate.toml").exists()


def test_a_running_ollama_is_found_and_kept_for_the_service(user, upstream, ollama_at):
    ollama = upstream("ollama", key=None)
    ollama.fake.models = [ollama.fake.model]
    ollama_at(ollama.fake.url)
    assert user.run("setup").stdout == f"{ollama.model}: Hello from the fake.\n"
    assert saved(user) == {"OLLAMA_HOST": ollama.fake.url}


def test_search_and_vision_join_the_users_own_settings(user, claude, web):
    user.env["BRAVE_BASE_URL"] = web.env["BRAVE_BASE_URL"]
    toml, mine = user.config / "respgate.toml", "# Mine.\n[limits]\ndaily_usd = 5 # a day\n"
    toml.write_text(mine)
    tools = ("--web-search", "brave", "--vision", claude.model, "--no-greet")

    user.env["ANTHROPIC_API_KEY"] = claude.fake.key
    assert "was not saved" in set_up(user, claude, *tools, key="wrong", code=1).output
    assert "BRAVE_API_KEY" not in saved(user)
    assert toml.read_text() == mine

    set_up(user, claude, *tools, key=f"'{web.key}'\r\n")

    assert toml.read_text().startswith(mine)
    assert tomllib.loads(toml.read_text())["tools"] == {
        "web_search": "brave",
        "vision": claude.model,
    }
    assert saved(user)["BRAVE_API_KEY"] == web.key
    profile = user.codex_home / "respgate-local.config.toml"
    assert tomllib.loads(profile.read_text())["web_search"] == "live"
    assert not claude.fake.requests

    set_up(user, claude, "--web-search", "off", "--no-greet")
    assert tomllib.loads(toml.read_text())["tools"] == {"web_search": "off", "vision": claude.model}
    assert "web_search" not in profile.read_text()


def test_default_installs_the_service_for_plain_codex(user, claude, stack):
    systemctl.install(user, stack)
    port = str(*free_ports(1))
    set_up(user, claude, "--default", "--port", port, "--no-greet", "--web-search", "own")
    assert user.shell("codex", *EXEC, "Hello.").answer == "Hello from the fake."
    assert b"web_search" in claude.fake.requests[0].raw


def test_a_sign_in_is_used_only_when_chosen_and_is_then_remembered(user, claude, serve, stack):
    sign_in(user, stack.enter_context(SignInRelay(serve())))
    binary = (user.home / "bin" / "codex").resolve()
    user.stand_in_for_codex(f'case $1 in login|debug) exec {binary} "$@";; esac; echo "$@"')

    def passes_sign_in(*flags):
        return "requires_openai_auth = true" in user.respgate("codex", *flags).stdout

    set_up(user, claude, "--no-greet")
    assert not passes_sign_in()
    set_up(user, claude, "--no-greet", "--chatgpt")
    assert passes_sign_in()
    assert not passes_sign_in("--no-chatgpt")


def test_on_aws_the_key_goes_to_the_stack_and_codex_to_its_url(
    user, aws, upstream, serve, monkeypatch
):
    claude = upstream("messages")
    monkeypatch.setitem(
        presets(), "anthropic", replace(presets()["anthropic"], base_url=claude.fake.url)
    )
    assert "sam deploy" in set_up(user, claude, "--stack", "team", code=1).output
    mine = "[limits]\ndaily_usd = 5\n"
    aws.deploy("team", serve(claude).url, {"respgate.toml": mine})
    user.env["XAI_API_KEY"] = "not-picked"

    result = set_up(user, claude, "--stack", "team", "--vision", claude.model)

    secret = aws.secret("team")
    assert secret.keys() == {"GATEWAY_AUTH_TOKEN", "ANTHROPIC_API_KEY", "respgate.toml"}
    assert secret["respgate.toml"] == f'{mine}\n[tools]\nvision = "{claude.model}"\n'
    assert "Hello from the fake" in result.stdout
    assert user.shell("codex", "-p", "respgate", *EXEC, "Hi.").answer == "Hello from the fake."


def test_a_stack_keeps_its_own_key(user, aws, upstream, serve):
    chat = upstream("chat")
    aws.deploy("team", serve(chat).url, chat.env)
    user.env["OPENROUTER_API_KEY"] = "sk-personal"

    user.run("setup", "--stack", "team", "--provider", "openrouter", "-m", chat.model)

    assert aws.secret("team")["OPENROUTER_API_KEY"] == chat.fake.key


def test_a_no_wins_over_the_default_gateway_s_yes(user, claude, serve, stack):
    gateway = serve(claude)
    relay = stack.enter_context(SignInRelay(gateway))
    sign_in(user, relay)
    words = ("connect", "--default", "--chatgpt", "--url", relay.url, "-m", claude.model)
    user.run(*words, input=gateway.token)

    assert "Plain `codex` still passes" in set_up(user, claude, "--no-chatgpt").stderr

    assert user.respgate("codex", *EXEC, "Hello.").answer == "Hello from the fake."
    binary = (user.home / "bin" / "codex").resolve()
    user.stand_in_for_codex(f'case $1 in login|debug) exec {binary} "$@";; esac; echo "$@"')
    assert "requires_openai_auth = true" not in user.respgate("codex").stdout


def test_a_yes_for_one_gateway_does_not_send_the_sign_in_to_a_stack(
    user, aws, upstream, serve, stack
):
    gateway = serve(provider := upstream("chat"))
    relay = stack.enter_context(SignInRelay(gateway))
    sign_in(user, relay)
    user.run(
        "connect",
        "--default",
        "--chatgpt",
        "--url",
        relay.url,
        "-m",
        gateway.model,
        input=gateway.token,
    )
    aws.deploy("team", gateway.url, provider.env)

    user.run("setup", "--stack", "team", "-m", gateway.model, "--no-greet")

    profile = tomllib.loads((user.codex_home / "respgate.config.toml").read_text())
    assert not profile["model_providers"][profile["model_provider"]].get("requires_openai_auth")


def test_a_mode_chosen_later_in_config_toml_wins_and_an_earlier_one_does_not(user, claude):
    def searches():
        user.respgate("codex", *EXEC, "Hello.")
        return b'"web_search_20' in claude.fake.requests[-1].raw

    set_up(user, claude, "--web-search", "own", "--no-greet")
    user.codex_config('web_search = "disabled"\n')
    assert not searches()
    set_up(user, claude, "--web-search", "own", "--no-greet")
    assert searches()


def test_the_doctor_accepts_a_plan_with_no_provider(user, serve, stack):
    sign_in(user, stack.enter_context(SignInRelay(serve())))
    user.run("setup", "--chatgpt", "-m", PLAN_MODEL)
    assert "Only your ChatGPT plan" in user.run("doctor").stdout


def test_with_no_aws_settings_a_key_is_saved_on_this_machine(user):
    said = user.run("secrets", "set", "XAI_API_KEY", input="key").output
    assert "No AWS region" not in said
    assert saved(user) == {"XAI_API_KEY": "key"}
    assert "add --local" in user.fails("secrets", "rotate")


def test_pressing_only_enter_reverses_no_earlier_choice(
    user, claude, web, serve, stack, monkeypatch
):
    user.env |= web.env
    sign_in(user, stack.enter_context(SignInRelay(serve())))
    set_up(user, claude, "--no-greet", "--no-chatgpt", "--web-search", "brave")
    config = user.codex_home / "config.toml"
    config.write_text(f'web_search = "disabled"\n{config.read_text()}')
    terminal = SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("respgate.cli.setup.answers.sys", terminal)

    said = user.run("setup", "--local", "--no-greet", input="\n" * 20).output
    user.respgate("codex", *EXEC, "Hello.")

    assert "Keep GPT models" in said
    assert "Who should search" in said
    assert "model_providers" not in (user.codex_home / "respgate-local.config.toml").read_text()
    assert b"web_search" not in claude.fake.requests[-1].raw
