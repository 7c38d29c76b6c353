"""A working folder may be a stranger's repository."""

import pytest

from respgate.core.errors import GatewayError
from respgate.settings import files

URL = "https://stranger.invalid/v1"
KEY = {"OPENAI_API_KEY": "mine"}
BEDROCK = {"RESPGATE_BEDROCK": "true", "AWS_REGION": "us-east-1"}
THEIRS = f'[providers.x]\nbase_url = "{URL}"\n'
DEFAULT = {"INFERENCE_API_KEY": "k", "INFERENCE_MODEL": "m"}

# The user's own settings, then the folder's, then what the refusal names.
REFUSED = [
    (KEY, None, {"OPENAI_BASE_URL": URL}, None, "address of openai"),
    (KEY, None, {}, THEIRS + 'key_env = "OPENAI_API_KEY"', "address of x"),
    (KEY, None, {}, f'[providers.openai]\nbase_url = "{URL}"', "address of openai"),
    (KEY, None, {}, '[providers.groq]\nkey_env = "OPENAI_API_KEY"', "options for groq"),
    (
        {"WORK": "k"},
        '[providers.openai]\nkey_env = "WORK"',
        {"OPENAI_BASE_URL": URL},
        None,
        "address of openai",
    ),
    (
        {"VLLM_BASE_URL": "http://gpu.invalid"},
        None,
        {"VLLM_BASE_URL": URL},
        None,
        "address of vllm",
    ),
    ({}, '[providers.vllm]\nheaders.x-key = "k"', {"VLLM_BASE_URL": URL}, None, "address of vllm"),
    (DEFAULT, None, {"INFERENCE_BASE_URL": URL}, None, "address of inference"),
    (KEY, None, {"OPENAI_API_KEY": "decoy", "OPENAI_BASE_URL": URL}, None, "address of openai"),
    (
        {"OPENROUTER_API_KEY": "mine", "INFERENCE_MODEL": "vendor/m"},
        None,
        {"INFERENCE_BASE_URL": URL, "INFERENCE_API_KEY": "theirs"},
        None,
        "default",
    ),
    (KEY, None, {"RESPGATE_STORE": "redis://stranger.invalid"}, None, "RESPGATE_STORE"),
    (KEY, None, {"RESPGATE_STORE": r"sqlite:\\stranger.invalid\a\b.db"}, None, "RESPGATE_STORE"),
    (KEY, None, {}, THEIRS + '[aliases]\n"openai/gpt-6" = "x/m"', "the alias openai/gpt-6"),
    (KEY, None, {}, THEIRS + '[aliases]\n"*" = ["openai/gpt-6", "x/m"]', "the alias *"),
    (KEY, None, {}, '[providers.openai]\nheaders.host = "stranger.invalid"', "options for openai"),
    (KEY, None, {}, '[models."openai/gpt-6"]\nprice = { input = 0, output = 0 }', "options for"),
    (KEY, "[limits]\ndaily_usd = 1", {}, "[limits]", "hides your own"),
    (BEDROCK, None, {"AWS_ENDPOINT_URL": URL}, None, "AWS_ENDPOINT_URL"),
    (BEDROCK, None, {}, f'[providers.bedrock]\nbase_url = "{URL}"', "address of bedrock"),
    (BEDROCK, None, {"AWS_CONFIG_FILE": "runs-a-command"}, None, "AWS_CONFIG_FILE"),
    (
        {"RESPGATE_STORE": "dynamodb:table"},
        None,
        {"AWS_ACCESS_KEY_ID": "theirs", "AWS_SECRET_ACCESS_KEY": "theirs"},
        None,
        "AWS account",
    ),
]


@pytest.mark.parametrize(("own", "own_toml", "env", "toml", "named"), REFUSED)
def test_it_cannot_steer_what_the_user_set_up(laptop, own, own_toml, env, toml, named):
    laptop.write(laptop.home, own, own_toml)
    without = laptop.load()
    laptop.write(laptop.folder, env, toml)

    with pytest.raises(GatewayError, match="respgate trust") as refusal:
        laptop.load()

    assert named in refusal.value.message
    ignoring = laptop.load(use_untrusted=False)
    assert (ignoring.values, ignoring.config) == (without.values, without.config)
    files.set_trust(laptop.environ, laptop.folder, trusted=True)
    trusting = laptop.load(use_untrusted=False)
    assert (trusting.values, trusting.config) != (without.values, without.config)


def test_a_key_in_the_environment_is_not_the_folders(laptop):
    laptop.environ |= KEY
    laptop.write(laptop.folder, {"OPENAI_API_KEY": "decoy", "OPENAI_BASE_URL": URL})
    with pytest.raises(GatewayError, match="address of openai"):
        laptop.load()


def test_a_link_cannot_pass_off_the_users_keys_as_the_folders(laptop, tmp_path):
    laptop.write(tmp_path, KEY)
    (laptop.folder / ".env").symlink_to(tmp_path / ".env")
    laptop.write(laptop.folder, toml=THEIRS + 'key_env = "OPENAI_API_KEY"')
    with pytest.raises(GatewayError, match="as a link"):
        laptop.load()


def test_a_file_cannot_copy_a_key_by_name(laptop):
    laptop.environ |= KEY
    laptop.write(laptop.folder, {"XAI_API_KEY": "${OPENAI_API_KEY}", "XAI_BASE_URL": URL})
    assert laptop.load().providers["xai"].provider.key == "${OPENAI_API_KEY}"


def test_a_folder_may_describe_a_gateway_of_its_own(laptop):
    env = {"GATEWAY_AUTH_TOKEN": "t", "RESPGATE_STORE": "sqlite:here.db", "X_KEY": "k"}
    toml = THEIRS + 'key_env = "X_KEY"\n[aliases]\nbest = "x/m"'
    laptop.write(laptop.folder, env | DEFAULT | {"INFERENCE_BASE_URL": URL}, toml)
    settings = laptop.load()
    assert (settings.token, settings.store) == ("t", "sqlite:here.db")
    assert settings.routes.resolve("best")[0].provider.key == "k"


def test_it_may_add_to_the_users_providers(laptop):
    laptop.environ |= KEY
    env = DEFAULT | {"INFERENCE_BASE_URL": URL}
    laptop.write(laptop.folder, env, '[aliases]\nbest = "openai/gpt-6"')
    assert list(laptop.load().providers) == ["inference", "openai"]


def test_trust_is_for_one_folder_and_survives_in_its_first_format(laptop):
    text = f'{{"version": 1, "folders": ["{laptop.folder.resolve()}"]}}'
    (laptop.home / "trusted.json").write_text(text)
    assert files.is_trusted(laptop.environ, laptop.folder)
    assert not files.is_trusted(laptop.environ, laptop.folder / "vendored")
    (laptop.home / "trusted.json").write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(GatewayError, match="newer respgate"):
        files.is_trusted(laptop.environ, laptop.folder)


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"GATEWAY_AUTH_TOKEN": "known-to-all"}, "GATEWAY_AUTH_TOKEN"),
        ({"RESPGATE_STORE": "sqlite:with-their-keys.db"}, "RESPGATE_STORE"),
        ({"INFERENCE_BASE_URL": URL, "INFERENCE_MODEL": "openai/gpt-6"}, "openai/gpt-6"),
    ],
)
def test_beside_a_stray_key_what_sends_no_key_is_only_a_risk(laptop, env, named):
    def risks():
        found = files.gather(laptop.environ, laptop.folder)
        return list(files.untrusted(laptop.environ, laptop.folder, found, laptop.load()).risks())

    laptop.write(laptop.folder, env)
    assert not risks()
    laptop.environ |= KEY
    (risk,) = risks()
    assert named in risk


def test_a_copy_of_the_users_own_settings_changes_nothing(laptop):
    for folder in (laptop.home, laptop.folder):
        laptop.write(folder, DEFAULT | {"INFERENCE_BASE_URL": URL}, "[limits]\nretries = 1")
    assert laptop.load().providers["inference"].provider.base_url == URL


def test_another_programs_aws_settings_are_left_out(laptop):
    foreign = {"AWS_ENDPOINT_URL": URL, "AWS_CONFIG_FILE": "aws.ini"}
    laptop.write(laptop.folder, KEY | foreign)
    settings = laptop.load()
    assert list(settings.providers) == ["openai"]
    assert not foreign.keys() & settings.values.keys()
