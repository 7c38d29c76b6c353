import pytest

from tests.state.stores import *  # noqa: F403


@pytest.fixture
def chat(upstream):
    return upstream("chat")


@pytest.fixture
def gateway(chat, serve):
    """A gateway before one fake, for what does not depend on the adapter."""
    return serve(chat)
