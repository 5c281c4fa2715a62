import csv
import functools
import json
import re

import numpy as np
import pandas as pd
import pytest

import jaxst
from jaxst import cli
from jaxst.cli import demo
from tests import toy


@pytest.fixture
def run(capsys):
    def command(*words):
        status = cli.main([str(word) for word in words])
        return status, *capsys.readouterr()

    return command


def test_train_prints_its_result_and_flags_override_the_config(run, task_files, tmp_path):
    flags = ["--method", "supervised", "--finetune.steps=2", "--log.progress", "--max_length", 64]
    status, out, err = run("train", task_files["config"], *flags, "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (status, metrics["method"], metrics["steps"]) == (0, "supervised", 2)
    assert json.loads(out)["test"] == metrics["test"]
    assert "Round 0" in err

    before = toy.snapshot(tmp_path)
    assert run("train", task_files["config"], *flags, "--out", tmp_path)[:2] == (0, out)
    assert run("train", tmp_path / "config.yaml")[:2] == (0, out)
    assert toy.snapshot(tmp_path) == before


def test_predict_keeps_every_row_and_column(run, finished, tmp_path):
    table = [(1, "rain snow fog", "weather"), (2, "", "x"), (3, "=golf judo rugby", "")]
    file = toy.write_csv(tmp_path / "new.csv", table, ["id", "text", "label"])
    expected = finished[1].model.predict_proba([row[1] for row in table])
    status, out, err = run("predict", finished[0], file)
    rows = [json.loads(line) for line in out.splitlines()]
    assert status == 0
    assert [(row["id"], row["given_label"]) for row in rows[:2]] == [("1", "weather"), ("2", "x")]
    assert [row["label"] for row in rows] == ["weather", None, "sport"]
    np.testing.assert_allclose(list(rows[2]["probabilities"].values()), expected[2], atol=1e-6)
    assert "blank" in err

    assert run("predict", finished[0], file, "--out", tmp_path / "out.csv")[:2] == (0, "")
    written = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert (written[2]["text"], written[2]["label"]) == ("'=golf judo rugby", "sport")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_predict_explains_each_row(run, finished, task, tmp_path, name):
    known = task["rows"]["labeled"][0][0]
    table = [("w3 rain w7", "a"), ("", "b"), (known, "c")]
    file = toy.write_csv(tmp_path / "new.csv", table, ["text", "nearest_text"])
    assert run("predict", finished[0], file, "--explain", "--out", tmp_path / name)[0] == 0
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    rows = readers.get(name[4:], functools.partial(pd.read_json, lines=True))(tmp_path / name)
    assert rows.deciding_words[0].startswith("rain")
    assert pd.isna(rows.deciding_words[1])
    assert (rows.nearest_text[2], list(rows.given_nearest_text)) == (known, ["a", "b", "c"])


def test_predict_reads_the_columns_named_in_training(run, task, tmp_path):
    table = [("w1", text, "fruit", label) for text, label in task["rows"]["labeled"]]
    file = toy.write_csv(tmp_path / "rows.csv", table, ["text", "words", "label", "kind"])
    columns = {"text_column": "words", "label_column": "kind"}
    settings = {"method": "supervised", "finetune": {"steps": 0}, "data": columns}
    jaxst.train(task["config"], labeled=file, **settings, out=tmp_path / "run")
    (tmp_path / "run/examples.jsonl").unlink()  # or it would refuse to score its own rows
    assert json.loads(run("evaluate", tmp_path / "run", file)[1])["accuracy"] == 1
    rows = map(json.loads, run("predict", tmp_path / "run", file)[1].splitlines())
    assert [row["label"] for row in rows] == [row[-1] for row in table]
    model, frame = jaxst.load(tmp_path / "run"), pd.read_csv(file)
    assert (model.predict(frame), model.evaluate(frame)["accuracy"]) == (list(frame.kind), 1)
    with pytest.warns(UserWarning, match="trained on 'words'"):
        model.predict(frame[["text", "kind"]].assign(text=frame.words))
    overridden = run("evaluate", tmp_path / "run", file, "--text-column", "text")
    assert json.loads(overridden[1])["accuracy"] == pytest.approx(1 / 3)
    plain = toy.write_csv(tmp_path / "plain.csv", task["rows"]["labeled"])
    assert json.loads(run("evaluate", tmp_path / "run", plain)[1])["accuracy"] == 1


def test_a_list_of_texts_may_begin_with_its_header(run, tmp_path):
    (tmp_path / "texts.txt").write_text("Text\nrain all day\ngolf\n")
    _, out, err = run("inspect", tmp_path / "texts.txt", "--rows")
    assert (len(out.splitlines()), "header" in err) == (2, True)
    _, out, _ = run("inspect", tmp_path / "texts.txt", "--rows", "--header", "no")
    assert len(out.splitlines()) == 3


def test_a_url_is_not_taken_for_a_local_path(run, finished, task_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = run("predict", finished[0], task_files["test"], "--out", "foo://a/b.csv")
    assert (status, "not a local path" in err) == (2, True)
    with pytest.raises(jaxst.JaxstError, match="not a local path"):
        finished[1].model.save("foo://a/b")
    assert not list(tmp_path.iterdir())


def test_the_demo_prints_both_accuracies_and_predictions(run, checkpoint, monkeypatch):
    train = functools.partial(jaxst.train, model=checkpoint("sentence"), finetune={"steps": 0})
    monkeypatch.setattr(jaxst, "train", train)
    status, out, _ = run("demo")
    assert status == 0
    assert re.search(r"model-labelled(?s:.*)before self-training.*\d%\n.*after.*\d%", out)
    assert len(out.partition("Predictions:\n")[2].splitlines()) == 4


def test_evaluate_agrees_with_the_run(run, finished, task_files):
    status, out, _ = run("evaluate", finished[0], task_files["test"])
    assert (status, json.loads(out)) == (0, finished[1].metrics["test"])


def test_inspect_summarises_or_lists_the_rows(run, task, task_files):
    assert re.search(r"fruit\s+7", run("inspect", task_files["labeled"])[1])
    rows = map(json.loads, run("inspect", task_files["labeled"], "--rows")[1].splitlines())
    assert [(row["text"], row["label"]) for row in rows] == task["rows"]["labeled"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train --unlabeled pool.csv", "--out DIR"),
        ("train --unlabled pool.csv --out run", "Did you mean 'unlabeled'?"),
        ("train --nest.gamma 2 --out run", "nest.gamma is '2', which should be less than 1"),
        ("train --learning-rate -1 --out run", "should be greater than 0"),
        ("train missing.yaml --out run", "no config file"),
        ("train --unlabeled missing.csv --out run", "missing.csv"),
        ("predict nowhere file.csv", "no folder nowhere"),
        ("predict . file.csv", "has no jaxst.json"),
        ("predict run", "required: FILE"),
        ("inspect file.csv --row", "Did you mean '--rows'?"),
        ("inspect file.csv --encoding klingon", "is not an encoding"),
        ("plan --topology v5e:4", "is not a TPU slice"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_the_demos_rows_are_disjoint():
    labeled, unlabeled, test = demo.example_split()
    assert len({*toy.texts(labeled), *unlabeled, *toy.texts(test)}) == 600
    assert {label for _, label in labeled} == {label for _, label in test}


def test_predict_replaces_a_file_of_labels_only_by_force(run, finished, task_files, tmp_path):
    few = toy.write_csv(tmp_path / "few.csv", toy.rows(3, 0))
    words, before = (
        ("predict", finished[0], task_files["test"], "--out", few),
        toy.snapshot(tmp_path),
    )
    status, _, err = run(*words)
    assert (status, "--force" in err, toy.snapshot(tmp_path)) == (2, True, before)
    assert (run(*words, "--force")[0], run(*words)[0], len(pd.read_csv(few))) == (0, 0, 59)


def test_evaluate_scores_no_row_that_was_trained_on(run, finished, task, task_files, tmp_path):
    both = toy.write_csv(tmp_path / "both.csv", task["rows"]["labeled"] + task["rows"]["test"])
    _, out, err = run("evaluate", finished[0], both)
    assert json.loads(out) == finished[1].metrics["test"]
    assert "21 rows were trained on" in err
    status, _, err = run("evaluate", finished[0], task_files["labeled"])
    assert (status, "trained on every text" in err) == (2, True)


def test_check_does_not_write_over_another_file(run, tmp_path):
    few, before = toy.write_csv(tmp_path / "few.csv", toy.rows(3, 0)), toy.snapshot(tmp_path)
    status, _, err = run("check", "--out", few)
    assert (status, "another name" in err, toy.snapshot(tmp_path)) == (2, True, before)
