"""The labeling loop: `--update` adds labels to an earlier run."""

import itertools
import shutil

import pandas as pd
import pytest

import jaxst
from jaxst import JaxstError, cli
from jaxst.training import passes
from tests import toy

TRUTH = dict(toy.rows(101, 1))


@pytest.fixture(scope="module")
def first(task, task_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    rows = [(f"t{row}", text) for row, text in enumerate(TRUTH)]
    files = {role: task_files[role] for role in ("labeled", "test")}
    files["unlabeled"] = toy.write_csv(folder / "pool.csv", rows, ["id", "text"])
    settings = {"effort": "quick", "report.label_next": 9, "log.progress": False}
    jaxst.train(settings, **files, model=task["config"]["model"], out=folder / "run")
    return folder / "run"


def fill_in(run):
    rows = pd.read_csv(run / "label_next.csv", dtype=str)
    rows["label"] = rows["label"].fillna(rows["text"].map(TRUTH))
    rows.to_csv(run / "label_next.csv", index=False)


def test_label_next_names_each_row_and_the_classes(first):
    asked = pd.read_csv(first / "label_next.csv")[:9]
    assert [list(TRUTH)[int(name[1:])] for name in asked["id"]] == asked["text"].tolist()
    assert set(asked["choose_from"]) == {"fruit | sport | weather"}


def test_two_rounds_add_labels_without_the_encoder_and_report_the_change(
    first, tmp_path, monkeypatch
):
    runs = [shutil.copytree(first, tmp_path / "0"), tmp_path / "1", tmp_path / "2"]
    monkeypatch.setattr(passes, "pass_step", lambda *args: pytest.fail("A row was embedded again."))
    scores = []
    for number, (earlier, later) in enumerate(itertools.pairwise(runs), 1):
        fill_in(earlier)
        assert cli.main(["train", "--update", str(earlier), "--out", str(later)]) == 0
        metrics = jaxst.train(update=earlier, out=later).metrics
        assert (metrics["rows"]["labeled"], metrics["steps"]) == (21 + 9 * number, 0)
        assert metrics["findings"]["calibrated"]
        before, after = (pd.read_csv(run / "audit.csv")["pseudo_label"] for run in (earlier, later))
        assert metrics["update"]["changed"] == pytest.approx((before != after).mean())
        assert any("the earlier model had" in line for line in metrics["summary"])
        scores += [metrics["update"]["earlier_score"], metrics["update"]["score"]]
    assert scores[1] == scores[2]
    # The picked rows stay marked, so that no later round counts them in its estimates.
    marked = pd.read_csv(runs[2] / "label_next.csv").dropna(subset=["label", "model_guess"])
    assert len(marked) == 2 * 6  # Three of each round's nine rows were drawn at random.


def test_a_file_of_new_labels_adds_a_class_and_corrects_a_label(first, task, tmp_path):
    corrected = task["rows"]["labeled"][0][0]
    new = [("the movie is good", "film"), ("good movie", "film"), (corrected, "Weather")]
    run = jaxst.train(update=first, labeled=new, out=tmp_path)
    assert run.model.classes == ["fruit", "sport", "weather", "film"]
    assert any("New classes: 'film'" in note for note in run.metrics["warnings"])
    examples = pd.read_json(tmp_path / "examples.jsonl", lines=True).set_index("text")["label"]
    assert (len(examples), examples[corrected]) == (23, "weather")


def test_only_a_finished_run_can_be_updated_and_never_in_place(first, tmp_path):
    with pytest.raises(JaxstError, match="holds no finished run"):
        jaxst.train(update=tmp_path)
    with pytest.raises(JaxstError, match="Give --out a new folder"):
        jaxst.train(update=first, out=first)


def test_only_the_random_rows_measure_a_run_that_began_without_labels(task, tmp_path):
    pool = toy.write_csv(tmp_path / "pool.csv", [[text] for text in TRUTH], ["text"])
    settings = {"effort": "quick", "teacher.model": None, "model": task["config"]["model"]}
    jaxst.train(settings, unlabeled=pool, classes=list(toy.TOPICS), out=tmp_path / "0")
    fill_in(tmp_path / "0")
    run = jaxst.train(update=tmp_path / "0", out=tmp_path / "1")
    labeled = pd.read_csv(tmp_path / "1/label_next.csv").dropna(subset="label")
    assert (len(labeled), labeled["model_guess"].isna().sum()) == (50, 13)
    assert "is right on an estimated" in run.metrics["summary"][0]
    assert "from 13 " in run.metrics["summary"][0]


def test_a_run_that_kept_its_labels_only_in_label_next_loses_none(first, tmp_path):
    earlier = shutil.copytree(first, tmp_path / "0")
    (earlier / "examples.jsonl").unlink()
    assert jaxst.train(update=earlier, labeled=toy.rows(6, 7)).metrics["rows"]["labeled"] == 27
    (earlier / "label_next.csv").unlink()
    with pytest.raises(JaxstError, match="did not keep its labels"):
        jaxst.train(update=earlier, labeled=toy.rows(6, 7))


def test_the_labeled_file_is_the_pool_only_if_it_was_before(task, task_files, tmp_path):
    settings = {"effort": "quick", "model": task["config"]["model"]}
    jaxst.train(settings, labeled=task_files["labeled"], unlabeled=list(TRUTH), out=tmp_path / "0")
    with pytest.raises(JaxstError, match="Pass the unlabeled rows again"):
        jaxst.train(update=tmp_path / "0")
    both = toy.write_csv(tmp_path / "a.csv", [*toy.rows(21, 0), *((text, "") for text in TRUTH)])
    jaxst.train(settings, labeled=both, out=tmp_path / "1")
    assert jaxst.train(update=tmp_path / "1").metrics["rows"]["unlabeled"] == len(TRUTH)


def test_label_next_is_filled_in_with_the_runs_own_separator_and_marker(task, task_files, tmp_path):
    rows = [(text, ";".join(labels)) for text, labels in toy.tagged(60, 0) if labels]
    files = {
        "labeled": toy.write_csv(tmp_path / "a.csv", rows),
        "unlabeled": task_files["unlabeled"],
    }
    settings = {"effort": "quick", "model": task["config"]["model"]}
    jaxst.train(settings, **files, label_separator=";", no_label="?", out=tmp_path / "0")
    asked = pd.read_csv(tmp_path / "0/label_next.csv", dtype=str)
    asked.loc[:1, "label"] = ["fruit;sport", "?"]
    asked.to_csv(tmp_path / "0/label_next.csv", index=False)
    run = jaxst.train(update=tmp_path / "0")
    assert (run.model.classes, run.metrics["rows"]["labeled"]) == (list(toy.TOPICS), len(rows) + 1)


def test_the_none_class_in_label_next_is_not_taken_for_a_slip(first, tmp_path):
    shutil.copytree(first, tmp_path / "run")
    asked = pd.read_csv(tmp_path / "run/label_next.csv", dtype=str)
    asked.loc[:3, "label"] = "none"
    asked.to_csv(tmp_path / "run/label_next.csv", index=False)
    with pytest.raises(jaxst.JaxstError, match=r"'none' may be a class.*--no-label none"):
        jaxst.train(update=tmp_path / "run")
    metrics = jaxst.train(update=tmp_path / "run", none_class="none").metrics
    assert metrics["rows"]["labeled"] == 25
    assert not any("'none'" in note and "no label" in note for note in metrics["warnings"])


def test_columns_chosen_by_position_do_not_apply_to_label_next(task, tmp_path):
    rows = [*toy.rows(21, 0), *((text, "") for text in TRUTH)]
    file = toy.write_csv(tmp_path / "a.csv", [(0, *row) for row in rows], ["n", "body", "area"])
    settings = {"effort": "quick", "model": task["config"]["model"], "report.label_next": 9}
    jaxst.train(settings, labeled=file, text_column="2", label_column="3", out=tmp_path / "0")
    fill_in(tmp_path / "0")
    jaxst.train(update=tmp_path / "0", out=tmp_path / "1")
    examples = pd.read_json(tmp_path / "1/examples.jsonl", lines=True)
    assert [TRUTH.get(text) for text in examples["text"][-9:]] == examples["label"][-9:].tolist()
