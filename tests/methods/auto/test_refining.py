"""Pseudo-labels on made-up embeddings, where the right answer is known."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import chi2

from jaxst.methods import Anchors, Auto, Evidence, Task
from jaxst.methods.auto import guessing, heads, labeling, refinement
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.guessing import fit_towards_names, guesser, word_emphasis
from jaxst.methods.auto.method import odds_by_class
from jaxst.methods.auto.space import build_space
from jaxst.methods.auto.view import View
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

    assert error(60) < error(6) / 2


def test_unequal_label_counts_are_evidence_of_the_shares_only_if_the_pool_agrees():
    faint = CENTRES / 3
    sampled = review(world((0.8, 0.1, 0.1), counts=(32, 4, 4), centres=faint)[0])
    assert sampled.prior[0] > 0.7
    lopsided = review(world(counts=(100, 8, 8))[0])
    assert lopsided.prior[0] < 0.5


def test_one_label_against_many_claims_no_calibration_and_no_certainty():
    state = review(world((0.5, 0.5), counts=(1, 200))[0])
    assert state.prior == pytest.approx([0.5, 0.5])
    assert not state.calibrated
    assert softmax(state.pool.logits, axis=1).max(axis=1).mean() < 0.9


def test_a_given_prior_sets_the_shares():
    evidence, _ = world()
    state = review(evidence, task_of(evidence, prior=(0.6, 0.3, 0.1)), smoothing=0, guard=False)
    np.testing.assert_allclose(state.targets.mean(axis=0), [0.6, 0.3, 0.1], atol=0.01)


def test_a_class_that_the_pool_lacks_is_not_forced_onto_it():
    evidence, truth = world((0.5, 0.5, 0.0), counts=(12, 12, 12))
    found, start = review(evidence).pool.logits, evidence.measures["logits"]
    assert np.mean(found.argmax(axis=1) == 2) < np.mean(start.argmax(axis=1) == 2) / 2
    assert accuracy(found, truth) > accuracy(start, truth)


def test_a_class_that_the_pool_lacks_is_still_found_in_new_texts(monkeypatch):
    evidence, _ = world((0.5, 0.5, 0.0), counts=(12, 12, 12), centres=CENTRES / 2)
    new = points(np.full(500, 2), np.random.default_rng(1), CENTRES / 2)
    boosted = accuracy(head_logits(review(evidence).kept["head"], new), 2)
    monkeypatch.setattr(heads, "_LACKING_COUNT", 0)
    assert boosted > 2 * accuracy(head_logits(review(evidence).kept["head"], new), 2) > 0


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


def test_pseudo_labels_give_way_to_the_start_as_far_as_they_lose_to_it(monkeypatch):
    evidence, truth = world(counts=(12, 12, 12))
    refine = labeling.refine
    monkeypatch.setattr(labeling, "refine", lambda *args: refine(*args)[:, [1, 2, 0]])
    assert accuracy(review(evidence, guard=False).pool.logits, truth) < 0.2
    start = accuracy(evidence.measures["logits"], truth)
    assert accuracy(review(evidence).pool.logits, truth) > start - 0.01


@pytest.mark.parametrize("is_scale", [True, False])
def test_classes_on_one_scale_are_found_and_cut_into_intervals(is_scale, monkeypatch):
    steps = np.outer([1, -2, 0, 2, -1], np.eye(WIDTH)[0])  # The classes are not in their order.
    centres = 2 * (steps if is_scale else np.eye(WIDTH)[:5])
    worlds = [world((0.2,) * 5, (8,) * 5, seed, centres) for seed in range(3)]

    def score():
        return np.mean([accuracy(review(seen).targets, truth) for seen, truth in worlds])

    with_scale = score()
    monkeypatch.setattr(labeling.ordering, "find_scale", lambda *args: None)
    assert with_scale > score() + 0.05 if is_scale else with_scale == score()


def test_a_teachers_shares_keep_rare_classes_from_growing_into_the_common_one():
    evidence, truth = world((0.8, 0.1, 0.1))
    embeddings = evidence.measures["embeddings"]
    view = View(embeddings, embeddings[:, :CLASSES], np.zeros(0, int), np.zeros(0, bool))
    rules = refinement.Rules(6, 10, 0.5, 0.8, np.full(CLASSES, 1 / CLASSES))
    found = labeling.from_teacher(view, rules, linear_head=True)
    shares = np.sqrt(np.bincount(view.logits.argmax(axis=1)) + 1)
    late = refinement.refine(view.space(10), view.logits, view.labels, rules._replace(prior=shares))
    assert accuracy(found.targets, truth) > accuracy(late, truth) + 0.01
    assert found.prior == pytest.approx([0.8, 0.1, 0.1], abs=0.06)


def test_descriptions_count_as_evidence():
    evidence, truth = world()
    described = evidence._replace(descriptions=CENTRES.astype("f"))
    first_guess = {"refinements": 0, "smoothing": 0, "guard": False}
    without, with_them, ignored = (
        accuracy(review(e, **first_guess, descriptions=used).targets, truth)
        for e, used in ((evidence, True), (described, True), (described, False))
    )
    assert with_them > without == ignored


def test_meaningless_descriptions_lose_their_weight_to_many_labels():
    rng, labels = np.random.default_rng(0), np.arange(300) % CLASSES
    features, names = points(labels, rng, 3 * CENTRES) / 8, np.eye(WIDTH, dtype="f")[[1, 2, 0]]
    scales = np.ones(WIDTH, "f")
    misled, plain = (fit_towards_names(features, labels, n, scales)[0] for n in (names, 0 * names))
    np.testing.assert_allclose(misled, plain, atol=0.01)


def test_the_first_guess_parts_many_classes_that_lie_in_few_dimensions():
    """A ridge regression would never predict the classes that lie between others."""
    rng, truth = np.random.default_rng(0), np.arange(600) % 20
    features = rng.normal(0, 0.05, (600, 3)) + rng.normal(size=(20, 3))[truth] * [3, 1, 1]
    space = build_space(features.astype("f"), np.zeros((20, 3), "f"), 10)
    scores = guesser(space, truth[:200], None, 0.5)(np.ones(200, bool)).scores
    assert accuracy(scores[200:], truth[200:]) > 0.8


def test_a_words_emphasis_is_its_excess_chi_squared():
    rng, labels = np.random.default_rng(0), np.repeat(range(3), (30, 20, 10))
    has_word = rng.random((60, 40)) < rng.random((3, 40))[labels] ** 2
    expected = np.clip(chi2(has_word, labels)[0] / 2 - 1, 1, 5)
    assert {1, 5} < set(expected)
    np.testing.assert_allclose(word_emphasis(has_word, labels), expected, rtol=1e-4)


def test_a_token_of_every_text_is_not_emphasised_for_the_texts_lengths(monkeypatch):
    labels, factors = np.repeat([0, 1], 8), []
    tokens = [np.append(0, 100 * (i + 1) + np.arange(3 + 20 * c)) for i, c in enumerate(labels)]
    embeddings = points(labels, np.random.default_rng(0))
    monkeypatch.setattr(
        guessing, "word_emphasis", lambda *given: factors.append(word_emphasis(*given)) or 1
    )
    space = build_space(embeddings, np.zeros((2, WIDTH), "f"), k=0)
    guessing.guesser(space, labels, tokens, 0.0)(np.ones(16, bool))
    assert factors[0].max() == 1


def marked_by_a_word(seed):
    """Token 0 marks class 1. The embeddings hardly show that, and form two unrelated clusters."""
    rng = np.random.default_rng(seed)
    truth = np.concatenate([np.repeat([0, 1], 8), rng.integers(2, size=POOL)])
    embeddings = points(rng.integers(2, size=len(truth)), rng, 3 * CENTRES)
    embeddings[:, -1] += truth
    tokens = [
        np.append(rng.integers(2, 200, 12), 1 - label * (rng.random() < 0.9)) for label in truth
    ]
    view = View(embeddings, np.zeros((len(truth), 2)), truth[:16], np.zeros(16, bool), tokens)
    return view, truth[16:]


@pytest.mark.parametrize(
    "without", [(guessing, "_MOST_EMPHASIS", 1), (refinement, "_WORD_ANCHORING", 0)]
)
def test_emphasis_and_anchoring_each_help_a_class_that_one_word_marks(without, monkeypatch):
    def mean_accuracy():
        rules = refinement.Rules(6, 10, 0.5, 0.8, np.full(2, 0.5))
        return np.mean(
            [
                accuracy(labeling.from_probe(view, rules, 30.0, blend=False).targets, truth)
                for view, truth in map(marked_by_a_word, range(5))
            ]
        )

    whole = mean_accuracy()
    monkeypatch.setattr(*without)
    assert whole > mean_accuracy() + 0.05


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


def test_the_saved_head_is_calibrated_for_new_rows_and_not_for_those_it_was_fitted_to():
    classes, rng = 20, np.random.default_rng(0)

    def made(count):
        labels = np.arange(count, dtype="i") % classes
        return points(labels, rng, 4 * np.eye(200)[:classes]), labels

    (pool, truth), (known, labels), (new, _) = made(POOL), made(40), made(4000)
    measures = {"logits": pool[:, :classes], "embeddings": pool}
    evidence = Evidence(measures, Anchors(known, labels, known[:, :classes]))
    task, method, blank = task_of(evidence), Auto(), blank_params(evidence)
    state = method.init(task, blank, None)._replace(
        targets=np.eye(classes, dtype="f")[truth], prior=np.full(classes, 0.05), accuracy=0.7
    )
    state, for_training = method.review(state, task, 2, evidence, blank)

    def confidence(params, rows):
        return softmax(head_logits(params["head"], rows), axis=1).max(axis=1).mean()

    target = 0.7 / (0.7 + 0.85 * 0.3)
    # The head that measures the difference has a fifth fewer rows, so it overstates it a little.
    assert target <= confidence(method.final_params(state, blank), new) < target + 0.03
    assert confidence(for_training, new) < target - 0.06
    assert confidence(for_training, pool) == pytest.approx(target, abs=1e-3)


def test_earlier_pseudo_labels_count_after_a_round():
    evidence, _ = world()
    first, task, blank = review(evidence), task_of(evidence), blank_params(evidence)
    latest, mixed = (Auto(m=m).review(first, task, 2, evidence, blank)[0].targets for m in (1, 0.6))
    np.testing.assert_array_equal(latest.argmax(1), evidence.measures["logits"].argmax(1))
    np.testing.assert_allclose(mixed, 0.6 * latest + 0.4 * first.targets, atol=1e-5)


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
    assert chosen[:30].mean() == pytest.approx(200 / POOL, rel=0.5)


def test_each_class_keeps_its_share_of_the_odds_and_favours_its_sure_rows():
    odds = odds_by_class(np.array([0.1, 0.2, 0.3, 0.8, 0.9]), np.array([0, 0, 0, 1, 1]))
    np.testing.assert_allclose([odds[:3].sum(), odds[3:].sum()], [3, 2], rtol=1e-5)
    assert odds[0] > odds[1] > odds[2]
    assert odds[3] > odds[4]


def test_the_discriminant_is_scikit_learns():
    rng, labels = np.random.default_rng(0), np.arange(300) % CLASSES
    embeddings = points(labels, rng) @ rng.normal(size=(WIDTH, WIDTH)).astype("f")
    space = build_space(embeddings, np.zeros((CLASSES, WIDTH), "f"), k=0)
    logits = refinement._discriminant(space, np.eye(CLASSES, dtype="f")[labels], np.ones(300))
    within = LinearDiscriminantAnalysis(store_covariance=True).fit(space.features, labels)
    sphere = space.variances.mean() * np.eye(WIDTH)
    kernel = np.linalg.solve((within.covariance_ + sphere) / 2, within.means_.T)
    expected = space.features @ kernel - np.sum(within.means_.T * kernel, axis=0) / 2
    np.testing.assert_allclose(logits, expected, atol=1e-3)
