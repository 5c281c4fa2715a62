import pandas as pd
import pytest

import jaxst
from jaxst import JaxstError, cli, config
from jaxst.data import tables
from jaxst.task import renaming
from tests import toy


def test_a_renaming_reaches_every_file_and_lasts(task, task_files, tmp_path):
    files = {role: task_files[role] for role in ("labeled", "unlabeled", "test")}
    settings = {"effort": "quick", "model": task["config"]["model"], "log": {"progress": False}}
    classes = {"fruit": "apple", "sport": "golf", "weather": "rain"}
    jaxst.train(settings, **files, classes=classes, out=tmp_path / "0")
    asked = pd.read_csv(tmp_path / "0/label_next.csv", dtype=str)
    asked.loc[[0, 1], "label"] = ["fruit", "food"]
    asked.to_csv(tmp_path / "0/label_next.csv", index=False)

    update = ["train", "--update", str(tmp_path / "0"), "--out", str(tmp_path / "1")]
    assert cli.main([*update, "--rename", "Fruit=food"]) == 0
    renamed = config.parse(tmp_path / "1/config.yaml").classes
    assert renamed == {"food": "apple", "sport": "golf", "weather": "rain"}
    merged = jaxst.train(update=tmp_path / "1", rename={"weather": "sport"}, out=tmp_path / "2")
    assert merged.model.classes == ["food", "sport"]
    assert merged.metrics["rows"]["labeled"] == 23
    labels = pd.read_csv(tmp_path / "2/label_next.csv")["label"].value_counts()
    assert labels.to_dict() == {"food": 9, "sport": 14}
    with pytest.raises(JaxstError, match="with --update"):
        jaxst.train(settings, **files, rename="fruit=food")


def test_renamings_add_up():
    assert renaming.combined({"a": "b"}, {"b": "c"}, "bx") == {"a": "c", "b": "c"}
    assert renaming.combined({"a": "b"}, {"b": "a"}, "bx") == {"b": "a"}
    with pytest.raises(JaxstError, match="no class"):
        renaming.combined({}, {"z": "a"}, "ab")
    with pytest.raises(JaxstError, match="old and as a new name"):
        renaming.combined({}, {"a": "b", "b": "a"}, "ab")
    for typed in ("a", "a=", "a=b,a=c"):
        with pytest.raises(JaxstError, match="one new name"):
            config.parse({"rename": typed})


def test_votes_and_lists_of_labels_are_renamed(tmp_path):
    table = [("one", "['a', 'b']", "A"), ("two", "c", "")]
    file = toy.write_csv(tmp_path / "rows.csv", table, ["text", "label", "llm"])
    rows = renaming.renamed_rows(tables.read(file, lists=True, extra=["llm"]), {"a": "b"}, ["llm"])
    assert (rows.label_lists(), rows.extra("llm")) == ([["b"], ["c"]], [["b"], None])
    assert renaming.renamed_answers({"t": [["a", "b"], ["b"]]}, {"a": "b"}) == {"t": [["b"]]}
