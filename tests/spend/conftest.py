import pytest

from tests.spend.books import Books
from tests.state.stores import *  # noqa: F403


@pytest.fixture
def books(tmp_path):
    return Books(f"sqlite:{tmp_path}/store.db")
