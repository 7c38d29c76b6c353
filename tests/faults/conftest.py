import pytest

from tests.faults.parts import TRANSPORTS, use_transport


@pytest.fixture(params=TRANSPORTS)
def transport(request, monkeypatch):
    use_transport(monkeypatch, request.param)
