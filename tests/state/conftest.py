import pytest

from tests.state.samples import Clock
from tests.state.stores import *  # noqa: F403


@pytest.fixture
def clock():
    return Clock()
