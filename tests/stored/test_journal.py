"""A labeling session that an earlier release stored opens whole."""

import shutil
from pathlib import Path

import jaxst
from jaxst.data import tables


def test_a_journal_of_format_1_opens_and_goes_on(tmp_path):
    shutil.copy(Path(__file__).with_name("journal-1.jsonl"), tmp_path / "journal.jsonl")
    labels = ["fruit", "fruit", None, "sport", None, "weather", "none of these", None, "sport"]
    assert tables.read(tmp_path, classes=["none of these"]).labels() == labels
    with jaxst.Session(out=tmp_path) as session:
        assert session.classes == dict.fromkeys(filter(None, labels)) | {"fruit": "food"}
        assert session.pool.shuffled.tolist() == [6, 3, 1, 7, 0, 5]
        session.undo()
        assert session.labels_of([3, 4]) == ["game", "fruit"]
