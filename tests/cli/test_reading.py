"""Exports and label options, through the commands."""

import json

import pytest

import jaxst
from jaxst import cli
from jaxst.config import DataConfig
from jaxst.task.inputs import read_inputs
from tests import toy


def inspected(capsys, path, *flags):
    assert cli.main(["inspect", str(path), "--rows", *flags]) == 0
    out, err = capsys.readouterr()
    return [json.loads(line)["label"] for line in out.splitlines()], err


def test_inspect_lists_several_labels_and_names_suspect_ones(capsys, tmp_path):
    cells = ["a;b", "a", "-1", "[]", "", "b"]
    path = toy.write_csv(
        tmp_path / "a.csv", [(f"text {i}", c) for i, c in enumerate(cells)], ["text", "label"]
    )
    labels, err = inspected(capsys, path)
    assert labels == ["a;b", "a", "-1", None, None, "b"]
    assert "(row 3). If it means that a row has no label, pass --no-label -1" in err
    assert "(row 1). If it is, pass --label-separator ';'" in err
    labels, _ = inspected(capsys, path, "--no-label", "-1,-", "--label-separator", ";")
    assert labels == [["a", "b"], "a", None, [], None, "b"]


def test_label_options_are_arguments_of_train(task, finished):
    rows = task["rows"]
    marked = [*rows["labeled"], *((text, "-") for text in rows["unlabeled"])]
    run = jaxst.train(task["config"], labeled=marked, test=rows["test"], no_label="-")
    assert run.metrics["test"] == finished[1].metrics["test"]
    with pytest.raises(jaxst.JaxstError, match="nest takes one label for each text"):
        jaxst.train(task["config"], labeled=[("a text", "a|b"), *marked], label_separator="|")


@pytest.mark.parametrize(("several", "is_noted"), [(1, True), (5, False)])
def test_a_stray_row_that_makes_the_task_multi_label_is_named(several, is_noted):
    labeled = [(f"text {i}", ["a", "b"] if i < several else ["a"]) for i in range(20)]
    inputs = read_inputs(None, labeled, None, DataConfig())
    assert inputs.multi_label
    assert any("only because of row 1." in note for note in inputs.notes) == is_noted


def test_predict_says_how_many_rows_it_truncates(capsys, finished, tmp_path):
    (tmp_path / "a.txt").write_text("rain\n" + "snow " * 600)
    assert cli.main(["predict", str(finished[0]), str(tmp_path / "a.txt")]) == 0
    assert "1 of 2 rows are truncated" in capsys.readouterr().err


def test_evaluate_refuses_several_labels(capsys, finished, tmp_path):
    path = toy.write_csv(tmp_path / "a.csv", [("rain", "['weather', 'sport']")], ["text", "label"])
    assert cli.main(["evaluate", str(finished[0]), str(path)]) == 2
    assert "several labels" in capsys.readouterr().err
