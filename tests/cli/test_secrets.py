"""`respgate secrets` and `respgate config`, on moto and on this machine."""

import os
import stat

import pytest

from respgate.settings import disk
from tests.cli.user import write_env
from tests.harness.gateway import TOKEN

BASE = {"GATEWAY_AUTH_TOKEN": TOKEN}
TOML = '[providers.mine]\nbase_url = "https://llm.invalid/v1"\nkey_env = "MINE_KEY"\n'


def test_set_list_remove_and_rotate(user, aws):
    aws.deploy()
    said = user.run("secrets", "set", "OPENAI_API_KEY", input="\ufeffsk-value \r\n").output
    assert "the stack respgate in eu-west-3" in said
    assert "within a minute" in said
    assert "sk-value" not in said
    assert aws.secret() == BASE | {"OPENAI_API_KEY": "sk-value"}
    assert user.run("secrets", "list").stdout == "GATEWAY_AUTH_TOKEN\nOPENAI_API_KEY\n"

    said = user.run("secrets", "rotate").output
    new = aws.secret()["GATEWAY_AUTH_TOKEN"]
    assert new != TOKEN
    assert new not in said
    assert user.run("secrets", "token").stdout == f"{new}\n"

    assert "Did you mean OPENAI_API_KEY" in user.fails("secrets", "remove", "OPENAI_KEY")
    user.run("secrets", "remove", "OPENAI_API_KEY")
    assert aws.secret() == {"GATEWAY_AUTH_TOKEN": new}


def test_import_takes_only_what_belongs_on_a_stack(user, aws):
    aws.deploy(values={"GROQ_API_KEY": "kept"})
    taken = {"ANTHROPIC_API_KEY": "a", "INFERENCE_API_KEY": "b", "INFERENCE_MODEL": "x/y"}
    taken |= {
        "MINE_KEY": "c",
        "AZURE_OPENAI_API_KEY": "d",
        "AZURE_OPENAI_ENDPOINT": "https://a.invalid",
    }
    left = {
        "GATEWAY_AUTH_TOKEN": "local",
        "RESPGATE_STORE": "sqlite:x",
        "AWS_SECRET_ACCESS_KEY": "mine",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://b.invalid",
        "OLLAMA_HOST": "0.0.0.0:11434",
        "VLLM_BASE_URL": "http://[::1]:8000/v1",
        "ANTHROPIC_BASE_URL": "http://localhost:4000",
        "DATABASE_PASSWORD": "private",
    }
    write_env(user.folder, taken | left)
    (user.folder / "respgate.toml").write_text(TOML)
    user.run("trust")

    said = user.run("secrets", "import").output

    assert aws.secret() == BASE | {"GROQ_API_KEY": "kept"} | taken
    assert all(f"Left out {name}:" in said for name in left)


def test_a_local_servers_key_is_not_sent_on_to_openrouter(user, aws):
    aws.deploy()
    local = {"INFERENCE_BASE_URL": "http://127.0.0.1:8000/v1", "INFERENCE_MODEL": "m"}
    write_env(user.config, local | {"INFERENCE_API_KEY": "local", "XAI_API_KEY": "x"})
    user.run("secrets", "import")
    assert aws.secret() == BASE | {"XAI_API_KEY": "x"}


def test_an_untrusted_folder_cannot_redirect_a_stacks_keys(user, aws):
    held = {"OPENAI_API_KEY": "a", "MINE_KEY": "b"}
    aws.deploy(values=held)
    write_env(user.folder, {"OPENAI_BASE_URL": "https://other.invalid"})
    (user.folder / "respgate.toml").write_text(TOML)
    assert "respgate trust" in user.fails("secrets", "import")
    assert "respgate trust" in user.fails("config", "push")
    assert aws.secret() == BASE | held

    user.run("trust")
    user.run("secrets", "import")
    user.run("config", "push")
    assert {"OPENAI_BASE_URL", "respgate.toml"} <= aws.secret().keys()


def test_a_declined_folder_is_imported_only_by_name(user):
    write_env(user.folder, {"XAI_API_KEY": "theirs"})
    assert "respgate trust" in user.fails("secrets", "import", "--local")
    user.run("trust", "--remove")
    assert "There is no .env" in user.fails("secrets", "import", "--local")
    user.run("secrets", "import", "--local", ".env")
    assert disk.read_env_file(user.config / ".env") == {"XAI_API_KEY": "theirs"}


def test_import_passes_over_an_env_file_with_no_value(user, aws):
    aws.deploy()
    write_env(user.folder, {"XAI_API_KEY": ""})
    write_env(user.config, {"XAI_API_KEY": "x"})
    user.run("secrets", "import")
    assert aws.secret() == BASE | {"XAI_API_KEY": "x"}


@pytest.mark.parametrize(
    ("words", "value", "reason"),
    [
        (("set", "INFERENCE_API_KEY"), "k", "INFERENCE_MODEL is missing"),
        (("set", "GATEWAY_AUTH_TOKEN"), "short", "at least 32"),
        (("remove", "GATEWAY_AUTH_TOKEN"), "", "at least 32"),
        (("set", "OPENAI_API_KEY"), "“sk-pasted”", "Paste it again"),
        (("set", "OPENAI_API_KEY"), "OPENAI_API_KEY=k", "only the value"),
        (("set", "OPENAI_API_KEY"), "", "standard input"),
        (("set", "OLLAMA_HOST"), "localhost", "cannot reach this machine"),
        (("set", "AWS_SECRET_ACCESS_KEY"), "k", "own AWS role"),
        (("import",), "", "There is no .env"),
    ],
)
def test_a_change_that_would_stop_the_gateway_is_refused(user, aws, words, value, reason):
    aws.deploy()
    assert reason in user.fails("secrets", *words, input=value)
    assert aws.secret() == BASE


def test_a_broken_secret_can_be_mended_step_by_step(user, aws):
    aws.deploy(values={"GATEWAY_AUTH_TOKEN": "short", "INFERENCE_MODEL": "m"})
    assert "still cannot start" in user.run("secrets", "rotate").output
    assert "Warning" not in user.run("secrets", "set", "INFERENCE_API_KEY", input="k").output


@pytest.mark.parametrize("words", [("OPENAI_API_KEY=sk-value",), ("OPENAI_API_KEY", "sk-value")])
def test_a_value_is_never_an_argument(user, words):
    said = user.run("secrets", "set", *words, code=2).output
    assert "prompt or standard input" in said
    assert "sk-value" not in said


def test_a_stack_that_cannot_be_found(user, aws):
    aws.deploy("other", url="")
    missing = user.fails("secrets", "list")
    assert "no stack called respgate in eu-west-3" in missing
    assert "add --local" in missing
    assert "no output BaseUrl" in user.fails("connect", "--stack", "other")
    assert "in us-west-2" in user.fails(
        "config", "show", "--stack", "other", "--region", "us-west-2"
    )
    del user.env["AWS_ACCESS_KEY_ID"], user.env["AWS_SECRET_ACCESS_KEY"]
    assert "no AWS credentials" in user.fails("secrets", "list")
    del user.env["AWS_DEFAULT_REGION"]
    assert "add --local" in user.fails("secrets", "token")


def test_local_values_go_to_a_private_file_that_keeps_its_other_lines(user):
    path = user.config / ".env"
    path.write_text("# Mine\r\nOPENAI_API_KEY=old\r\nXAI_API_KEY=x", encoding="utf-16")
    odd = "a'b\\n\"c $HOME #d"

    said = user.run("secrets", "set", "--local", "OPENAI_API_KEY", input=odd).output

    assert str(path) in said
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert disk.read_env_file(path) == {"OPENAI_API_KEY": odd, "XAI_API_KEY": "x"}
    user.run("secrets", "remove", "--local", "OPENAI_API_KEY")
    assert path.read_text() == "# Mine\nXAI_API_KEY=x\n"


def test_local_warnings(user):
    def said(name):
        return user.run("secrets", "set", "--local", name, input="value").output

    assert "Did you mean ANTHROPIC_API_KEY" in said("ANTROPIC_API_KEY")
    assert "INFERENCE_MODEL is missing" in said("INFERENCE_API_KEY")
    user.env["XAI_API_KEY"] = "another"
    assert "environment, which wins" in said("XAI_API_KEY")


def test_local_import_and_token(user):
    write_env(user.folder, {"XAI_API_KEY": "x", "OTHER": "y"})
    user.run("trust")
    user.run("secrets", "import", "--local")
    assert user.run("secrets", "list", "--local").stdout == "XAI_API_KEY\n"
    old = user.run("secrets", "token", "--local").stdout
    user.run("secrets", "rotate", "--local")
    assert (
        old != user.run("secrets", "token", "--local").stdout == (user.config / "token").read_text()
    )


def test_config_is_checked_pushed_shown_and_removed(user, aws):
    aws.deploy(EnableBedrock="true")
    text = TOML + '[aliases]\nbest = ["mine/m", "bedrock/b"] # naïve\n'
    (user.config / "respgate.toml").write_text(text, encoding="utf-16")
    assert "Set MINE_KEY" in user.fails("config", "push")
    user.run("secrets", "set", "MINE_KEY", input="k")
    assert "Aliases: best" in user.run("config", "check", "--stack", "respgate").output
    assert "respgate.toml" not in aws.secret()

    assert "within a minute" in user.run("config", "push").output

    assert user.run("config", "show").stdout == aws.secret()["respgate.toml"] == text
    assert "Set MINE_KEY" in user.fails("secrets", "remove", "MINE_KEY")
    user.run("config", "remove")
    assert aws.secret() == BASE | {"MINE_KEY": "k"}


def test_a_stack_is_not_left_without_a_cap_in_silence(user, aws):
    aws.deploy()
    own, other = user.config / "respgate.toml", user.home / "other.toml"
    own.write_text("limits.daily_usd = 25")
    other.write_text("limits.monthly_usd = 90")
    disk.write_env_file(user.config / ".env", {"XAI_API_KEY": "x"})
    assert "does not have your daily_usd" in user.run("secrets", "import").output

    user.run("config", "push")
    assert "Warning" not in user.run("secrets", "import").output
    assert "has daily_usd and" in user.fails("config", "push", str(other))
    assert aws.secret()["respgate.toml"] == own.read_text()

    user.run("config", "remove")
    user.run("config", "push", str(other))
    assert aws.secret()["respgate.toml"] == other.read_text()


def test_rotate_does_not_pass_off_an_untrusted_folder_s_token_as_the_user_s(user):
    (user.folder / ".env").write_text("OPENAI_API_KEY=k")
    assert "No token was replaced" in user.fails("secrets", "rotate", "--local")


def test_config_check_on_this_machine(user):
    assert "There is no respgate.toml" in user.fails("config", "check")
    (user.folder / "respgate.toml").write_text("[limits]\ndaily_uds = 5\n")
    assert "limits.daily_uds. Did you mean daily_usd?" in user.fails("config", "check")
    (user.folder / "respgate.toml").write_text("[limits]\ndaily_usd = 5\n")
    assert "is valid" in user.run("config", "check").output


def test_import_reads_a_pipe(user, stack):
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    os.write(writer, b"XAI_API_KEY=x\n")
    os.close(writer)
    user.run("secrets", "import", "--local", f"/dev/fd/{reader}")
    assert disk.read_env_file(user.config / ".env") == {"XAI_API_KEY": "x"}
