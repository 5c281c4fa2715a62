import pytest

from jaxst import classifier
from tests.serving.fakes import WordCounter


@pytest.fixture
def counter(monkeypatch):
    """The model that the commands open, whatever folder they are given."""
    model = WordCounter()
    monkeypatch.setattr(classifier, "open_predictor", lambda *_: model)
    return model
