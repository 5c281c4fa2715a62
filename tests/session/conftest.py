import pytest

import jaxst
from tests import toy

ROWS = toy.rows(101, 1, topical=6)


@pytest.fixture
def open_session(checkpoint, tmp_path):
    """Opens the session in `tmp_path / "labels"`, by default on the toy pool."""
    opened = []

    def open(unlabeled=toy.texts(ROWS), **arguments):  # noqa: B008
        arguments = {"out": tmp_path / "labels", "model": checkpoint("sentence")} | arguments
        opened.append(jaxst.Session(unlabeled, **arguments))
        return opened[-1]

    yield open
    for session in opened:
        session.close()
