"""Training against prototypes, and the round on the labels alone."""

import types

import jax
import numpy as np
import pytest

import jaxst
from jaxst import labeler
from jaxst.methods import Anchors, Auto, Evidence, Task
from jaxst.methods.auto import contrastive, drawing
from jaxst.methods.auto.labeling import label_again
from jaxst.methods.records import VoteFindings
from jaxst.runs.pipeline import dry_run
from jaxst.training import frozen
from jaxst.training.probe import head_logits
from tests import toy
from tests.methods.auto.worlds import (
    POOL,
    WIDTH,
    accuracy,
    blank_params,
    probed,
    review,
    task_of,
    world,
)
from tests.resuming import assert_unbroken, interrupt

SETTINGS = {"method": "auto", "auto.batch_size": 9, "auto.drawn_rows": 60, "finetune.steps": None}


def test_the_head_scores_the_distance_to_each_classs_mean():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(3, size=(12, 5)), np.arange(12) % 3
    head = contrastive.prototype_head(rows, np.eye(3)[labels], variance=2.0)
    means = np.stack([rows[labels == c].mean(axis=0) for c in range(3)])
    distances = np.sum((rows[:, None] - means) ** 2, axis=2)
    np.testing.assert_allclose(np.diff(head_logits(head, rows)), -np.diff(distances), atol=1e-4)
    scaled = contrastive.prototype_head(10 * rows, np.eye(3)[labels], variance=200.0)
    np.testing.assert_allclose(head_logits(scaled, 10 * rows), head_logits(head, rows), atol=1e-4)


@pytest.mark.parametrize(
    ("classes", "temperature"), [(2, 0.25), (12, 0.25), (30, 0.1), (150, 0.04)]
)
def test_many_classes_get_a_lower_temperature(classes, temperature):
    points = np.eye(classes)
    logits = head_logits(contrastive.prototype_head(points, points, variance=1.0), points)
    assert logits[0, 0] - logits[0, 1] == pytest.approx(1 / temperature, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "changes", "rounds"),
    [
        (Auto(), {}, 1),
        (Auto(rounds=0), {}, 0),
        (Auto(contrastive=False), {}, 0),
        *((Auto(), {name: 0}, 0) for name in ("labeled", "probe_c", "sentence_encoder")),
        *((Auto(), {name: 1}, 0) for name in ("sources", "multi_label")),
    ],
)
def test_which_tasks_get_a_round_on_the_labels(method, changes, rounds):
    assert method.label_rounds(Task(3, 9, 99, probe_c=30.0)._replace(**changes)) == rounds


def test_a_round_starts_from_prototypes_and_the_kept_model_keeps_its_head():
    evidence, truth = world()
    method, task, blank = Auto(), task_of(evidence), blank_params(evidence)
    state, params = method.review(method.init(task, blank, None), task, 1, evidence, blank)
    sides = evidence.anchors[:2], (evidence.measures["embeddings"], truth)
    means = np.array([[rows[labels == c].mean(axis=0) for c in range(3)] for rows, labels in sides])
    means = (means - means.mean(axis=1, keepdims=True)).reshape(2, -1)
    of_labels, of_pool = np.linalg.lstsq(means.T, params["head"]["kernel"].T.ravel())[0]
    assert of_labels / (of_labels + of_pool) == pytest.approx(1 / 3, abs=0.05)
    quick = review(evidence, rounds=0).kept["head"]
    np.testing.assert_array_equal(state.kept["head"]["kernel"], quick["kernel"])


def test_the_pool_still_counts_when_training_has_pulled_the_labeled_rows_together():
    evidence, truth = world()
    (known, labels, _), pool = evidence.anchors, evidence.measures["embeddings"]
    means = np.stack([known[labels == c].mean(axis=0) for c in range(3)])
    trained = probed(0.7 * means[labels] + 0.3 * known, labels, pool)
    state = review(evidence)
    again = label_again(Auto(), task_of(evidence), trained, state)
    assert accuracy(again, truth) > accuracy(state.targets, truth) - 0.015


@pytest.mark.parametrize(("classes", "anchoring"), [(3, Auto.constants.anchoring), (64, 0.8)])
def test_what_a_later_labeling_is_given(classes, anchoring, monkeypatch):
    rng, labels, is_far = np.random.default_rng(0), np.arange(classes), np.arange(POOL) < 50
    pool, known = (rng.normal(size=(rows, WIDTH)).astype("f") for rows in (POOL, classes))
    evidence = Evidence({"embeddings": pool}, Anchors(known, labels))
    state = types.SimpleNamespace(in_use=np.arange(POOL), is_far=is_far)
    calls, found = [], (labeler.Posterior(np.ones((1024, classes)), None), None)
    monkeypatch.setattr(labeler, "fit", lambda *args: calls.append(args) or found)
    label_again(Auto(), Task(classes, classes, POOL, probe_c=30.0), evidence, state)
    constants, _, given, *_ = calls[0]
    np.testing.assert_array_equal(given.is_pool[classes:][:POOL], ~is_far)
    assert (given.has_strays, constants.anchoring) == pytest.approx((0.5, anchoring))


@pytest.mark.parametrize(
    ("selection", "gap"), [("divergence", -0.1), ("confidence", 0), ("random", 0)]
)
def test_only_nests_selection_follows_the_divergence(selection, gap):
    evidence, _ = world()
    divergence = np.random.default_rng(0).random(POOL)
    measures, key = evidence.measures | {"divergence": divergence}, jax.random.key(0)
    method = Auto(selection=selection, drawn_rows=200)
    plan = method.plan(review(evidence), task_of(evidence), 2, measures, key)[1]
    assert divergence[plan.chosen].mean() - divergence.mean() == pytest.approx(gap, abs=0.06)
    assert plan.scores.any() == (selection != "random")


def test_labels_and_names_fill_every_batch_of_the_first_round(task_files):
    labeled = [*toy.rows(21, 0), *[("rain fog", "weather")] * 20]
    labeled = [(f"{text} w{number}", label) for number, (text, label) in enumerate(labeled)]
    file = toy.write_csv(task_files["labeled"] + ".skewed.csv", labeled)
    setup = dry_run(task_files["config"], SETTINGS, {"labeled": file})
    job, nothing = setup.job, np.zeros(setup.job.task.pool, bool)
    plan = job.checked(jaxst.methods.Plan(nothing, nothing, nothing, steps=30))
    steps = list(job.feed(1, plan, setup.model(jax.devices()).mesh).batches(0, 30))
    for name in ("drawn", "labeled"):
        index, labels, weights = (
            np.ravel([getattr(step[name], field) for step in steps])
            for field in ("index", "labels", "weights")
        )
        assert set(index) - {-1} == set(range(41 + 3))
        totals = np.bincount(labels, weights)
        assert totals.max() < 1.5 * totals.min()


def test_later_passes_skip_the_frozen_layers_and_a_resumed_run_needs_none_kept(
    task, checkpoint, tmp_path, monkeypatch
):
    calls, lower = [], frozen._lower
    monkeypatch.setattr(frozen, "_lower", lambda *args: calls.append(1) or lower(*args))
    given = task["rows"] | SETTINGS | {"model": checkpoint("sentence", 2)}
    run = jaxst.train(task["config"], **given, out=tmp_path / "whole")
    kept, calls[:] = len(calls), []
    probes = toy.texts(task["rows"]["test"])
    right = np.equal(run.model.predict(probes), [label for _, label in task["rows"]["test"]])
    assert right.mean() == pytest.approx(run.metrics["test"]["accuracy"])

    interrupt(task["config"], tmp_path / "broken", 2, **given)
    assert len(calls) == kept
    jaxst.train(task["config"], **given, out=tmp_path / "broken")
    assert len(calls) == 2 * kept  # The resumed run computed each of them once more.
    assert_unbroken(tmp_path / "broken", tmp_path / "whole", resumed_from=2)


def test_a_run_on_stored_embeddings_passes_through_the_frozen_layers_once(
    task, checkpoint, tmp_path, monkeypatch
):
    calls, lower = [], frozen._lower
    monkeypatch.setattr(frozen, "_lower", lambda *args: calls.append(1) or lower(*args))
    given = task["rows"] | SETTINGS | {"model": checkpoint("sentence", 2)}
    jaxst.train(task["config"], **given, out=tmp_path)
    once, calls[:] = len(calls), []
    jaxst.train(task["config"], **given, embeddings_from=tmp_path)
    assert 0 < len(calls) <= once


def test_the_audit_of_a_large_pool_keeps_no_frozen_outputs(task, checkpoint, monkeypatch):
    stores, run = [], frozen.FrozenOutputs.run
    monkeypatch.setattr(frozen.FrozenOutputs, "run", lambda *a: stores.append(a[0]) or run(*a))
    given = task["rows"] | SETTINGS | {"model": checkpoint("sentence", 2), "auto.pool_rows": 60}
    jaxst.train(task["config"], **given)
    assert 60 in (sizes := {len(name[0]) for name in stores[-1]._kept})
    assert max(sizes) == 60


def test_more_trained_layers_take_a_lower_rate_and_the_head_takes_the_same(task_files, checkpoint):
    def optimizer(**given):
        usual = {"model": checkpoint("sentence", 3), "optimizer.learning_rate": None}
        return dry_run(task_files["config"], SETTINGS, usual, given).config.optimizer

    top, whole = optimizer(), optimizer(effort="thorough")
    assert (top.freeze_layers, whole.freeze_layers) == (2, 0)
    assert top.head_learning_rate == top.learning_rate > 2 * whole.learning_rate
    assert optimizer(auto={"contrastive": False}).head_learning_rate > 10 * top.learning_rate


def test_plenty_of_labels_train_every_layer(task_files, checkpoint, tmp_path):
    many = toy.write_csv(tmp_path / "many.csv", toy.rows(1100, 5))
    given = {"model": checkpoint("sentence", 3), "labeled": many}
    assert dry_run(task_files["config"], SETTINGS, given).config.optimizer.freeze_layers == 0


def test_a_fine_tuned_start_keeps_its_soft_targets(task_files):
    methods = (dry_run(task_files["config"], SETTINGS | {"finetune.steps": n}) for n in (None, 6))
    assert [setup.job.method.contrastive for setup in methods] == [True, False]


def test_pairs_with_a_none_class_train_every_layer_against_prototypes(checkpoint, tmp_path):
    rows = [(text, "w1 w2", label) for text, label in toy.rows(60, 0)]
    labeled = toy.write_csv(tmp_path / "few.csv", rows[:15], ["text_a", "text_b", "label"])
    pool = toy.write_csv(tmp_path / "pool.csv", [r[:2] for r in rows[15:]], ["text_a", "text_b"])
    given = {"model": checkpoint("sentence", 3), "labeled": labeled, "unlabeled": pool}
    job = dry_run(given, {"none_class": "other"}).job
    assert (job.method.contrastive, job.optimizer.freeze_layers) == (True, 0)
    assert job.optimizer.head_learning_rate == job.optimizer.learning_rate


def test_a_voted_row_is_trained_as_its_vote_and_weighted_by_how_likely_that_is():
    evidence, truth = world()
    is_voted = np.arange(POOL) % 2 == 0
    votes = np.eye(3)[np.append(evidence.anchors.labels, truth)][:, None]
    votes[18:] *= is_voted[:, None, None]
    evidence, task = evidence._replace(votes=votes), task_of(evidence, sources=1)
    state = review(evidence, task)
    plan = Auto().plan(state, task, 1, evidence.measures, jax.random.key(0))[1]
    guessed = state.targets.argmax(axis=1)
    np.testing.assert_array_equal(plan.labels[~is_voted], guessed[~is_voted])
    assert np.mean(plan.labels[is_voted] == truth[is_voted]) > 0.99
    assert plan.weights[plan.labels != guessed].max() < np.median(plan.weights)
    far = state._replace(is_far=np.ones(POOL, bool))
    plan = Auto().plan(far, task, 1, evidence.measures, jax.random.key(0))[1]
    np.testing.assert_array_equal(plan.labels, guessed)


@pytest.mark.parametrize(
    ("counts", "is_followed"),
    [
        ([300, 2, 40, 100], False),
        ([300, 20, 40, 100], True),
        ([300, 40, 2, 100], True),
        ([461, 0, 40, 500], True),
    ],
)
def test_votes_that_only_empty_a_rarer_class_are_not_followed(counts, is_followed):
    guessed, voted = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    votes = VoteFindings(np.full((len(voted), 2), 0.5), np.eye(2)[voted], np.ones(1, bool))
    expected = voted if is_followed else np.maximum(voted, guessed)
    np.testing.assert_array_equal(drawing.voted_labels(guessed, votes), expected)
