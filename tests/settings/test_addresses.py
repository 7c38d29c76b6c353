"""A base URL that the shell sets for another program never gets a saved key."""

import pytest

from respgate.core.errors import GatewayError
from respgate.settings import disk, files

KEY, URL = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
OWN, OTHER, PROXY = "https://api.anthropic.com", "https://other.invalid", "https://proxy.invalid"


@pytest.fixture
def load(tmp_path):
    def load(saved, shell):
        disk.write_env_file(tmp_path / ".env", saved)
        settings = files.load({"RESPGATE_HOME": str(tmp_path)} | shell, tmp_path / "work")
        provider = settings.providers["anthropic"].provider
        return provider.key, provider.base_url.removesuffix("/v1")

    return load


@pytest.mark.parametrize("url", [OTHER, f"{OWN}.invalid", f" {OTHER}/anthropic "])
def test_a_saved_key_is_not_sent_to_the_shell_s_address(load, url):
    with pytest.raises(GatewayError, match=f"sets {URL}, but {KEY} is in .*{OWN}"):
        load({KEY: "saved"}, {URL: url})


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"])
def test_bedrock_s_key_goes_only_to_aws(load, name):
    saved = {KEY: "saved", "AWS_BEARER_TOKEN_BEDROCK": "saved", "AWS_REGION": "us-east-1"}
    own = "https://bedrock-runtime.us-east-1.amazonaws.com"
    assert load(saved, {name: own})
    with pytest.raises(GatewayError, match=f"sets {name}, .*{own}"):
        load(saved, {name: OTHER})


@pytest.mark.parametrize(
    ("saved", "shell", "used"),
    [
        ({KEY: "saved", URL: PROXY}, {URL: OTHER}, ("saved", PROXY)),
        ({KEY: "saved", URL: PROXY}, {KEY: "shell", URL: OTHER}, ("shell", OTHER)),
        ({KEY: "saved"}, {URL: f"{OWN}/"}, ("saved", OWN)),
        ({KEY: "saved"}, {URL: "http://127.0.0.1:9"}, ("saved", "http://127.0.0.1:9")),
        ({KEY: "saved"}, {"OPENAI_BASE_URL": OTHER}, ("saved", OWN)),
    ],
)
def test_a_key_goes_with_its_own_address(load, saved, shell, used):
    assert load(saved, shell) == used
