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
    assert labels == ["a;b", "a", None, None, None, "b"]
    assert "Read the label '-1' as no label." in err
    assert "'a;b' looks like several labels. If it is, pass --label-separator ';'" in err
    labels, _ = inspected(capsys, path, "--no-label", "-1,-", "--label-separator", ";")
    assert labels == [["a", "b"], "a", None, [], None, "b"]


def test_label_options_are_arguments_of_train(task, finished):
    rows = task["rows"]
    marked = [*rows["labeled"], *((text, "-") for text in rows["unlabeled"])]
    run = jaxst.train(task["config"], labeled=marked, test=rows["test"], no_label="-")
    assert run.metrics["test"] == finished[1].metrics["test"]
    with pytest.raises(jaxst.JaxstError, match="nest takes one label for each text"):
        jaxst.train(task["config"], labeled=[("a text", "a|b")] * 9 + marked, label_separator="|")


def labeled_with(several, rows):
    return [(f"text {i}", ["a", "b"] if i < several else "a") for i in range(rows)]


@pytest.mark.parametrize(("several", "rows"), [(1, 5), (1, 40), (4, 40)])
def test_a_few_lists_among_single_labels_are_refused(several, rows):
    labeled = labeled_with(several, rows)
    with pytest.raises(jaxst.JaxstError, match=r"on rows? 1.*keep one label.*--multi-label"):
        read_inputs(None, labeled, None, DataConfig())
    assert read_inputs(None, labeled, None, DataConfig(), multi_label=True).multi_label


def test_many_lists_make_the_task_multi_label():
    assert read_inputs(None, labeled_with(5, 20), None, DataConfig()).multi_label


def test_a_mark_that_is_a_class_stays_one_in_every_later_command(task, tmp_path):
    names = {"fruit": "-1", "sport": "0", "weather": "1"}
    files = {
        role: toy.write_csv(
            tmp_path / f"{role}.csv",
            [(t, names[c]) for t, c in task["rows"][role]],
            ["text", "label"],
        )
        for role in ("labeled", "test")
    }
    config, out = task["config"] | files | {"method": "supervised"}, tmp_path / "run"
    with pytest.raises(jaxst.JaxstError, match="'-1' may be a class"):
        jaxst.train(config, out=out)
    run = jaxst.train(config, classes="-1,0,1", out=out)
    assert run.metrics["test"]["rows"] == len(task["rows"]["test"])
    assert run.model.evaluate(files["test"])["rows"] == len(task["rows"]["test"])
    updated = jaxst.train(update=out, labeled=[("one more kiwi", "-1"), ("and this", "N/A")])
    assert updated.model.classes == ["-1", "0", "1"]
    assert updated.metrics["rows"]["labeled"] == len(task["rows"]["labeled"]) + 1

    # Before `clean` was a setting, the same command needed no --classes.
    record = json.loads((out / "run.json").read_text())
    del record["given"]["classes"], record["resolved"]["data.clean"]
    (out / "run.json").write_text(json.dumps(record))
    assert jaxst.train(config, out=out).metrics == run.metrics


def test_predict_says_how_many_rows_it_truncates(capsys, finished, tmp_path):
    (tmp_path / "a.txt").write_text("rain\n" + "snow " * 2100)
    assert cli.main(["predict", str(finished[0]), str(tmp_path / "a.txt")]) == 0
    assert "1 of 2 rows are truncated" in capsys.readouterr().err


def test_evaluate_refuses_several_labels(capsys, finished, tmp_path):
    path = toy.write_csv(tmp_path / "a.csv", [("rain", "['weather', 'sport']")], ["text", "label"])
    assert cli.main(["evaluate", str(finished[0]), str(path)]) == 2
    assert "several labels" in capsys.readouterr().err


def test_inspect_shows_the_votes(capsys, tmp_path):
    cells = [("Label: a", '["b", null]'), ("**b**", '["a", "b"]'), ("a or b", ""), ("a", "")]
    rows = [(f"text {row}", *votes) for row, votes in enumerate(cells)]
    path = toy.write_csv(tmp_path / "a.csv", rows, ["text", "llm", "rules"])
    command = ["inspect", str(path), "--weak-labels", "llm,rules", "--classes", "A,B"]
    assert cli.main([*command, "--rows"]) == 0
    out, err = capsys.readouterr()
    weak = [json.loads(line)["weak"] for line in out.splitlines()]
    assert weak == [["A", "B", None], ["B", "A", "B"], [None] * 3, ["A", None, None]]
    assert "'a or b' (1)" in err
    assert cli.main(command) == 0
    assert "Votes of 'llm' on 3 rows: 'A' (2), 'B' (1)" in capsys.readouterr().out
    assert cli.main([*command[:3], "lmm"]) == 2
    assert "Did you mean 'llm'" in capsys.readouterr().err


def test_inspect_takes_classes_that_begin_with_a_minus(capsys, tmp_path):
    path = toy.write_csv(tmp_path / "a.csv", [("a", -1), ("b", 0), ("c", 1)], ["text", "label"])
    assert inspected(capsys, path, "--classes", "-1,0,1") == (["-1", "0", "1"], "")


def page(text):
    return f"<html><head><style>{'p {color: red} ' * 40}</style></head><p>{text}</p></html>"


def test_html_is_read_as_its_text_by_new_runs_and_as_typed_by_earlier_ones(
    task, finished, tmp_path, capsys
):
    rows = task["rows"] | {"unlabeled": list(map(page, task["rows"]["unlabeled"]))}
    run = jaxst.train(task["config"], **rows, out=tmp_path / "new")
    assert run.metrics["test"] == finished[1].metrics["test"]
    plain, html = run.model.predict_proba(["rain", page("rain")])
    assert plain.tolist() == html.tolist()
    path = toy.write_csv(tmp_path / "a.csv", [("rain",), (page("rain"),)], ["text"])
    capsys.readouterr()
    assert cli.main(["predict", str(tmp_path / "new"), str(path)]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert second == first | {"text": page("rain")}

    # Before `clean` was a setting, a run read its rows as it now does without it.
    old = jaxst.train(task["config"], **rows, clean=False, out=(out := tmp_path / "old"))
    record, spec = (json.loads((out / f).read_text()) for f in ("run.json", "model/jaxst.json"))
    del record["given"]["data.clean"], record["resolved"]["data.clean"], spec["clean"]
    (out / "run.json").write_text(json.dumps(record))
    (out / "model/jaxst.json").write_text(json.dumps(spec))
    assert jaxst.train(task["config"], **rows, out=out).metrics == old.metrics
    plain, html = jaxst.load(out).predict_proba(["rain", page("rain")])
    assert plain.tolist() != html.tolist()
