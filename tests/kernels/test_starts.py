import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxst import kernels
from jaxst.kernels import GNCStatus

KEY = jax.random.key(0)
# Least squares lands on the pair at 5, between a cluster of four and one of three.
POINTS = np.float32([0.9, 1.0, 1.1, 1.0, 4.95, 5.05, 9.9, 10.0, 10.1])


def mean(_, weights):
    return jnp.sum(weights * POINTS) / jnp.sum(weights)


@functools.cache
def locator(cost="tls", c_bar=0.3, keep=None):
    @jax.jit
    def locate(starts, mask, inliers):
        schedule, options = kernels.gnc(cost, c_bar), {"mask": mask, "inliers": inliers}
        return kernels.gnc_solve(
            lambda m: POINTS - m, mean, 0.0, schedule, starts=starts, keep=keep, **options
        )

    return lambda starts, mask=POINTS > 0, inliers=POINTS < 0: locate(
        np.float32(starts), mask, inliers
    )


@pytest.mark.parametrize("cost", ["gm", "tls"])
def test_the_lowest_final_cost_wins_in_any_order(cost):
    for starts in ([10, 5, 1.4], [1.4, 10, 5]):
        solution = locator(cost)(starts)
        assert_allclose([solution.params, solution.inlier_share], [1, 4 / 9], atol=1e-3)
        assert solution.status == GNCStatus.CONVERGED


@pytest.mark.parametrize("cost", ["gm", "tls"])
@pytest.mark.parametrize("start", [10.0, 14.0], ids=["good", "rough"])
def test_a_start_stays_in_its_own_basin(cost, start):
    assert_allclose(locator(cost)([start] * 3).params, 10, atol=1e-3)


@pytest.mark.parametrize(("cost", "keep"), [("gm", None), ("tls", None), ("tls", 1)])
@pytest.mark.parametrize("singular", [np.nan, np.inf, -1e30])
def test_a_singular_start_is_harmless(cost, keep, singular):
    assert_allclose(locator(cost, keep=keep)([singular, 1, singular]).params, 1, atol=1e-3)


def test_without_a_finite_start_the_fit_begins_at_least_squares():
    solution = locator()([np.nan] * 3)
    assert_allclose(solution.params, 5, rtol=1e-6)
    assert solution.status == GNCStatus.CONVERGED


def test_keep_runs_only_the_starts_that_begin_best():
    starts = [1.5, 10, 5]
    assert_allclose(locator(keep=1)(starts).params, 10, rtol=1e-6)
    assert_allclose(locator(keep=7)(starts).params, 1, rtol=1e-6)


def test_padding_and_known_inliers_count_in_the_choice():
    masked = locator()([1, 5, 10], mask=POINTS != 1)
    assert_allclose([masked.params, masked.inlier_share], [10, 3 / 7], rtol=1e-6)
    assert_allclose(locator()([1, 5, 10], inliers=POINTS == 10).params, 10, rtol=1e-6)
    assert locator()([1, 5, 10], mask=POINTS < 0).status == GNCStatus.NO_INLIERS


def test_an_estimated_c_bar_does_not_favour_a_loose_fit():
    solution = locator("gm", None)([np.nan, 7, 1], mask=POINTS < 6)
    assert_allclose(solution.params, 1, atol=0.01)


def test_a_schedule_of_the_users_own_takes_starts():
    init, update = kernels.gnc("gm", 0.3)
    schedule = kernels.GNCSchedule(init, lambda *arguments: update(*arguments))
    starts = np.float32([10, 1])
    solve = functools.partial(kernels.gnc_solve, lambda m: POINTS - m, mean, 0.0, schedule)
    solution = jax.jit(solve)(starts=starts)
    assert_allclose([solution.params, solution.cost], [1, 0.02 + 5 * 0.3**2], atol=1e-3)


def test_outliers_with_far_features_need_starts():
    rng = np.random.default_rng(1)
    x, truth = rng.standard_normal((100, 200, 5)), rng.standard_normal((100, 5))
    y = np.einsum("pnd,pd->pn", x, truth) + rng.normal(0, 0.05, (100, 200))
    x[:, :80], y[:, :80] = 10 * x[:, :80], rng.uniform(-10, 10, (100, 80))

    def both(key, x, y):
        solve = functools.partial(
            kernels.gnc_solve,
            lambda params: x @ params["slope"] - y,
            lambda _, w: {"slope": jnp.linalg.solve((x.T * w[None]) @ x, x.T @ (w * y))},
            {"slope": jnp.zeros(5)},
            kernels.gnc("tls", 0.15),
        )
        starts = kernels.subset_starts(
            key, lambda rows: {"slope": jnp.linalg.solve(x[rows], y[rows])}, n=200, size=5, count=96
        )
        return solve(), solve(starts=starts, keep=2)

    plain, started = jax.device_get(jax.jit(jax.vmap(both))(jax.random.split(KEY, 100), x, y))
    assert np.mean(np.abs(plain.params["slope"] - truth).max(axis=1) <= 0.05) <= 0.05
    assert np.mean(np.abs(started.params["slope"] - truth).max(axis=1) <= 0.05) >= 0.97
    assert np.median(plain.inlier_share) < 0.2 < 0.58 < np.median(started.inlier_share)


@jax.jit
def subsets(key, mask):
    return kernels.subset_starts(key, jnp.sort, n=7, size=3, count=4000, mask=mask)


def test_subsets_are_uniform_over_the_unmasked_items():
    mask = np.array([0, 1, 1, 0, 1, 1, 1], bool)
    drawn = np.asarray(subsets(KEY, mask))
    assert mask[drawn].all()
    assert (np.diff(drawn) > 0).all()
    counts = collections.Counter(map(tuple, drawn))
    assert_allclose(list(counts.values()), [400] * 10, rtol=0.15)
    assert (drawn != subsets(jax.random.key(1), mask)).any()


def test_too_few_unmasked_items_are_repeated():
    assert set(np.ravel(subsets(KEY, np.arange(7) > 4))) == {5, 6}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 1.0}, "on a new leading axis"),
        ({"starts": np.zeros(0)}, "one or more first guesses"),
        ({"starts": np.zeros((3, 2))}, r"`starts` has shapes \(3, 2\)"),
        ({"starts": {"center": np.zeros(3)}}, "`starts` has shapes"),
        ({"starts": np.zeros(3), "keep": 0}, "`keep` must be an integer of at least 1"),
        ({"keep": 1}, "Pass `starts` too"),
    ],
)
def test_mistakes_with_starts_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        kernels.gnc_solve(lambda m: POINTS - m, mean, 0.0, kernels.gnc("gm", 0.3), **options)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"size": 8, "count": 1}, "`n` of at least 8"), ({"size": 2, "count": 1.5}, "`count` must")],
)
def test_mistakes_with_subsets_are_named(sizes, message):
    with pytest.raises(ValueError, match=message):
        kernels.subset_starts(KEY, jnp.sort, n=7, **sizes)
