"""Tasks in which a text has several classes, or none."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import jaxst
from jaxst import JaxstError, cli
from jaxst.runs.pipeline import dry_run
from tests import toy
from tests.resuming import assert_unbroken, interrupt

CLASSES = list(toy.TOPICS)
LABELED, TEST, POOL = toy.tagged(90, 0), toy.tagged(150, 2), toy.texts(toy.tagged(300, 1))
binarized = MultiLabelBinarizer(classes=CLASSES).fit_transform


def records(rows):
    return [{"text": text, "label": labels} for text, labels in rows]


@pytest.fixture(scope="module")
def settings(task):
    return {"model": task["config"]["model"], "log": {"progress": False}, "auto.drawn_rows": 120}


ROWS = {"labeled": records(LABELED), "unlabeled": POOL, "test": records(TEST)}


@pytest.fixture(scope="module")
def done(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("multi") / "run"
    return folder, jaxst.train(settings, **ROWS, out=folder)


def test_it_learns_and_its_scores_are_scikit_learns(done):
    model, metrics = jaxst.load(done[0]), done[1].metrics
    answers = model.predict(toy.texts(TEST))
    assert {len(answer) for answer in answers} >= {0, 1, 2}
    truth, found = binarized([labels for _, labels in TEST]), binarized(answers)
    for average in ("micro", "macro"):
        assert metrics["test"][f"{average}_f1"] == pytest.approx(
            f1_score(truth, found, average=average)
        )
    assert metrics["micro_f1"]["low"] < metrics["test"]["micro_f1"] < metrics["micro_f1"]["high"]
    assert metrics["test"]["micro_f1"] > max(0.75, metrics["micro_f1"]["commonest_accuracy"] + 0.2)
    assert metrics["test"]["calibration_error"] < 0.15
    assert model.evaluate(records(TEST)) == pytest.approx(metrics["test"], abs=1e-4)
    assert metrics["class_prior"] == pytest.approx(dict.fromkeys(CLASSES, 0.4), abs=0.1)
    assert "micro-F1 is" in (done[0] / "report.html").read_text()


def test_each_class_has_a_saved_threshold(done):
    thresholds = json.loads((done[0] / "model" / "jaxst.json").read_text())["thresholds"]
    model = pickle.loads(pickle.dumps(done[1].model))
    assert len(set(thresholds)) == 3
    chosen = model.predict_proba(POOL) >= thresholds
    np.testing.assert_array_equal(binarized(model.predict(POOL)), chosen)
    audit = pd.read_csv(done[0] / "audit.csv")
    assert np.mean(binarized(audit["pseudo_label"].map(json.loads)) == chosen) > 0.995


def test_an_interrupted_run_ends_bit_for_bit(done, settings, tmp_path):
    interrupt(settings, tmp_path, 2, **ROWS)
    resumed = jaxst.train(settings, **ROWS, out=tmp_path)
    assert_unbroken(tmp_path, done[0], resumed_from=2)
    assert resumed.metrics["verdict"] == done[1].metrics["verdict"]


@pytest.mark.parametrize("changes", [{"effort": "quick"}, {"method": "supervised"}], ids=str)
def test_quick_and_supervised_learn_too(settings, changes):
    metrics = jaxst.train(settings, **ROWS, **changes).metrics
    assert metrics["test"]["micro_f1"] > 0.7
    assert (metrics["steps"] > 0) == ("method" in changes)


def test_without_test_rows_the_held_out_labels_give_the_estimate(done, settings):
    metrics = jaxst.train(settings, **ROWS | {"test": None}, effort="quick").metrics
    assert metrics["verdict"]["basis"] == "held_out"
    assert metrics["micro_f1"]["value"] > 0.7


def test_votes_may_have_several_labels(settings):
    pool = [{"text": text, "llm": labels} for text, labels in toy.tagged(300, 1)]
    flags = {"weak_labels": "llm", "multi_label": True, "effort": "quick"}
    run = jaxst.train(settings, unlabeled=pool, test=records(TEST), **flags)
    assert run.metrics["test"]["micro_f1"] > 0.75


def test_an_empty_list_is_no_class_and_a_blank_cell_is_unlabeled(settings, tmp_path):
    cells = [("a", "fruit;sport"), ("b", "[]"), ("c", ""), ("d", "sport")]
    file = toy.write_csv(tmp_path / "rows.csv", cells)
    job = dry_run(settings, {"labeled": file, "label_separator": ";", "multi_label": True}).job
    assert (job.labeled.labels.tolist(), job.task.pool) == ([[1, 1], [0, 0], [0, 1]], 1)
    single = toy.write_csv(tmp_path / "single.csv", [("a", "fruit"), *cells[1:]])
    assert dry_run(settings, {"labeled": single}).job.labeled.labels.tolist() == [0, 1]
    assert dry_run(settings, {"labeled": single, "multi_label": True}).job.task.labeled == 3


def test_a_label_that_training_never_saw_is_reported_and_counts_as_a_miss(done):
    rows = [(text, [*labels, "music"]) for text, labels in TEST]
    with pytest.warns(UserWarning, match="never saw 'music', so those 150 labels count as misses"):
        scores = done[1].model.evaluate(records(rows))
    assert scores["accuracy"] == 0
    assert scores["macro_f1"] == pytest.approx(0.75 * done[1].metrics["test"]["macro_f1"])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_predict_writes_lists_and_reasons(done, tmp_path, suffix):
    texts, out = [*POOL[:40], " "], tmp_path / f"out.{suffix}"
    file = toy.write_csv(tmp_path / "in.csv", enumerate(texts), ["id", "text"])
    assert cli.main(["predict", str(done[0]), file, "--out", str(out)]) == 0
    details = done[1].model.predict_details(texts)
    read = jaxst.data.tables.read(out, lists=True, extra=["reason"])
    assert read.label_lists() == [row["label"] for row in details]
    assert [cell and cell[0] for cell in read.extra("reason")] == [row["reason"] for row in details]
    assert {(row["reason"], row["label"] == []) for row in details} == {
        (None, False),
        ("no_class", True),
        ("blank", False),
    }


def test_label_next_can_be_filled_in_with_lists(done, settings, tmp_path):
    rows = pd.read_csv(done[0] / "label_next.csv", dtype=str)
    rows.loc[:2, "label"] = ['["fruit", "sport"]', "[]", "weather"]
    rows.to_csv(tmp_path / "filled.csv", index=False)
    labels = dry_run(settings, {"labeled": tmp_path / "filled.csv"}).job.labeled.labels
    assert labels.tolist() == [
        [1, 1, 0],
        [0, 0, 0],
        [0, 0, 1],
        *binarized([row[1] for row in LABELED]).tolist(),
    ]


@pytest.mark.parametrize("as_matrix", [False, True])
def test_the_estimator_answers_in_the_form_of_y(settings, as_matrix):
    y, truth = ([labels for _, labels in rows] for rows in (LABELED, TEST))
    y = [*y, *[None] * len(POOL)]
    if as_matrix:
        y, truth = np.vstack([binarized(y[:90]), np.full((len(POOL), 3), -1)]), binarized(truth)
    estimator = jaxst.TextClassifier(config=settings | {"effort": "quick"})
    found = estimator.fit(toy.texts(LABELED) + POOL, y).predict(toy.texts(TEST))
    assert estimator.classes_.tolist() == ([0, 1, 2] if as_matrix else CLASSES)
    exact = np.mean([list(a) == list(b) for a, b in zip(found, truth, strict=True)])
    assert estimator.score(toy.texts(TEST), truth) == exact > 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "nest"}, "nest takes one label for each text"),
        ({"none_class": "other"}, "gets an empty list"),
        ({"class_prior": "uniform"}, "Remove --class-prior"),
        ({"classes": "fruit,sport"}, "'weather', which is not in --classes"),
        ({"labeled": None, "multi_label": True}, "needs labeled rows"),
        ({"labeled": toy.rows(9, 0)}, "train with --multi-label"),
    ],
)
def test_what_cannot_work_is_refused(settings, changes, message):
    with pytest.raises(JaxstError, match=message):
        jaxst.train(settings, **ROWS | changes)
