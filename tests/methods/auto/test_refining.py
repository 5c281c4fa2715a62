"""Pseudo-labels on made-up embeddings, where the right answer is known."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import softmax

from jaxst import labeler
from jaxst.methods import Auto, Evidence, Task
from jaxst.methods.auto.drawing import odds_by_class
from jaxst.methods.auto.guard import Alarm
from jaxst.training.probe import head_logits
from tests.methods.auto.worlds import (
    CENTRES,
    CLASSES,
    POOL,
    WIDTH,
    accuracy,
    blank_params,
    points,
    probed,
    review,
    task_of,
    world,
)


def test_the_pool_lifts_accuracy_from_the_labels_towards_the_best_possible():
    def accuracies(evidence, truth):
        start, ideal = evidence.measures["logits"], evidence.measures["embeddings"][:, :CLASSES]
        return [accuracy(scores, truth) for scores in (start, review(evidence).pool.logits, ideal)]

    start, refined, best = np.mean([accuracies(*world(seed=seed)) for seed in range(5)], axis=0)
    assert refined - start > (best - start) / 2 > 0.04


def test_the_shares_of_a_skewed_pool_are_estimated_from_equal_labels():
    evidence, truth = world((0.7, 0.15, 0.15), counts=(16, 16, 16))
    state, forced = review(evidence), review(evidence, task_of(evidence, prior=(1 / 3,) * 3))
    assert state.prior[0] > 0.5
    assert accuracy(state.targets, truth) > accuracy(forced.targets, truth) + 0.05


@pytest.mark.parametrize("shares", [(0.7, 0.15, 0.15), (1 / 3,) * 3])
def test_the_estimated_shares_approach_the_truth_with_more_labels(shares):
    def error(count):
        priors = [review(world(shares, (count,) * 3, seed)[0]).prior for seed in range(4)]
        return np.abs(np.subtract(priors, shares)).mean()

    assert error(60) < min(error(6), 0.05)


def test_unequal_label_counts_are_evidence_of_the_shares_only_if_the_pool_agrees():
    faint = CENTRES / 3
    sampled = review(world((0.8, 0.1, 0.1), counts=(32, 4, 4), centres=faint)[0])
    assert sampled.prior[0] == pytest.approx(0.8, abs=0.12)
    lopsided = review(world(counts=(100, 8, 8))[0])
    assert lopsided.prior[0] < 0.5


def test_one_label_against_many_claims_no_calibration_and_no_certainty():
    state = review(world((0.5, 0.5), counts=(1, 200))[0])
    assert np.mean(state.pool.logits.argmax(axis=1) == 0) > 0.15
    assert not state.calibrated
    assert softmax(state.pool.logits, axis=1).max(axis=1).mean() < 0.9


def test_a_given_prior_sets_the_shares():
    evidence, _ = world()
    state = review(evidence, task_of(evidence, prior=(0.6, 0.3, 0.1)), smoothing=0, guard=False)
    answers = np.bincount(state.pool.logits.argmax(axis=1)) / POOL
    # The probabilities have these shares, and a rare class wins fewer rows than its probability.
    np.testing.assert_allclose(answers, [0.6, 0.3, 0.1], atol=0.05)


def test_a_class_that_the_pool_lacks_is_not_forced_onto_it():
    evidence, truth = world((0.5, 0.5, 0.0), counts=(12, 12, 12))
    found, start = review(evidence).pool.logits, evidence.measures["logits"]
    assert np.mean(found.argmax(axis=1) == 2) < 0.7 * np.mean(start.argmax(axis=1) == 2)
    assert accuracy(found, truth) > accuracy(start, truth)


def test_a_class_that_the_pool_lacks_is_still_found_in_new_texts():
    evidence, _ = world((0.5, 0.5, 0.0), counts=(12, 12, 12))
    new = points(np.full(500, 2), np.random.default_rng(1))
    assert accuracy(head_logits(review(evidence).kept["head"], new), 2) > 0.5


@pytest.mark.parametrize("noise", [0.0, 0.05], ids=["exact", "near"])
def test_repeats_count_once(noise):
    evidence, _ = world()
    pool, rng = evidence.measures["embeddings"], np.random.default_rng(1)
    copies = (pool[0] + noise * rng.normal(size=(3000, WIDTH))).astype("f")
    state = review(probed(*evidence.anchors[:2], np.concatenate([pool, copies])))
    assert state.findings().figures["repeats"] == 3000
    np.testing.assert_allclose(state.targets[:POOL], review(evidence).targets, atol=1e-4)


def test_a_pool_of_repeats_keeps_the_start_and_does_not_calibrate_it_on_that_pool():
    evidence, _ = world(counts=(12, 12, 12))
    start = {"head": {"kernel": np.eye(WIDTH, CLASSES, dtype="f"), "bias": np.zeros(CLASSES, "f")}}

    def kept(rows):
        repeated = probed(*evidence.anchors[:2], np.tile(rows, (50, 1)))
        method, task = Auto(), task_of(repeated, prior=(1 / 3,) * 3)
        state, _ = method.review(method.init(task, start, None), task, 1, repeated, start)
        assert state.alarm == Alarm.REPEATS
        return state.kept["head"]["kernel"]

    pool = evidence.measures["embeddings"]
    np.testing.assert_allclose(kept(pool[:4]), kept(5 * pool[4:8]))


def test_the_start_is_kept_if_the_labeler_clearly_loses_to_it(monkeypatch):
    evidence, truth = world(counts=(12, 12, 12))
    gather = labeler.gather_evidence
    monkeypatch.setattr(
        labeler,
        "gather_evidence",
        lambda n, names, y, **rest: gather(n, names, (y + 1) % 3, **rest),
    )
    assert accuracy(review(evidence, guard=False).pool.logits, truth) < 0.2
    state = review(evidence)
    assert state.alarm == Alarm.WORSE_HELD_OUT
    assert accuracy(state.pool.logits, truth) == accuracy(evidence.measures["logits"], truth)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_with_one_label_in_a_random_sample_is_answered(seed):
    evidence, truth = world((0.9, 0.1), counts=(49, 1), seed=seed, centres=1.5 * CENTRES[:2])
    answers = review(evidence).pool.logits.argmax(axis=1)
    assert not np.any(evidence.measures["logits"].argmax(axis=1)[truth == 0])
    assert np.mean(answers[truth == 1]) > 0.6
    assert np.mean(answers == truth) > 0.9


def test_a_teachers_rare_classes_do_not_grow_into_the_common_one():
    evidence, truth = world((0.8, 0.1, 0.1))
    embeddings = evidence.measures["embeddings"]
    taught = Evidence({"embeddings": embeddings, "logits": embeddings[:, :CLASSES]})
    state = review(taught, task_of(taught, probe_c=None))
    assert accuracy(state.targets, truth) > accuracy(embeddings[:, :CLASSES], truth) - 0.02
    assert state.prior == pytest.approx([0.8, 0.1, 0.1], abs=0.12)  # The shares apply in part.


def test_misleading_descriptions_lose_their_weight_to_many_labels():
    evidence, truth = world(counts=(30, 30, 30))
    misled = review(evidence._replace(descriptions=CENTRES[[1, 2, 0]].astype("f")))
    assert accuracy(misled.targets, truth) > accuracy(review(evidence).targets, truth) - 0.01


def test_many_classes_that_lie_in_few_dimensions_are_parted():
    """A ridge regression would never predict the classes that lie between others."""
    centres = 20 * np.pad(np.random.default_rng(0).normal(size=(20, 3)), [(0, 0), (0, WIDTH - 3)])
    evidence, truth = world((0.05,) * 20, (5,) * 20, centres=centres)
    assert (
        accuracy(
            review(evidence, task_of(evidence, sentence_encoder=False), guard=False).targets, truth
        )
        > 0.85
    )


def test_descriptions_count_as_evidence():
    evidence, truth = world()
    described = evidence._replace(descriptions=CENTRES.astype("f"))
    first_guess = {"refinements": 0, "smoothing": 0, "guard": False}
    without, with_them, ignored = (
        accuracy(review(e, **first_guess, descriptions=used).targets, truth)
        for e, used in ((evidence, True), (described, True), (described, False))
    )
    assert with_them > without == ignored


def test_rows_that_say_nothing_of_their_labels_are_scored_near_chance():
    evidence, _ = world(counts=(20, 20, 20))
    noise = np.random.default_rng(1).normal(size=(60, WIDTH)).astype("f")
    state = review(probed(noise, evidence.anchors.labels, evidence.measures["embeddings"]))
    assert max(state.accuracy, state.start_accuracy) < 0.5


def test_labels_picked_for_being_hard_do_not_lower_the_estimate():
    evidence, _ = world(counts=(15, 15, 15))
    (known, labels, _), pool = evidence.anchors, evidence.measures["embeddings"]
    hard = np.random.default_rng(1).normal(size=(45, WIDTH)).astype("f") + CENTRES.mean(
        0, dtype="f"
    )
    both = probed(np.concatenate([known, hard]), np.tile(labels, 2), pool)
    marked = review(both._replace(picked=np.arange(90) >= 45))
    assert review(both).accuracy + 0.15 < marked.accuracy
    assert marked.accuracy == pytest.approx(review(evidence).accuracy, abs=0.1)


def test_the_head_is_as_sure_as_it_was_found_to_be_accurate():
    evidence, _ = world()
    new = points(np.arange(6000) % CLASSES, np.random.default_rng(1))

    def gap(state):
        confidence = softmax(head_logits(state.kept["head"], new), axis=1).max(axis=1)
        return abs(confidence.mean() - state.accuracy)

    assert gap(review(evidence)) < 0.02 < gap(review(evidence, calibrate=False))


@pytest.mark.parametrize("change", [{"k": 3}, {"smoothing": 0.1}, {"refinements": 1}], ids=str)
def test_an_option_changes_the_pseudo_labels(change):
    evidence, _ = world()
    assert np.abs(review(evidence, **change).targets - review(evidence).targets).max() > 0.02


def test_earlier_pseudo_labels_count_after_a_round():
    evidence, truth = world()
    first, task, blank = review(evidence), task_of(evidence), blank_params(evidence)
    moved = evidence.measures | {"embeddings": points(truth, np.random.default_rng(1))}
    later = evidence._replace(measures=moved)
    kept, mixed, latest = (Auto(m=m).review(first, task, 2, later, blank)[0] for m in (0, 0.5, 1))
    np.testing.assert_allclose(kept.targets, first.targets, atol=1e-2)
    assert np.mean(latest.targets.argmax(1) != first.targets.argmax(1)) > 0.1
    # The two sets of embeddings have their own noise, so together they are right more often.
    alone = max(accuracy(state.targets, truth) for state in (first, latest))
    assert accuracy(mixed.targets, truth) > alone + 0.03


def test_the_draw_favours_sure_rows_and_the_weights_follow_confidence():
    evidence, truth = world()
    state, task = review(evidence), Task(CLASSES, 18, POOL)

    def plan(**options):
        method = dataclasses.replace(Auto(drawn_rows=200), **options)
        return method.plan(state, task, 1, evidence.measures, jax.random.key(0))[1]

    chosen, weights = np.asarray(plan().chosen), np.asarray(plan().weights)
    confidence, right = state.targets.max(axis=1), state.targets.argmax(axis=1) == truth
    assert chosen.sum() == 200
    assert confidence[chosen].mean() > confidence[~chosen].mean()
    assert weights[right].mean() > weights[~right].mean()
    assert plan(c_bar=0.2).weights.mean() < weights.mean() - 0.1
    assert plan(rounds=0) is None


def test_a_rare_class_is_drawn_although_its_rows_are_the_least_sure():
    evidence, _ = world()
    targets = np.where(np.arange(POOL)[:, None] < 30, [0.4, 0.6, 0], [0.95, 0.05, 0])
    state = review(evidence).with_targets(np.arange(POOL), targets)
    task, key = Task(CLASSES, 18, POOL), jax.random.key(0)
    chosen = np.asarray(Auto(drawn_rows=200).plan(state, task, 1, evidence.measures, key)[1].chosen)
    assert chosen[:30].mean() > chosen[30:].mean()


def test_each_class_gets_odds_by_the_root_of_its_size_and_favours_its_sure_rows():
    odds = odds_by_class(np.array([0.1, 0.2, 0.3, 0.8, 0.9]), np.array([0, 0, 0, 1, 1]))
    np.testing.assert_allclose([odds[:3].sum(), odds[3:].sum()], np.sqrt([3, 2]), rtol=1e-5)
    assert odds[0] > odds[1] > odds[2]
    assert odds[3] > odds[4]
