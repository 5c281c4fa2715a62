import pytest

from tests.teachers.stand_in import StandIn


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture(autouse=True)
def _no_real_key_and_short_waits(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setattr("jaxst.teachers.llm._WAITS", (0.01,) * 4)
