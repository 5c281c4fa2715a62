"""The derivatives of `gnc_solve`, against central differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxst import kernels
from jaxst.kernels import GNCStatus

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
Y = X @ [1.0, -2.0] + RNG.normal(0, 0.05, 30) + np.where(np.arange(30) < 6, 5, 0)
POINTS = np.float32([0.9, 1.0, 1.1, 1.05, 7.0, 7.1, -8.0])


def assert_matches_differences(function, *arguments):
    """The reverse-mode derivative of a scalar, along one random direction for each argument."""
    rng, value_and_grads = (
        np.random.default_rng(1),
        jax.jit(jax.value_and_grad(lambda a: function(*a))),
    )
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        _, grads = value_and_grads(arguments)
        for place, grad in enumerate(grads):
            step = 1e-5 * rng.normal(size=grad.shape)
            above, below = (
                value_and_grads((*arguments[:place], moved, *arguments[place + 1 :]))[0]
                for moved in (arguments[place] + step, arguments[place] - step)
            )
            assert_allclose(np.sum(grad * step), (above - below) / 2, rtol=1e-4, atol=1e-13)


@pytest.mark.parametrize(
    ("cost", "estimated", "with_starts"),
    [("gm", False, False), ("tls", False, True), ("gm", True, True), ("sgm", False, False)],
)
def test_every_output_has_the_right_gradient(cost, estimated, with_starts):
    def fit(x, y, c_bar):
        solution = kernels.gnc_solve(
            lambda beta: x @ beta - y,
            lambda _, w: jnp.linalg.solve((x.T * w[None]) @ x, x.T @ (w * y)),
            jnp.zeros(2),
            kernels.gnc(cost, None if estimated else c_bar),
            starts=jnp.stack([y[:2] / 0, jnp.linalg.solve(x[-2:], y[-2:])])
            if with_starts
            else None,
            tol=1e-13,
        )
        return solution.params @ X[0] + solution.weights @ X[:, 0] + solution.cost + solution.c_bar

    assert_matches_differences(fit, X, Y, np.float64(0.2))


@pytest.mark.parametrize("size", [2, 300], ids=["dense", "GMRES"])
def test_a_solver_that_takes_one_step_with_state_of_its_own(size):
    points = RNG.normal(0, 0.1, (8, size)) + np.where(np.arange(8) < 2, 3, 0)[:, None]

    def fit(points):
        def halfway(params, weights):
            center = (params["center"] + weights @ points / weights.sum()) / 2
            return {**params, "center": center, "calls": params["calls"] + 1}

        solution = kernels.gnc_solve(
            lambda params: jnp.linalg.norm(points - params["center"][None], axis=1),
            halfway,
            {"center": jnp.zeros(size), "calls": 0, "unused": 1.0},
            kernels.gnc("gm", 0.2 * size**0.5),
            tol=1e-13,
        )
        return 1e-3 * jnp.sum(jnp.sin(solution.params["center"]))

    assert_matches_differences(fit, points)


def center(points, cost="tls", tol=1e-3):
    def mean(_, weights):
        return jnp.sum(weights * jnp.nan_to_num(points)) / jnp.sum(weights)

    solution = kernels.gnc_solve(lambda m: points - m, mean, 0.0, kernels.gnc(cost, 0.3), tol=tol)
    return solution.params, solution.status


def test_outliers_and_failed_fits_in_a_batch_have_no_gradient():
    apart = np.float32([-9, -6, -3, np.nan, 3, 6, 9])
    batch = np.stack([POINTS, np.where(POINTS == 7, np.nan, POINTS), apart])
    grads, status = jax.jit(jax.vmap(jax.grad(center, has_aux=True)))(batch)
    assert status.tolist() == [GNCStatus.CONVERGED] * 2 + [GNCStatus.NO_INLIERS]
    assert_allclose(grads, [[0.25] * 4 + [0] * 3] * 2 + [[0] * 7], atol=1e-7)


def test_forward_mode_and_second_derivatives():
    def slope(points):
        return jax.jvp(lambda points: center(points, "gm", 1e-13)[0], (points,), (points**2,))[1]

    assert_matches_differences(slope, np.float64(POINTS))


def test_the_gradient_is_the_same_outside_jit_and_around_it():
    for function in center, jax.jit(center):
        assert_allclose(jax.grad(function, has_aux=True)(POINTS)[0], [0.25] * 4 + [0] * 3)


def test_a_solver_without_a_derivative_still_fits():
    def on_host(center, weights):
        return jax.pure_callback(lambda w: np.average(POINTS, weights=w), center, weights)

    def scaled(factor):
        fit = kernels.gnc_solve(
            lambda m: POINTS - m, on_host, jnp.zeros(()), kernels.gnc("tls", 0.3)
        )
        return factor * fit.params

    assert_allclose(jax.jit(jax.grad(scaled))(2.0), 1.0125, rtol=1e-6)
