"""What defines UST and CEST."""

import jax
import numpy as np
import pytest
from scipy.stats import entropy

from jaxst import JaxstError, config
from jaxst.methods import Cest, Seen, Task, Ust
from jaxst.methods.certainty import CertaintyState
from jaxst.methods.cest import graph_loss
from tests.methods import fakes

KEY, TASK = jax.random.key(0), Task(classes=2, labeled=20, pool=400)
# A quarter of the rows are of class 1, and every other row is uncertain.
MEASURES = {
    "label": (np.arange(400) >= 300).astype(int),
    "bald": np.tile(np.float32([0, 0.69]), 200),
    "variance": np.tile(np.float32([1e-4, 1e-1]), 200),
}


def planned(method, round=1, **measures):
    return method.plan(method.init(TASK, {}, KEY), TASK, round, MEASURES | measures, KEY)


def test_bald_tells_disagreement_from_mere_doubt():
    passes = np.array([[[0.5, 0.5], [0.9, 0.1]], [[0.5, 0.5], [0.1, 0.9]]])
    seen = Seen(None, np.log(passes[1]), None, np.log(passes))
    measures = jax.jit(Ust().measure)(None, seen, None)
    np.testing.assert_allclose(measures["bald"], [0, np.log(2) - entropy([0.9, 0.1])], atol=1e-6)
    np.testing.assert_allclose(measures["variance"], [0, 0.16], atol=1e-6)


def test_the_variance_is_that_of_the_pseudo_labels_probability():
    passes = np.array([[[0.1, 0.1, 0.8]], [[0.2, 0.4, 0.4]]])
    seen = Seen(None, np.log(passes[0]), None, np.log(passes))
    assert jax.jit(Ust().measure)(None, seen, None)["variance"][0] == pytest.approx(0.04, 1e-4)


def test_a_model_without_dropout_is_warned_of():
    assert Ust().advice(planned(Ust())[1].stats) is None
    assert "dropout rate" in Ust().advice(planned(Ust(), variance=np.zeros(400))[1].stats)


@pytest.mark.parametrize("kind", [Ust, Cest])
def test_each_class_gives_as_many_rows_and_mostly_certain_ones(kind):
    state, plan = planned(kind(c=5))
    assert np.bincount(plan.labels[plan.chosen]).tolist() == [50, 50]
    assert 0.6 < np.mean(MEASURES["bald"][plan.chosen] == 0) < 1
    np.testing.assert_array_equal(state.variances, MEASURES["variance"])


def test_a_round_looks_at_a_fresh_sample_of_a_large_pool():
    method = Ust(c=1, passes=3, rounds=2, epochs=4, steps=6)
    first = method.survey(method.init(TASK, {}, KEY), 1)
    state, plan = planned(method)
    second = method.survey(state, 2)
    assert (first.rows.sum(), second.rows.sum(), first.dropout_passes) == (80, 80, 3)
    assert np.any(first.rows != second.rows)
    assert np.any(first.rows != method.init(TASK, {}, jax.random.key(99)).candidates)
    assert np.all(np.array(first.rows)[plan.chosen])
    assert (plan.chosen.sum(), plan.epochs, plan.steps) == (20, 4, 6)
    assert (method.survey(state, 3), planned(method, round=3)[1]) == (None, None)


def test_a_scarce_class_gives_what_it_has_however_uncertain():
    _, plan = planned(Ust(c=15), bald=np.full(400, 1.5, np.float32))
    assert np.bincount(plan.labels[plan.chosen]).tolist() == [150, 100]


def test_ust_weights_a_row_by_the_log_of_its_inverse_variance():
    np.testing.assert_allclose(planned(Ust())[1].weights[:2], 0.1 * np.log([1e4, 10]), rtol=1e-5)
    assert Ust(batch_size=5).batch_sizes(TASK) == {"drawn": 5}


def test_one_pass_has_no_variance_and_is_refused():
    with pytest.raises(JaxstError, match=r"ust\.passes is 1"):
        config.parse({"ust.passes": 1})


@pytest.mark.parametrize("padding", [0, 2])
def test_the_graph_links_a_text_to_the_most_certain_of_its_class_and_of_the_others(padding):
    batch = fakes.batch([[1]] * 7, [0, 0, 0, 0, 1, 1, 1], slots=2, padding=padding)
    angles = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 2.0])
    variances = np.array([0.1, 0.9, 0.2, 0.3, 0.8, 0.5, 0.4, 0])  # The empty slots read the last.
    vectors = 3 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    losses = jax.jit(graph_loss)(vectors[batch.index], batch, variances[batch.index])
    d = 2 * np.sin(angles / 2)
    pull, push = np.mean(d[[2, 3]] ** 2), np.mean(np.maximum(1 - d[[5, 6]], 0) ** 2)
    assert losses[0, 0] == pytest.approx((pull + push) / 2, abs=1e-5)


def test_cest_orders_the_graph_by_the_drawn_rows_own_variances():
    model, drawn = fakes.bag(), fakes.batch([[word] for word in range(6)], [0] * 6, slots=2)
    loss = jax.jit(lambda v: Cest().loss(model, CertaintyState(None, v), {"drawn": drawn}, KEY, 0))
    variances = np.float32([0.5, 0.6, 0.1, 0.4, 0.2, 0.3])
    expected = graph_loss(model(drawn).embeddings, drawn, variances.reshape(3, 2)).mean()
    assert loss(variances)[1]["contrast"] == pytest.approx(float(expected), 1e-4)
    assert loss(variances[::-1])[1]["contrast"] != pytest.approx(float(expected), 1e-2)


def test_cest_caps_the_slope_of_the_loss_and_adds_the_graph():
    model, batches = fakes.bag(), fakes.batches(slots=3)
    p = fakes.probs(model, fakes.DRAWN)[range(4), [0, 1, 0, 1]]
    tau = float(1 / np.median(p))
    state = CertaintyState(None, np.float32([0.1, 0.2, 0.3, 0.4]))
    loss, metrics = jax.jit(Cest(tau=tau, weight=2).loss)(model, state, batches, KEY, None)
    costs = np.where(p > 1 / tau, -np.log(p), np.log(tau) + 1 - tau * p)
    assert metrics["contrast"] > 0.01
    assert loss == pytest.approx(costs.mean() + 2 * float(metrics["contrast"]), abs=1e-5)
