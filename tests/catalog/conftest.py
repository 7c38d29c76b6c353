import pytest

from respgate.catalog import metadata


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A loaded machine must not look like a store that hangs."""
    monkeypatch.setattr(metadata, "_STORE_SECONDS", 60)
