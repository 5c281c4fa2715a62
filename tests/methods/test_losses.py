"""Each method's loss against its formula, on a model that returns given logits."""

import numpy as np
import pytest

from jaxst.methods import Batch, Gnc, Nest, Outputs, SelfTraining, Task

# Two texts and an empty slot. The student gives the labels 0.95 and 0.6.
DRAWN, LABELED = np.array([[0.95, 0.05], [0.6, 0.4], [1e-9, 1]]), np.array([[0.5, 0.5]] * 3)
LOSSES, WEIGHTS = -np.log([0.95, 0.6]), np.array([1.0, 0.25])


def batch(probs, weights):
    """The logits travel in `ids`."""
    return Batch(
        np.log(probs)[None],
        *[None] * 3,
        index=np.array([[0, 1, -1]]),
        labels=np.zeros((1, 3), int),
        weights=np.array([[*weights, 0]]),
        share=np.array([[0.5, 0.5, 0]]),
        place=None,
    )


class Echo:
    def together(self, *batches, key):
        return [Outputs(batch.ids, None) for batch in batches]


def loss_of(method, state=None, labeled=False):
    batches = {"drawn": batch(DRAWN, WEIGHTS)}
    if labeled:
        batches["labeled"] = batch(LABELED, [1, 1])
    return method.loss(Echo(), state, batches, None, None)


@pytest.mark.parametrize(("gamma", "counted"), [(0.9, [1, 0]), (0.5, [1, 1]), (0.99, [0, 0])])
def test_nest_counts_a_drawn_row_only_above_gamma(gamma, counted):
    loss, metrics = loss_of(Nest(gamma=gamma, lam=0.3), labeled=True)
    expected = 0.3 * np.log(2) + 0.7 * np.mean(counted * WEIGHTS * LOSSES)
    assert loss == pytest.approx(expected, abs=1e-6)
    assert metrics["passed"] == np.mean(counted)


def test_nest_warns_when_hardly_a_row_passes():
    assert "Lower nest.gamma" in Nest().advice({"passed": 0.01})
    assert Nest().advice({"passed": 0.5}) is None


@pytest.mark.parametrize("kind", [Gnc, SelfTraining])
def test_pseudo_labels_are_weighted_and_given_labels_are_not(kind):
    guessed = np.mean(WEIGHTS * LOSSES)
    assert loss_of(kind())[0] == pytest.approx(guessed, abs=1e-6)
    mixed, _ = loss_of(kind(lam=0.3), labeled=True)
    assert mixed == pytest.approx(0.3 * np.log(2) + 0.7 * guessed, abs=1e-6)


@pytest.mark.parametrize("kind", [Gnc, SelfTraining])
def test_batch_sizes_and_lam_of_zero_leaves_the_labels_out(kind):
    sizes = {"batch_size": 5, "labeled_batch_size": 3}
    assert kind(**sizes).batch_sizes(Task(2, 9, 9)) == {"drawn": 5, "labeled": 3}
    assert kind(**sizes, lam=0).batch_sizes(Task(2, 9, 9)) == {"drawn": 5}
    assert kind(**sizes).batch_sizes(Task(2, 0, 9)) == {"drawn": 5}


@pytest.mark.parametrize("kind", [Gnc, SelfTraining])
def test_the_confidence_penalty_is_mrkld(kind):
    smoothing = -np.log(DRAWN[:2]).mean(axis=1)
    loss, _ = loss_of(kind(confidence_penalty=0.1))
    assert loss == pytest.approx(np.mean(WEIGHTS * (LOSSES + 0.1 * smoothing)), abs=1e-6)


def test_squared_gnc_trains_on_the_squared_residual():
    state = Gnc().init(Task(2, 0, 2), {}, None)
    state = state._replace(schedule=state.schedule._replace(eps=0.1))
    loss, _ = loss_of(Gnc(squared=True), state)
    assert loss == pytest.approx(np.mean(WEIGHTS * (LOSSES - 0.1) ** 2), abs=1e-6)
