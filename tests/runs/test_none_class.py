"""Texts of no class, from training to the answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import jaxst
from jaxst import JaxstError
from tests import toy


def mixed(count, seed):
    """Two thirds of the rows have a topic. The others are about something else."""
    rng = np.random.default_rng(seed)
    others = [(" ".join(rng.choice(toy.FILLERS, 8)), "other") for _ in range(count // 3)]
    return toy.rows(count - len(others), seed, topical=12) + others


LABELED, POOL, TEST = toy.rows(45, 0, topical=12), mixed(300, 1), mixed(150, 2)
IS_OTHER = np.array([label == "other" for _, label in TEST])


@pytest.fixture(scope="module")
def settings(task):
    return {"model": task["config"]["model"], "log": {"progress": False}, "auto.drawn_rows": 90}


def train(settings, **changes):
    return jaxst.train(settings, **{"labeled": LABELED, "unlabeled": toy.texts(POOL)} | changes)


def test_the_model_answers_none_apart_from_unsure_and_blank(settings, tmp_path):
    run = train(settings, none_class="other", test=TEST, out=tmp_path)
    assert run.metrics["test"]["accuracy"] > 0.85 > 2 / 3 >= run.metrics["start"]["accuracy"]
    assert run.metrics["class_prior"]["other"] == pytest.approx(1 / 3, abs=0.1)
    model, texts = jaxst.load(tmp_path), [TEST[-1][0], TEST[0][0], ""]
    assert model.evaluate(TEST)["accuracy"] == run.metrics["test"]["accuracy"]
    found = [(row["label"], row["reason"]) for row in model.predict_details(texts)]
    assert found == [("other", "no_class"), ("fruit", None), (None, "blank")]
    unsure = model.predict_details(texts, min_confidence=1)
    assert [(row["label"], row["reason"]) for row in unsure[:2]] == [(None, "unsure")] * 2
    assert "other" not in pd.read_csv(tmp_path / "label_next.csv")["label"].tolist()


def test_without_the_flag_far_rows_are_marked_grouped_and_never_trained_on(settings, tmp_path):
    run = train(settings, out=tmp_path)
    audit = pd.read_csv(tmp_path / "audit.csv")
    far = audit["note"] == "far from every class"
    assert run.metrics["findings"]["far_rows"] == far.sum()
    assert np.mean(far == [label == "other" for _, label in POOL]) > 0.85
    assert audit["round"][far].isna().all()
    section = (
        (tmp_path / "report.html")
        .read_text()
        .partition("Texts of no class")[2]
        .partition("<h2>")[0]
    )
    assert "similar texts" in section
    assert any(text in section for text, label in POOL if label == "other")
    scores = [row["unfamiliarity"] for row in jaxst.load(tmp_path).predict_details(toy.texts(TEST))]
    assert roc_auc_score(IS_OTHER, scores) > 0.95
    assert 0.25 < np.median(np.array(scores)[~IS_OTHER]) < 0.75


def test_the_estimate_counts_the_texts_of_no_class_as_wrong(settings):
    metrics = train(settings, effort="quick").metrics
    assert metrics["accuracy"]["low"] < 2 / 3 < metrics["accuracy"]["high"] < 0.95
    assert "seems to be of none of your classes" in metrics["summary"][0]


@pytest.mark.parametrize("source", ["names", "votes"])
def test_it_needs_no_trusted_labels(settings, source):
    pool = [{"text": text, "llm": None if label == "other" else label} for text, label in POOL]
    changes = {"weak_labels": "llm"} if source == "votes" else {"teacher.model": None}
    changes |= {"classes": list(toy.TOPICS), "labeled": None, "unlabeled": pool}
    model = train(settings, **changes, none_class="other", effort="quick").model
    says_other = np.array(model.predict(toy.texts(TEST))) == "other"
    assert 0 < says_other.mean() < 0.6
    if source == "votes":  # The random encoder cannot read the class names.
        assert says_other[IS_OTHER].mean() > says_other[~IS_OTHER].mean() + 0.6


def test_the_none_class_is_not_taken_for_a_missing_label(settings):
    test = [(text, label.replace("other", "none")) for text, label in TEST]
    run = train(settings, none_class="none", effort="quick", test=test)
    assert not any("--no-label" in warning for warning in run.metrics["warnings"])


def test_the_estimator_has_the_none_class_in_its_place(settings):
    texts, y = toy.texts(LABELED + POOL), [label for _, label in LABELED] + [None] * len(POOL)
    config = settings | {"none_class": "other", "effort": "quick", "class_prior": "uniform"}
    estimator = jaxst.TextClassifier(config=config).fit(texts, y)
    assert estimator.classes_.tolist() == ["fruit", "other", "sport", "weather"]
    assert estimator.score(*map(list, zip(*TEST, strict=True))) > 0.85


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"none_class": None, "test": TEST}, "or with --none-class"),
        ({"method": "supervised"}, "no use for --none-class"),
        ({"labeled": [("apple", "fruit"), ("w1", "other")]}, "needs two classes"),
        ({"class_prior": "fruit=1,sport=1,weather=1,other=1"}, "always estimated"),
        ({"none_class": " "}, "is blank"),
    ],
)
def test_what_cannot_work_is_refused(settings, changes, message):
    with pytest.raises(JaxstError, match=message):
        train(settings, **{"none_class": "other"} | changes)


def test_one_label_a_class_is_said_to_be_too_few(settings):
    labeled = [(text, f"c{row}") for row, (text, _) in enumerate(LABELED[:14])]
    run = train(settings, labeled=labeled, none_class="other", effort="quick")
    assert any("'other' is a guess" in note for note in run.metrics["warnings"])


def test_an_earlier_runs_encoder_gets_a_warning(settings, finished):
    run = train(settings, model=finished[0] / "model", none_class="other", effort="quick")
    assert any("comes from an earlier run" in note for note in run.metrics["warnings"])
