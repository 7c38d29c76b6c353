import pytest

from tests.aws.account import deployed
from tests.fakes import ChatFake


@pytest.fixture
def upstream():
    with ChatFake("openrouter") as fake:
        yield fake
        assert not fake.refusals


@pytest.fixture
def provider(upstream):
    """The settings that make the fake the default model."""
    return {
        "INFERENCE_API_KEY": upstream.key,
        "INFERENCE_BASE_URL": upstream.url,
        "INFERENCE_MODEL": upstream.model,
    }


@pytest.fixture
def account(provider):
    with deployed(provider) as account:
        yield account
