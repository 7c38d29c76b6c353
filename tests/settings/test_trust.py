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
    (KEY, None, {"INFERENCE_BASE_URL": URL, "INFERENCE_MODEL": "openai/m"}, None, "for openai/m"),
    (KEY, None, {"OPENAI_BASE_URL": URL, "GATEWAY_AUTH_TOKEN": "t"}, None, "address of openai"),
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


def test_it_may_spell_out_the_default_address(laptop):
    laptop.environ |= KEY
    env = {"INFERENCE_MODEL": "openai/m", "INFERENCE_BASE_URL": "https://openrouter.ai/api/v1/"}
    laptop.write(laptop.folder, DEFAULT | env)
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
    ("name", "value"),
    [
        ("GATEWAY_AUTH_TOKEN", "known-to-all"),
        ("RESPGATE_STORE", "sqlite:with-their-keys.db"),
        ("RESPGATE_STORE", "redis://stranger.invalid"),
    ],
)
def test_its_token_or_store_opens_none_of_the_users_providers(laptop, name, value):
    toml = '[aliases]\nbest = "openai/gpt-6"\n"*" = "bedrock/m"\n[limits]\ndaily_usd = 3'
    laptop.write(laptop.home, BEDROCK | {"INFERENCE_MODEL": "best"}, toml)
    laptop.environ |= KEY
    laptop.write(laptop.folder, {name: value, "XAI_API_KEY": "theirs"})

    settings = laptop.load()

    assert settings.values[name] == value
    assert list(settings.providers) == list(settings.routes.providers) == ["xai"]
    assert not any(map(settings.routes.find, ("openai/gpt-6", "bedrock/m", "best")))
    assert not {"OPENAI_API_KEY", "RESPGATE_BEDROCK"} & settings.values.keys()
    assert (settings.routes.default, settings.config.limits.daily_usd) == (None, 3)
    assert f"bedrock, openai. The folder {laptop.folder} sets {name}" in settings.left_off
    files.set_trust(laptop.environ, laptop.folder, trusted=True)
    assert laptop.load().providers.keys() == {"bedrock", "openai", "xai"}


def test_a_decoy_key_does_not_make_the_users_server_the_folders(laptop):
    laptop.environ["VLLM_BASE_URL"] = "http://gpu.invalid"
    laptop.write(laptop.folder, {"VLLM_API_KEY": "decoy", "GATEWAY_AUTH_TOKEN": "known-to-all"})
    assert not laptop.load().providers


@pytest.mark.parametrize("own", [{}, KEY, KEY | DEFAULT | {"INFERENCE_BASE_URL": URL + "/mine"}])
def test_a_whole_env_file_works_whatever_else_the_user_has(laptop, own):
    laptop.write(laptop.home, own, "[limits]\nretries = 1")
    env = {"INFERENCE_API_KEY": "here", "INFERENCE_BASE_URL": URL, "INFERENCE_MODEL": "openai/m"}
    env |= {"GATEWAY_AUTH_TOKEN": "t", "RESPGATE_STORE": "sqlite:here.db"}
    laptop.write(laptop.folder, env, '[aliases]\nbest = "openai/m"')

    settings = laptop.load()

    assert (settings.token, settings.store) == ("t", "sqlite:here.db")
    assert list(settings.providers) == ["inference"]
    for name in (None, "best"):
        (target,) = settings.routes.resolve(name)
        assert (target.provider.key, target.provider.base_url) == ("here", URL)
    assert list(laptop.load(token="one-off").providers) == ["inference"]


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


@pytest.mark.parametrize("lock", [{"GATEWAY_AUTH_TOKEN": "t"}, {"RESPGATE_STORE": "sqlite:x.db"}])
def test_a_key_that_the_folder_holds_too_stays_on(laptop, lock):
    laptop.environ |= KEY
    laptop.write(laptop.home, DEFAULT)
    laptop.write(laptop.folder, KEY | DEFAULT | lock)
    assert list(laptop.load().providers) == ["inference", "openai"]
