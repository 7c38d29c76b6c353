import pytest

from tests.aws.account import deployed
from tests.fakes import ChatFake


@pytest.fixture
def fake():
    with ChatFake("openrouter") as fake:
        yield fake
        assert not fake.refusals


@pytest.fixture
def provider(fake):
    """The settings that make the fake the default model."""
    return {
        "INFERENCE_API_KEY": fake.key,
        "INFERENCE_BASE_URL": fake.url,
        "INFERENCE_MODEL": fake.model,
    }


@pytest.fixture
def account(provider):
    with deployed(provider) as account:
        yield account
