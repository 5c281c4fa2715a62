"""Pseudo-labels on made-up embeddings, where the right answer is known."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from jaxst.methods import Anchors, Auto, Evidence, Folds, Outputs, Task
from jaxst.methods.auto import calibration, refining

CLASSES, WIDTH, POOL, LABELED = 3, 24, 600, 18
CENTRES = 2.2 * np.eye(WIDTH)[:CLASSES]
BLANK = {"head": {"kernel": np.zeros((WIDTH, CLASSES), "f"), "bias": np.zeros(CLASSES, "f")}}


def points(labels, rng):
    return (CENTRES[labels] + rng.normal(size=(len(labels), WIDTH))).astype("f")


def world(shares=(1 / 3,) * 3, seed=0):
    """Evidence in which the model is the class means of the labeled rows, and the pool's truth."""
    rng = np.random.default_rng(seed)
    truth, labels = rng.choice(CLASSES, POOL, p=shares), np.arange(LABELED, dtype="i") % CLASSES
    pool, known = points(truth, rng), points(labels, rng)
    assigned = np.arange(LABELED) // CLASSES % 3

    def model(rows):
        return np.stack([known[rows & (labels == c)].mean(0) for c in range(CLASSES)], axis=1)

    def by_fold(seen):
        return Outputs(
            np.stack([seen @ model(assigned != f) for f in range(3)]), np.stack([seen] * 3)
        )

    kernel = model(assigned >= 0)
    measures = {"logits": pool @ kernel, "embeddings": pool}
    folds = Folds(assigned, by_fold(known), by_fold(pool))
    return Evidence(measures, Anchors(known, labels, known @ kernel), folds=folds), truth


def review(evidence, prior=None, **options):
    method, task = Auto(**options), Task(CLASSES, LABELED, POOL, prior)
    return method.review(method.init(task, BLANK, None), task, 1, evidence, BLANK)[0]


def test_the_pool_lifts_accuracy_from_the_labels_towards_the_best_possible():
    evidence, truth = world()
    best = np.mean(evidence.measures["embeddings"][:, :CLASSES].argmax(axis=1) == truth)
    start = np.mean(evidence.measures["logits"].argmax(axis=1) == truth)
    refined = np.mean(review(evidence).pool.logits.argmax(axis=1) == truth)
    assert start + 0.05 < best - 0.04 < refined


def test_a_skewed_pool_is_not_forced_into_equal_shares():
    evidence, truth = world((0.7, 0.15, 0.15))
    state, forced = review(evidence, guard=False), review(evidence, (1 / 3,) * 3, guard=False)
    assert np.mean(state.labels == truth) > np.mean(forced.labels == truth) + 0.1
    assert state.prior[0] > 0.5


def test_shares_are_believed_only_as_far_as_the_labels_can_show_them():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 3000, p=[0.6, 0.3, 0.1])
    # The exact posterior of unit Gaussians, under equal shares.
    probabilities = softmax(2.2 * points(truth, rng)[:, :CLASSES], axis=1)
    many, few = (calibration.estimate_prior(probabilities, np.full(3, n)) for n in (100, 1))
    np.testing.assert_allclose(many, [0.6, 0.3, 0.1], atol=0.03)
    np.testing.assert_allclose(few, 1 / 3, atol=1e-6)


def test_a_given_prior_sets_the_shares():
    state = review(world()[0], (0.6, 0.3, 0.1), smoothing=0, guard=False)
    np.testing.assert_allclose(state.targets.mean(axis=0), [0.6, 0.3, 0.1], atol=0.01)


def test_descriptions_count_as_evidence():
    evidence, truth = world()
    described = evidence._replace(descriptions=CENTRES.astype("f"))
    first_guess = {"refinements": 0, "smoothing": 0}
    without, with_them, ignored = (
        np.mean(review(e, **first_guess, descriptions=used).labels == truth)
        for e, used in ((evidence, True), (described, True), (described, False))
    )
    assert with_them > without == ignored


def test_a_held_out_rows_label_has_no_say_in_its_own_probabilities():
    evidence, _ = world()
    rows = [0, 1, 2]  # One of each class, all held out together in fold 0.
    # With blank logits, swapping labels leaves the folds' accuracy, and so the temperature, alone.
    labeled = evidence.folds.labeled._replace(logits=0 * evidence.folds.labeled.logits)
    evidence = evidence._replace(folds=evidence.folds._replace(labeled=labeled))
    before = review(evidence).held_out[1]  # The probabilities after self-training.

    labels = evidence.anchors.labels.copy()
    labels[rows] = [1, 2, 0]
    moved = labeled.embeddings.copy()
    moved[1:, rows] += 5  # As if the other folds, and so the average model, had memorised them.
    anchors = evidence.anchors._replace(embeddings=moved[1], labels=labels)
    folds = evidence.folds._replace(labeled=labeled._replace(embeddings=moved))
    measures = evidence.measures | {"embeddings": evidence.measures["embeddings"][:, ::-1]}
    after = review(Evidence(measures, anchors, folds=folds)).held_out[1]
    np.testing.assert_allclose(after[rows], before[rows], atol=1e-5)
    others = np.flatnonzero(folds.assigned == 0)[len(rows) :]
    assert np.abs(after - before)[others].max() > 0.01


def test_rows_that_say_nothing_of_their_labels_are_scored_near_chance():
    evidence, _ = world()
    noise = np.random.default_rng(1).normal(size=evidence.anchors.embeddings.shape).astype("f")
    labeled = Outputs(np.stack([noise[:, :CLASSES]] * 3), np.stack([noise] * 3))
    state = review(evidence._replace(folds=evidence.folds._replace(labeled=labeled)))
    assert max(state.accuracy, state.start_accuracy) < 0.6


def test_the_head_is_as_sure_as_it_was_found_to_be_accurate():
    evidence, _ = world()
    new = points(np.arange(6000) % CLASSES, np.random.default_rng(1))

    def gap(state):
        logits = new @ state.kept["head"]["kernel"] + state.kept["head"]["bias"]
        return abs(softmax(logits, axis=1).max(axis=1).mean() - state.accuracy)

    assert gap(review(evidence)) < 0.02 < gap(review(evidence, calibrate=False))


@pytest.mark.parametrize("change", [{"k": 3}, {"smoothing": 0.1}, {"c_bar": 0.2}], ids=str)
def test_an_option_changes_the_pseudo_labels(change):
    evidence = world()[0]._replace(folds=None)
    assert np.abs(review(evidence, **change).targets - review(evidence).targets).max() > 0.02


def test_the_saved_head_is_calibrated_for_new_rows_and_not_for_those_it_was_fitted_to():
    classes, width, rng = 20, 200, np.random.default_rng(0)

    def made(count):
        labels = np.arange(count, dtype="i") % classes
        return (4 * np.eye(width)[labels] + rng.normal(size=(count, width))).astype("f"), labels

    (pool, truth), (known, labels), (new, _) = made(POOL), made(40), made(4000)
    blank = {"head": {"kernel": np.zeros((width, classes), "f"), "bias": np.zeros(classes, "f")}}
    task, method = Task(classes, len(labels), POOL), Auto(refinements=0)
    state = method.init(task, blank, None)._replace(
        targets=np.eye(classes, dtype="f")[truth], prior=np.full(classes, 0.05), accuracy=0.7
    )
    measures = {"logits": pool[:, :classes], "embeddings": pool}
    evidence = Evidence(measures, Anchors(known, labels, known[:, :classes]))
    state, for_training = method.review(state, task, 2, evidence, blank)

    def confidence(params):
        return softmax(new @ params["head"]["kernel"] + params["head"]["bias"], 1).max(1).mean()

    target = 0.7 / (0.7 + 0.85 * 0.3)
    assert confidence(method.final_params(state, for_training)) == pytest.approx(target, abs=0.01)
    assert confidence(for_training) < target - 0.06
    fitted = pool @ for_training["head"]["kernel"] + for_training["head"]["bias"]
    assert softmax(fitted, 1).max(1).mean() == pytest.approx(target, abs=1e-3)


def test_the_draw_favours_sure_rows_and_the_weights_follow_confidence():
    evidence, truth = world()
    method, state = Auto(drawn_rows=200), review(evidence)
    task = Task(CLASSES, LABELED, POOL)
    plan = method.plan(state, task, 1, evidence.measures, jax.random.key(0))[1]
    chosen = np.asarray(plan.chosen)
    assert chosen.sum() == 200
    assert state.confidence[chosen].mean() > state.confidence[~chosen].mean()
    assert plan.weights[state.labels == truth].mean() > plan.weights[state.labels != truth].mean()
    assert dataclasses.replace(method, rounds=0).plan(state, task, 1, {}, None)[1] is None


def test_the_discriminant_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % CLASSES
    features = points(labels, rng) @ rng.normal(size=(WIDTH, WIDTH)).astype("f")
    kernel, bias = refining.discriminant(features, np.eye(CLASSES, dtype="f")[labels], np.ones(300))
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(features, labels)
    np.testing.assert_allclose(
        softmax(features @ kernel + bias, axis=1), theirs.predict_proba(features), atol=1e-3
    )


def test_each_class_keeps_its_own_surest_rows():
    labels = np.repeat([0, 1, 2], [400, 200, 20])
    confidence = np.random.default_rng(0).random(620) - labels
    kept = np.asarray(refining.surest(labels, confidence, 0.3, 3))
    assert np.bincount(labels[kept]).tolist() == pytest.approx([120, 60, 20], abs=1)
    assert confidence[kept & (labels == 0)].min() > confidence[~kept & (labels == 0)].max()
