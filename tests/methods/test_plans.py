"""What each method decides from given measures, with no model involved."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxst import JaxstError
from jaxst.methods import Anchors, Gnc, Nest, Seen, SelfTraining, Task
from tests.methods import fakes

KEY = jax.random.key(0)
LOSSES = np.array([0.01, 0.10, 0.20, 0.69], np.float32)
GUESSES = {"label": np.array([0, 1, 1, 0]), "confidence": np.array([0.9, 0.6, 0.99, 0.7])}


def gnc_plans(method):
    task = Task(2, 0, 4)
    state = method.init(task, {}, KEY)
    for round in itertools.count(1):
        # The model changes its mind after round 1, and the pseudo-labels must not follow.
        measures = GUESSES | {"loss": LOSSES} | ({"label": np.ones(4, int)} if round > 1 else {})
        state, plan = method.plan(state, task, round, measures, KEY)
        if plan is None:
            return
        yield plan


def test_gnc_follows_the_worked_case_of_algorithm_1():
    plans = list(gnc_plans(Gnc(c_bar=0.01, alpha=1.2)))
    assert len(plans) == 10
    np.testing.assert_array_equal(plans[0].weights, 1)
    np.testing.assert_allclose(plans[1].weights, [0.992985, 0.997845, 0.964354, 0.505588], 1e-5)
    assert plans[1].stats["mu"] == pytest.approx(9522)
    assert plans[1].stats["eps"] == pytest.approx(0.067945, abs=1e-6)
    assert all(list(plan.labels) == [0, 1, 1, 0] for plan in plans)


@pytest.mark.parametrize(
    "change",
    [{"robust_cost": "gm"}, {"c_bar": 0.1}, {"c_bar": None}, {"alpha": 1.5}, {"factor": 1.4}],
    ids=str,
)
def test_gnc_options_change_the_weights(change):
    usual, changed = (list(gnc_plans(Gnc(**{"alpha": 1.2} | c))) for c in ({}, change))
    assert len(usual) != len(changed) or not np.allclose(usual[2].weights, changed[2].weights)


def test_rows_that_gnc_left_out_have_no_say_in_mu():
    second = list(gnc_plans(Gnc(threshold=0.8)))[1]
    assert list(second.chosen) == [True, False, True, False]
    assert second.stats["mu"] == pytest.approx(2 * 0.2**2 / 0.01**2)


@pytest.mark.parametrize(
    ("options", "chosen"),
    [({}, [1, 1, 1, 1]), ({"threshold": 0.8}, [1, 0, 1, 0]), ({"drop_share": 0.25}, [1, 0, 1, 1])],
)
def test_st_chooses_by_confidence(options, chosen):
    _, plan = SelfTraining(**options).plan((), Task(2, 0, 4), 1, GUESSES, KEY)
    assert list(plan.chosen) == chosen


@pytest.mark.parametrize("method", [Gnc, SelfTraining])
def test_equal_shares_undo_a_teacher_that_favours_one_class(method):
    logits = np.array([[0, 1], [0, 4], [0, 3], [0, 2]], np.float32)
    measures, task = GUESSES | {"label": np.ones(4, int), "logits": logits}, Task(2, 0, 4)
    for equal_shares, labels in ((False, [1, 1, 1, 1]), (True, [0, 1, 1, 0])):
        chosen = method(equal_shares=equal_shares)
        _, plan = chosen.plan(chosen.init(task, {}, KEY), task, 1, measures, KEY)
        assert list(plan.labels) == labels


def test_neighbours_expose_a_wrong_label_that_the_model_has_fitted():
    labels, task = np.array([0, 0, 0, 1, 1, 1, 1, 1]), Task(2, 0, 8)
    measures = {
        "label": labels,
        "confidence": np.ones(8),
        "loss": np.full(8, 0.05, np.float32),
        "logits": 8 * np.eye(2, dtype=np.float32)[labels],
        "embeddings": np.float32([0, 1, 2, 3, 10, 11, 12, 13])[:, None],
    }

    def second_weights(method):
        state, _ = method.plan(method.init(task, {}, KEY), task, 1, measures, KEY)
        return np.asarray(method.plan(state, task, 2, measures, KEY)[1].weights)

    assert np.ptp(second_weights(Gnc(robust_cost="gm"))) == 0
    weights = second_weights(Gnc(robust_cost="gm", neighbors=3))
    assert weights[3] < 0.5 < 0.9 < np.delete(weights, 3).min()


def test_a_threshold_that_no_row_reaches_is_explained():
    with pytest.raises(JaxstError, match=r"most confident has 0\.990"):
        SelfTraining(threshold=0.999).plan((), Task(2, 0, 4), 1, GUESSES, KEY)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"k": 3}, 3.632974), ({"k": 3, "beta": 0}, 3.442019), ({"k": 1}, 0.223144)],
)
def test_nest_scores_a_row_against_its_nearest_labeled_rows(options, expected):
    seen = Seen(jnp.array([0]), jnp.log(jnp.array([[0.2, 0.8]])), jnp.zeros((1, 1)), None)
    anchors = Anchors(jnp.array([[9.0], [1.0], [2.0], [3.0]]), jnp.array([1, 1, 0, 0]))
    measures = Nest(**options).measure(None, seen, anchors)
    assert measures["divergence"][0] == pytest.approx(expected, abs=1e-5)


def test_nest_averages_scores_over_rounds_and_never_draws_the_worst_row():
    method, task = Nest(c=5), Task(2, 1, 3)
    state = method.init(task, {}, KEY)
    for round, divergence in enumerate([[3.442, 1.9125, 0.9], [2.5, 1.6, 0.7]], 1):
        measures = {"divergence": np.array(divergence), "label": np.zeros(3, int)}
        state, plan = method.plan(state, task, round, measures, KEY)
    np.testing.assert_allclose(state.scores, [2.32608, 1.419, 0.636], 1e-5)
    assert list(plan.chosen) == [False, True, True]
    forgetful, _ = Nest(m=1).plan(state, task, 3, measures, KEY)
    np.testing.assert_allclose(forgetful.scores, [2.5, 1.6, 0.7], 1e-6)


def test_nest_draws_c_rows_a_label_and_favours_low_scores():
    measures = {"divergence": np.linspace(0, 1, 2000), "label": np.zeros(2000, int)}
    task = Task(2, 100, 2000)
    _, plan = Nest(c=3).plan(Nest().init(task, {}, KEY), task, 1, measures, KEY)
    assert plan.chosen.sum() == 300
    assert measures["divergence"][np.asarray(plan.chosen)].mean() < 0.4


def test_nest_can_take_the_best_rows_and_more_each_round():
    method, task = Nest(best_rows=1), Task(2, 2, 4)
    measures = GUESSES | {"divergence": LOSSES[::-1]}
    plans = [method.plan(method.init(task, {}, KEY), task, r, measures, KEY)[1] for r in (1, 2)]
    assert [np.flatnonzero(plan.chosen).tolist() for plan in plans] == [[3], [2, 3]]


def test_soft_nest_trains_on_sharpened_targets_where_the_teacher_is_sure():
    teacher = np.array([[0.9, 0.05, 0.05], [0.4, 0.3, 0.3], [0.0, 1.0, 0.0], [0.6, 0.4, 0.0]], "f")
    method, task, model = Nest(soft=True, lam=0, gamma=0.5), Task(3, 3, 4), fakes.bag()
    measures = GUESSES | {"divergence": LOSSES, "probabilities": teacher}
    state, _ = method.plan(method.init(task, {}, KEY), task, 1, measures, KEY)
    loss, metrics = method.loss(model, state, fakes.batches(), KEY, None)
    targets = teacher**2 / np.sum(teacher**2, axis=1, keepdims=True)
    expected = fakes.kl(targets, fakes.probs(model, fakes.DRAWN))[[0, 2]].sum() / 4
    assert (loss, metrics["passed"]) == pytest.approx((expected, 0.5), rel=1e-5)
