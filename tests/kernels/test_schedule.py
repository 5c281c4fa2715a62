import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxst import kernels

LOSSES = np.float32([0.30, 0.35, 0.40, 0.45, 0.50, 2.0])
NONE, ALL = np.zeros(6, bool), np.ones(6, bool)
each_schedule = pytest.mark.parametrize(
    ("cost", "c_bar"), [("sgm", 0.1), ("gm", 0.1), ("tls", 0.42), ("sgm", None)]
)


@functools.cache
def compiled(*args, **kwargs):
    schedule = kernels.gnc(*args, **kwargs)
    return schedule.init, jax.jit(schedule.update)


def run(losses, *args, mask=ALL, inliers=NONE, **kwargs):
    """Every state up to the one that is done, with the losses held still."""
    init, update = compiled(*args, **kwargs)
    n, states = len(losses), [init(len(losses))]
    while not states[-1].done:
        assert len(states) < 60
        states.append(update(np.float32(losses), states[-1], mask[:n], inliers[:n]))
    return jax.device_get(states[1:])


@pytest.mark.parametrize("alpha", [1.2, 2.0])
def test_shift_is_a_lower_confidence_bound(alpha):
    expected = LOSSES.mean() - alpha * LOSSES.std(ddof=1) / np.sqrt(6)
    assert_allclose(run(LOSSES, "sgm", 0.1, alpha=alpha)[0].eps, expected, rtol=1e-5)


def test_a_negative_shift_falls_back_to_gm():
    skewed = [0, 0, 0, 0, 0.1, 5]
    chex.assert_trees_all_close(run(skewed, "sgm", 0.1), run(skewed, "gm", 0.1))


def test_shift_follows_the_latest_losses():
    init, update = compiled("sgm", 0.1)
    first = update(LOSSES, init(6), ALL, NONE)
    second = update(LOSSES + 1, first, ALL, NONE)
    assert_allclose(second.eps - first.eps, 1, rtol=1e-5)
    assert_allclose(second.mu, first.mu / 2.8, rtol=1e-6)


@pytest.mark.parametrize(("factor", "steps"), [(2.8, 8), (10.0, 4)])
def test_gm_lowers_mu_until_it_passes_one(factor, steps):
    states = run(LOSSES, "gm", 0.1, factor=factor)
    assert_allclose([state.mu for state in states], 800 / factor ** np.arange(steps), rtol=1e-5)
    assert_allclose(states[-1].weights, kernels.sgm_weights(LOSSES, states[-1].mu, 0.1), rtol=1e-5)


def test_tls_raises_mu_until_the_weights_are_binary():
    *earlier, last = run(LOSSES, "tls", 0.42)
    first = 0.42**2 / (2 * 2.0**2 - 0.42**2)
    assert_allclose([state.mu for state in earlier], first * 2.8 ** np.arange(6), rtol=1e-5)
    assert last.weights.tolist() == [1, 1, 1, 0, 0, 0]
    assert not np.isin(earlier[-1].weights, [0, 1]).all()


def test_tls_ends_though_a_residual_sits_on_the_bound():
    last = run(np.where(LOSSES == 0.5, 0.42, LOSSES), "tls", 0.42)[-1]
    assert_allclose(last.weights[4], 0.5, atol=0.01)


def test_after_the_end_mu_rests_and_the_weights_still_follow():
    last = run(LOSSES, "gm", 0.1)[-1]
    later = compiled("gm", 0.1)[1](LOSSES[::-1], last, ALL, NONE)
    assert (later.mu, later.done, later.step) == (last.mu, True, last.step + 1)
    assert_allclose(later.weights, last.weights[::-1])


def test_done_is_final():
    last = run(LOSSES, "tls", 0.42)[-1]
    assert compiled("tls", 0.42)[1](np.full(6, 0.42, np.float32), last, ALL, NONE).done


def test_c_bar_for_each_item():
    c_bar = np.float32([0.1, 0.01, 0.1, 0.1, 0.1, 1.0])
    schedule = kernels.gnc("gm", c_bar)
    state = jax.jit(schedule.update)(LOSSES, schedule.init(6))
    assert_allclose(state.mu, 2 * 35**2, rtol=1e-5)
    assert_allclose(state.weights, kernels.sgm_weights(LOSSES, state.mu, c_bar), rtol=1e-5)


def test_estimated_c_bar_is_three_standard_deviations_of_the_inliers():
    residuals = np.random.default_rng(0).normal(0, 0.2, 20_000)
    residuals[:100] = 1e6
    init, update = compiled("gm", None)
    state = update(residuals, init(20_000))
    assert_allclose(state.c_bar, 0.6, rtol=0.03)
    assert_allclose(update(residuals / 2, state).c_bar, 0.3, rtol=0.03)


def test_estimated_c_bar_is_measured_from_the_shift():
    state = run(LOSSES, "sgm", None)[0]
    assert_allclose(state.c_bar, 3 * 1.4826 * np.median(np.abs(LOSSES - state.eps)), rtol=1e-5)


@each_schedule
@pytest.mark.parametrize(
    ("last_loss", "flags", "weight"),
    [
        (50.0, {"mask": np.arange(6) < 5}, 0),
        (50.0, {"inliers": np.arange(6) == 5}, 1),
        (50.0, {"mask": np.arange(6) < 5, "inliers": np.arange(6) == 5}, 0),
        (np.nan, {}, 0),
        (np.inf, {}, 0),
        (np.nan, {"inliers": np.arange(6) == 5}, 0),
    ],
)
def test_padding_inliers_and_non_finite_losses_have_no_say(cost, c_bar, last_loss, flags, weight):
    states = run([*LOSSES[1:], last_loss], cost, c_bar, **flags)
    assert all(state.weights[-1] == weight for state in states)
    trimmed = [state._replace(weights=state.weights[:-1]) for state in states]
    chex.assert_trees_all_close(trimmed, run(LOSSES[1:], cost, c_bar), rtol=1e-4)


@each_schedule
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(width=32), min_size=6, max_size=6))
def test_any_floats_give_finite_states_and_an_end(cost, c_bar, losses):
    for state in run(losses, cost, c_bar):
        assert all(np.isfinite(field).all() for field in state)
        assert np.all((state.weights >= 0) & (state.weights <= 1))


@each_schedule
def test_order_does_not_matter(cost, c_bar):
    order = [4, 0, 5, 2, 1, 3]
    expected = [state._replace(weights=state.weights[order]) for state in run(LOSSES, cost, c_bar)]
    chex.assert_trees_all_close(run(LOSSES[order], cost, c_bar), expected, rtol=1e-4)


@each_schedule
def test_nothing_to_graduate_ends_at_once(cost, c_bar):
    (zero_residuals,) = run(np.zeros(6), cost, c_bar)
    (all_masked,) = run(LOSSES, cost, c_bar, mask=NONE)
    (all_known,) = run(LOSSES, cost, c_bar, inliers=ALL)
    assert zero_residuals.weights.tolist() == all_known.weights.tolist() == [1] * 6
    assert all_masked.weights.tolist() == [0] * 6
    chex.assert_tree_all_finite([zero_residuals, all_masked, all_known])


@pytest.mark.parametrize("losses", [[0.7], [0.7] * 6])
def test_sgm_keeps_equal_losses(losses):
    last = run(losses, "sgm", 0.1)[-1]
    assert_allclose(last.eps, 0.7, rtol=1e-6)
    assert_allclose(last.weights, 1, rtol=1e-6)


@functools.cache
def gradient_of_update(c_bar):
    schedule = kernels.gnc("sgm", c_bar)

    def total(losses):
        state = schedule.update(losses, schedule.init(6))
        return state.weights.sum() + state.eps + state.c_bar, state.weights

    return jax.jit(jax.grad(total, has_aux=True))


@pytest.mark.parametrize("c_bar", [0.1, None])
@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.just(0) | st.floats(1e-9, 1e9))
def test_equal_losses_have_a_finite_gradient(c_bar, loss):
    gradient, weights = gradient_of_update(c_bar)(np.full(6, loss, np.float32))
    assert np.isfinite(gradient).all()
    assert_allclose(weights, 1, rtol=1e-5)


@pytest.mark.parametrize("cost", ["sgm", "gm", "tls"])
@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.integers(-75, 90))
def test_an_estimated_c_bar_makes_the_weights_independent_of_the_unit(cost, exponent):
    usual, scaled = run(LOSSES, cost, None), run(LOSSES * 2.0**exponent, cost, None)
    assert_allclose([s.weights for s in scaled], [s.weights for s in usual], atol=1e-5)
    assert_allclose(scaled[-1].c_bar / 2.0**exponent, usual[-1].c_bar, rtol=1e-5)


@pytest.mark.parametrize("cost", ["sgm", "gm", "tls"])
@pytest.mark.parametrize("unit", [1e-20, 1e-9, 1e-3, 1e9])
def test_when_most_losses_are_zero_the_others_are_outliers(cost, unit):
    last = run(unit * np.float32([0, 0, 0, 0, 1, 9]), cost, None)[-1]
    assert_allclose(last.weights, [1, 1, 1, 1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("largest", [0, 1e-6, 9])
def test_when_most_losses_are_zero_c_bar_is_what_stored_runs_had(largest):
    """A saturated cross-entropy is exactly 0, and a run must resume bit for bit."""
    first = run([0, 0, 0, 0, largest / 7, largest], "sgm", None)[0]
    assert first.c_bar == np.finfo(np.float32).eps


def test_shift_of_huge_losses_does_not_overflow():
    huge, usual = run(LOSSES * 1e30, "sgm", 0.1)[0], run(LOSSES, "sgm", 0.1)[0]
    assert_allclose(huge.eps, usual.eps * 1e30, rtol=1e-4)


def test_state_keeps_its_types_for_bfloat16_losses():
    init, update = compiled("sgm", None)
    state = update(jnp.asarray(LOSSES, jnp.bfloat16), init(6))
    assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, init(6))
    assert_allclose(state.weights, run(LOSSES, "sgm", None)[0].weights, rtol=0.01)


def test_c_bar_may_be_traced():
    def first_mu(c_bar):
        schedule = kernels.gnc("gm", c_bar)
        return schedule.update(LOSSES, schedule.init(6)).mu

    assert_allclose(jax.jit(jax.vmap(first_mu))(np.array([0.1, 1.0])), [800, 8], rtol=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: kernels.gnc("sgn"), "Did you mean 'sgm'"),
        (lambda _: kernels.gnc(c_bar=0), "`c_bar` must be finite and above 0"),
        (lambda _: kernels.gnc(c_bar=np.array([1, np.nan])), "`c_bar` must be finite"),
        (lambda _: kernels.gnc(factor=1), "`factor` must be finite and above 1"),
        (lambda _: kernels.gnc(c_bar=np.ones(3)).init(6), "each of the 6 items"),
        (lambda s: s.update(LOSSES.mean(), s.init(6)), "one unreduced loss for each item"),
        (lambda s: s.update(LOSSES, s.init(5)), r"shape \[5\], but the losses have shape \[6\]"),
        (lambda s: s.update(LOSSES, s.init(6), mask=ALL[:2]), r"`mask` must be bool\[6\]"),
        (lambda s: s.update(LOSSES, s.init(6), inliers=np.arange(6)), "not indices"),
    ],
)
def test_mistakes_are_named_at_trace_time(mistake, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: mistake(kernels.gnc()))
