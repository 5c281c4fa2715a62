import copy
import functools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxst import kernels
from jaxst.kernels import GNCStatus

POINTS = np.float32([0.9, 1.0, 1.1, 1.05, 7.0, 7.1, -8.0])
few_examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def regressions(count, outliers):
    rng = np.random.default_rng(1)
    x, truth = rng.standard_normal((count, 200, 5)), rng.standard_normal((count, 5))
    y = np.einsum("pnd,pd->pn", x, truth) + rng.normal(0, 0.05, (count, 200))
    y[:, :outliers] = rng.uniform(-10, 10, (count, outliers))
    return x, y, truth


def regress(schedule, x, y):
    return kernels.gnc_solve(
        lambda beta: x @ beta - y,
        lambda _, w: jnp.linalg.solve((x.T * w[None]) @ x, x.T @ (w * y)),
        jnp.zeros(5),
        schedule,
    )


def locate(points=POINTS, cost="tls", c_bar=0.3, solve_fn=None, **options):
    """The robust mean of some points."""

    def mean(_, weights):
        return jnp.sum(weights * jnp.nan_to_num(points)) / jnp.sum(weights)

    schedule = kernels.gnc(cost, c_bar)
    return jax.jit(
        lambda: kernels.gnc_solve(lambda m: points - m, solve_fn or mean, 0.0, schedule, **options)
    )()


@pytest.mark.parametrize(
    ("schedule", "count", "outliers"),
    [
        (kernels.gnc("gm", 0.15), 300, 140),
        (kernels.gnc("tls", 0.15, factor=1.4), 100, 140),
        (kernels.gnc("gm"), 100, 60),
    ],
    ids=["gm", "tls", "estimated c_bar"],
)
def test_regression_survives_outliers(schedule, count, outliers):
    x, y, truth = regressions(count, outliers)
    solution = jax.jit(jax.vmap(functools.partial(regress, schedule)))(x, y)
    assert np.mean(np.abs(solution.params - truth).max(axis=1) <= 0.05) >= 0.95
    assert np.mean(np.asarray(solution.status) == GNCStatus.CONVERGED) >= 0.99
    assert np.median(solution.weights[:, outliers:]) > 0.8
    assert np.median(solution.weights[:, :outliers]) < 0.01


def test_each_vmapped_problem_stops_in_its_own_time():
    x, y, _ = regressions(4, 140)
    solve = jax.jit(functools.partial(regress, kernels.gnc("gm", 0.15)))
    together, alone = jax.vmap(solve)(x, y), list(map(solve, x, y))
    assert len(set(together.steps.tolist())) > 1
    assert together.steps.tolist() == [solution.steps for solution in alone]
    assert_allclose(together.params, [solution.params for solution in alone], atol=1e-4)


def test_params_may_be_a_pytree_and_the_solver_a_warm_started_step():
    def halfway(params, weights):
        return {"center": (params["center"] + jnp.average(POINTS, weights=weights)) / 2}

    schedule = kernels.gnc("gm", 0.3)
    solution = kernels.gnc_solve(lambda p: POINTS - p["center"], halfway, {"center": 0}, schedule)
    assert_allclose(solution.params["center"], 1.02, atol=0.01)


@pytest.mark.parametrize(
    ("cost", "formula"),
    [("gm", lambda r: r**2 / (1 + (r / 0.3) ** 2)), ("tls", lambda r: np.minimum(r**2, 0.3**2))],
)
def test_the_solution_gives_its_cost_and_share_of_inliers(cost, formula):
    solution = locate(cost=cost, mask=POINTS > 0)
    assert_allclose(solution.cost, formula(POINTS[:6] - float(solution.params)).sum(), rtol=1e-5)
    assert_allclose(solution.inlier_share, 4 / 6)


def test_the_solution_is_a_tuple_of_five_that_keeps_its_other_attributes():
    solution = locate()
    params, weights, c_bar, steps, status = solution
    assert kernels.GNCSolution(params, weights, c_bar, steps, status=status).cost is None
    assert solution._replace(cost=1).cost == 1
    assert "inlier_share=" in repr(solution)
    copies = pickle.loads(pickle.dumps(solution)), copy.copy(solution), jax.device_get(solution)
    chex.assert_trees_all_equal(solution, solution._replace(steps=steps), *copies)


@functools.cache
def regressor(cost, c_bar):
    return jax.jit(functools.partial(regress, kernels.gnc(cost, c_bar)))


@pytest.mark.parametrize(("cost", "c_bar"), [("gm", 0.15), ("tls", 0.15), ("gm", None)])
@few_examples
@example([12.0])
@example([38.5] * 4)
@given(st.lists(st.floats(3, 38.5), min_size=1, max_size=8))
def test_huge_targets_are_outliers_like_any_other(cost, c_bar, exponents):
    (x,), (y,), (truth,) = regressions(1, 40)
    y[: len(exponents)] = [(-1) ** i * 10**exponent for i, exponent in enumerate(exponents)]
    solution = regressor(cost, c_bar)(x, y)
    assert_allclose(solution.params, truth, atol=0.02)
    assert solution.status == GNCStatus.CONVERGED


@few_examples
@given(st.integers(-90, 90))
def test_an_estimated_c_bar_makes_the_fit_independent_of_the_unit(exponent):
    (x,), (y,), _ = regressions(1, 40)
    usual, scaled = (regressor("gm", None)(x, y * unit) for unit in (1, 2.0**exponent))
    assert_allclose(scaled.params / 2.0**exponent, usual.params, atol=1e-4)
    assert_allclose(scaled.weights, usual.weights, atol=1e-3)


def test_noise_free_inliers_converge_with_an_estimated_c_bar():
    for x, y, truth in zip(*regressions(20, 40), strict=True):
        y[40:] = x[40:] @ truth
        solution = regressor("gm", None)(x, y)
        assert_allclose(solution.params, truth, atol=1e-5)
        assert solution.status == GNCStatus.CONVERGED


def test_the_farthest_outlier_has_no_say_in_the_solution():
    near, far = (locate(np.append(POINTS, np.float32(end)), "gm", tol=1e-6) for end in (20, 27))
    assert_allclose(near.params, far.params, atol=1e-6)


@settings(few_examples, max_examples=5)
@example(np.float32, np.float32(0), False)
@given(
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([0, 0.0, np.float32(0), np.float64(0)]),
    st.booleans(),
)
def test_with_x64_any_mix_of_precisions_fits(dtype, guess, with_starts):
    points, schedule = POINTS.astype(dtype), kernels.gnc("tls", np.float64(0.3))

    def solve():
        return kernels.gnc_solve(
            lambda center: points - center,
            lambda _, weights: jnp.average(points, weights=weights),
            guess,
            schedule,
            starts=np.float64([7, 1]) if with_starts else None,
        )

    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        solution = jax.jit(solve)()
        assert solution.params.dtype == solution.weights.dtype == jnp.result_type(points, guess)
    assert_allclose(solution.params, 1.0125, rtol=1e-6)


def test_mask_applies_from_the_first_solve():
    solution = locate(mask=np.arange(7) > 3, max_steps=1)
    assert_allclose(solution.params, np.mean([7.0, 7.1, -8.0]), rtol=1e-6)
    assert solution.weights[:4].tolist() == [0] * 4
    assert (solution.steps, solution.status) == (1, GNCStatus.MAX_STEPS)


def test_a_known_inlier_chooses_the_cluster():
    assert_allclose(locate().params, 1.0125, rtol=1e-6)
    assert_allclose(locate(inliers=POINTS == 7).params, 7.05, rtol=1e-6)


def test_a_non_finite_point_is_left_out():
    solution = locate(np.append(POINTS, np.float32("nan")))
    assert solution.weights.tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    assert solution.status == GNCStatus.CONVERGED


def test_a_tighter_tolerance_takes_more_steps():
    loose, tight = (locate(cost="gm", c_bar=0.1, tol=tol) for tol in (1.0, 1e-5))
    assert loose.status == tight.status == GNCStatus.CONVERGED
    assert loose.steps < tight.steps
    assert_allclose(loose.params, 1.02, atol=0.02)  # However loose, the schedule runs to its end.


def test_an_exact_fit_takes_one_step():
    solution = locate(np.float32([2, 2]), "gm", None)
    assert (solution.params, solution.steps, solution.status) == (2, 1, GNCStatus.CONVERGED)


def test_no_inliers():
    apart = locate(np.float32([-1, 1]))
    assert (apart.params, apart.status) == (0, GNCStatus.NO_INLIERS)
    masked = locate(mask=np.zeros(7, bool))
    assert (masked.steps, masked.status) == (0, GNCStatus.NO_INLIERS)


def test_a_failing_solver_leaves_the_last_finite_estimate():
    solution = locate(solve_fn=lambda center, _: jnp.where(center < 2, center + 1, jnp.nan))
    assert (solution.params, solution.steps, solution.status) == (2, 3, GNCStatus.NON_FINITE)
    assert solution.weights.max() > 0


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"`residual_fn\(params\)` must have shape \[n\]"):
        locate(POINTS[:, None])
    with pytest.raises(ValueError, match="Return the new parameters alone"):
        locate(solve_fn=lambda center, weights: (center, weights))
