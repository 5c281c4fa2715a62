"""Runs from class descriptions alone."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest

import jaxst
from jaxst import JaxstError, config
from jaxst.data import tables
from jaxst.data.tokenizing import tokenize_each
from jaxst.engine import teacher
from jaxst.engine.budget import affordable
from jaxst.engine.job import derive_key
from jaxst.runs import setup, teaching
from jaxst.task import inputs
from jaxst.task.checking import check_task
from tests import toy

DESCRIBED = {name: " ".join(words) for name, words in toy.TOPICS.items()}


@pytest.fixture
def train(task, checkpoint):
    def run(**settings):
        usual = {"classes": DESCRIBED, "teacher.model": checkpoint("bert-nli"), "method": "auto"}
        rows = task["rows"] | {"labeled": None}
        return jaxst.train(task["config"], **(rows | usual | settings))

    return run


@pytest.fixture
def judged(monkeypatch):
    """The (text, class) pairs that the entailment model is asked about."""
    pairs = []

    def spy(worded, tokenizer):
        worded, descriptions = list(worded), [(text,) for text in DESCRIBED.values()]
        pairs.extend((text, descriptions.index(one.descriptions)) for text, one in worded)
        return tokenize_each(worded, tokenizer)

    monkeypatch.setattr(teaching, "tokenize_each", spy)
    return pairs


def test_similarity_alone_teaches_topics(train, tmp_path):
    run = train(**{"teacher.model": None}, out=tmp_path)
    assert min(run.metrics[model]["accuracy"] for model in ("start", "test")) > 0.8
    assert "zero-shot" in run.metrics["verdict"]["detail"]
    assert run.metrics["findings"]["calibrated"] is False
    assert jaxst.load(tmp_path).predict(["rain snow fog"]) == ["weather"]
    passed_back = tables.read(tmp_path / "label_next.csv").labeled()
    assert dict(zip(passed_back.labels(), passed_back.texts(), strict=True)) == DESCRIBED


def test_the_teacher_judges_a_shortlist_of_a_sample(train, judged, task):
    train(teacher={"tokens": 2000, "shortlist": 2}, auto={"rounds": 0})
    asked = {text: {c for t, c in judged if t == text} for text, _ in judged}
    assert 30 < len(asked) < 60
    assert {len(classes) for classes in asked.values()} == {2}
    truth = {text: list(toy.TOPICS).index(label) for text, label in toy.rows(101, 1)}
    assert np.mean([truth[text] in classes for text, classes in asked.items()]) > 0.9


def test_the_entailment_model_teaches_what_similarity_cannot(train, monkeypatch):
    truth = np.arange(101) % 3

    def oracle(settings, student, pool):
        judge = SimpleNamespace(scores=lambda _, rows, classes, *__: 30 * (truth[rows] == classes))
        return teacher.Teacher(settings.teacher, judge, True)

    monkeypatch.setattr(setup, "make_teacher", oracle)
    meaningless = dict(zip(toy.TOPICS, ["w1", "w2", "w3"], strict=True))
    assert train(classes=meaningless, auto={"rounds": 0}).metrics["test"]["accuracy"] > 0.8


def test_a_first_token_student_is_taught_by_entailment_alone(train, judged, checkpoint):
    train(model=checkpoint("bert"), teacher={"shortlist": 2}, auto={"rounds": 0}, test=None)
    assert len(judged) == 101 * 3
    with pytest.raises(JaxstError, match="not a sentence model"):
        train(model=checkpoint("bert"), **{"teacher.model": None})


def test_an_entailment_model_can_be_its_own_student(train, checkpoint, judged):
    run = train(model=checkpoint("bert-nli"), class_prior="uniform", auto={"drawn_rows": 64})
    assert (judged, run.metrics["rounds"][1]["chosen"]) == ([], 64)


def test_an_entailment_student_with_labels_claims_no_held_out_gain(train, task, checkpoint):
    # Without the guard, since a run that it stops would have no gain to claim in any case.
    settings = {"model": checkpoint("bert-nli"), "auto.guard": False}
    metrics = train(**settings, labeled=task["rows"]["labeled"], test=None).metrics
    verdict, findings = metrics["verdict"], metrics["findings"]
    assert (verdict["answer"], verdict["basis"], len(metrics["rounds"])) == ("unknown", None, 2)
    assert findings["held_out_accuracy"] == findings["held_out_accuracy_at_start"]
    assert findings["calibrated"]


def test_an_interrupted_run_does_not_ask_the_teacher_again(train, judged, tmp_path):
    def stop(event):
        if event["event"] == "round":
            signal.raise_signal(signal.SIGTERM)

    whole = train(out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "broken", callback=stop)
    judged.clear()
    assert train(out=tmp_path / "broken").metrics["verdict"] == whole.metrics["verdict"]
    assert not judged
    np.testing.assert_array_equal(*(toy.weights(tmp_path / name) for name in ("whole", "broken")))


def test_a_teacher_must_be_an_entailment_model(train, checkpoint):
    with pytest.raises(JaxstError, match=r"teacher.model is .* or null"):
        train(**{"teacher.model": checkpoint("sentence")})
    with pytest.raises(JaxstError, match="Describe them"):
        train(classes=[0, 1], test=None)


@pytest.mark.parametrize(
    ("pool", "settings", "model"),
    [
        (["a"], {}, "e5-small"),
        (["a"], {"template": "sst2"}, "nli"),
        ([("a", "b")], {}, "nli"),
        (["a"], {"method": "gnc"}, "nli"),
    ],
)
def test_the_default_student_is_small_where_it_can_be(pool, settings, model):
    asked = config.parse({"classes": ["negative", "positive"]}, settings)
    rows = inputs.read_inputs(pool, None, None, asked.data)
    assert model in check_task(asked, config.build_method(asked), rows).config.model


def test_similarity_counts_alike_however_narrow_the_encoders_cosines_are():
    rows = np.random.default_rng(0).normal(size=(200, 64))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)

    def margins(shared):
        embedded = np.pad(rows, [(0, 0), (0, 1)], constant_values=shared)
        return np.diff(embedded @ teacher.similarity_kernel(embedded, embedded[:3]))

    np.testing.assert_allclose(margins(2.0), margins(0.0), atol=1e-6)
    assert margins(0.0)[0, 0] < -1 < 1 < margins(0.0)[1, 0]  # These rows are descriptions 0 and 1.
    # Nearly equal embeddings differ by noise, which is not scaled up.
    assert np.abs(margins(30.0)).max() < np.abs(margins(0.0)).max() / 50


def test_a_hypothesis_that_fits_every_text_gets_no_credit():
    truth = np.arange(90) % 3
    logits = 2.0 * np.eye(3)[truth] + [5, 0, 0]
    every = np.tile(np.arange(3), (90, 1))
    assert (teacher.completed(logits, every, 3).argmax(axis=1) == truth).all()
    common = np.where(np.arange(90) < 76, 0, truth)
    noisy = 2.0 * np.eye(3)[common] + np.random.default_rng(0).normal(0, 0.3, (90, 3))
    assert (teacher.completed(noisy, every, 3).argmax(axis=1) == common).all()
    shortlisted = teacher.completed(np.array([[1.0, 4.0]]), np.array([[2, 0]]), 3)
    np.testing.assert_allclose(shortlisted, [[2, -1, -1]])


def test_a_budget_buys_random_rows_and_at_least_one():
    costs, key = np.arange(1, 101), derive_key(0, "test")
    assert 900 < costs[affordable(costs, 1000, key)].sum() <= 1000
    assert len(affordable(costs, 0, key)) == 1
    assert affordable(costs, 1000, key).max() > 60
