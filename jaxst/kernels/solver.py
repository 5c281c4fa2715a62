"""A whole robust fit: GNC around a weighted solver, from one first guess or several."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.errors import JaxstError
from jaxst.kernels._arrays import (
    PyTree,
    all_finite,
    as_floats,
    as_mask,
    cast_like,
    check_axes,
    check_count,
    tree_where,
)
from jaxst.kernels._implicit import as_fixed_point, with_derivative_of, without_derivative
from jaxst.kernels._problem import Problem, Run
from jaxst.kernels.schedule import GNCSchedule, GNCState, kind_of
from jaxst.kernels.solution import GNCSolution, GNCStatus


def gnc_solve(
    residual_fn: Callable[[PyTree], jax.Array],
    solve_fn: Callable[[PyTree, jax.Array], PyTree],
    params: PyTree,
    schedule: GNCSchedule,
    *,
    starts: PyTree | None = None,
    keep: int | None = None,
    mask: ArrayLike | None = None,
    inliers: ArrayLike | None = None,
    max_steps: int = 200,
    tol: float = 1e-3,
) -> GNCSolution:
    """Minimises the sum of a robust cost over the residuals.

    It alternates until the schedule ends and the weights settle::

        params  = solve_fn(params, weights)       # argmin of sum(weights * residuals**2)
        weights = schedule.update(|residual_fn(params)|)

    Without `starts` the first weights are 1, so GNC begins at least squares. That fails when
    outliers have extreme inputs, because least squares fits those best. Pass `starts` then.

    The solution is differentiable in whatever `residual_fn`, `solve_fn` and `schedule` close over.
    The derivative is that of the fixed point, so its price does not grow with the steps.

    Args:
        residual_fn: Maps parameters to residuals `[n]`. For vector residuals, return their norms.
        solve_fn: Maps parameters, as a warm start, and weights `[n]` to better parameters.
        params: The first guess, a pytree of arrays. With `starts`, it is used only if none of
            them is finite.
        schedule: The cost and its schedule, from `gnc`.
        starts: First guesses laid out as `params` is, stacked on a leading axis, as from
            `subset_starts`. GNC runs from each, and the lowest final cost wins.
        keep: Run only from this many of the `starts`, those whose cost is lowest to begin with.
        mask: False on padding, which has weight 0 from the first solve on.
        inliers: True on items known to be right, which keep weight 1.
        max_steps: The most calls of `solve_fn` from one first guess.
        tol: The weights have settled when none moves by more than this in a step.

    Example:
        >>> from jaxst.kernels import gnc
        >>> points = jnp.array([0.9, 1.0, 1.1, 7.0, 30.0])
        >>> solution = gnc_solve(
        ...     residual_fn=lambda center: points - center,
        ...     solve_fn=lambda center, weights: jnp.average(points, weights=weights),
        ...     params=0.0,
        ...     schedule=gnc("tls", c_bar=0.3),
        ... )
        >>> round(float(solution.params), 3), solution.weights.tolist()
        (1.0, [1.0, 1.0, 1.0, 0.0, 0.0])
        >>> GNCStatus(int(solution.status)).name, round(float(solution.inlier_share), 3)
        ('CONVERGED', 0.6)
    """
    params = jax.tree.map(jnp.asarray, params)
    residuals = residual_fn(params)
    check_axes("residual_fn(params)", residuals, "n")
    n = residuals.size
    initial = _in_precision_of(residuals, schedule.init(n))
    params = _as_solved(params, jax.eval_shape(lambda: solve_fn(params, initial.weights)))
    mask = as_mask("mask", mask, n, default=True)
    inliers = as_mask("inliers", inliers, n, default=False)
    problem = Problem(residual_fn, solve_fn, schedule, initial, mask, inliers, max_steps, tol)

    if starts is not None:
        starts = _stacked_like(params, starts)
        run = without_derivative(lambda: _best_run(problem, params, starts, keep))
    elif keep is None:
        run = without_derivative(lambda: problem.finish(problem.from_least_squares(params)))
    else:
        raise JaxstError("`keep` chooses among `starts`. Pass `starts` too, or leave `keep` out.")
    return _solution(problem, run)


def _best_run(problem: Problem, params: PyTree, starts: PyTree, keep: int | None) -> Run:
    if keep is not None:
        check_count("keep", keep)
        costs = _comparable_costs(problem, starts)
        _, lowest = jax.lax.top_k(-costs, min(keep, costs.size))
        starts = jax.tree.map(lambda leaf: leaf[lowest], starts)
    runs = jax.vmap(problem.from_start)(starts)
    none_finite = ~jnp.any(jax.vmap(all_finite)(starts))
    fallback = problem.from_least_squares(params, needed=none_finite)
    runs = jax.vmap(lambda run: problem.finish(tree_where(none_finite, fallback, run)))(runs)
    best = jnp.argmin(_comparable_costs(problem, runs.params))
    return jax.tree.map(lambda leaf: leaf[best], runs)


def _comparable_costs(problem: Problem, candidates: PyTree) -> jax.Array:
    """The cost of each of the stacked parameters, or infinity for those that are not finite."""
    losses = jax.vmap(problem.losses)(candidates)
    finite = jax.vmap(all_finite)(candidates)
    states = jax.vmap(lambda losses: problem.update(losses, problem.initial))(losses)
    c_bar = problem.initial.c_bar
    if not kind_of(problem.schedule).has_fixed_c_bar:
        # Each candidate has its own estimate of c_bar, so all are judged by the tightest.
        usable = finite & jnp.any(jnp.isfinite(losses) & problem.mask[None], axis=1)
        c_bar = jax.vmap(jnp.where, (0, 0, None))(usable, states.c_bar, jnp.inf).min(axis=0)

    def cost(losses: jax.Array, state: GNCState) -> jax.Array:
        return problem.cost(losses, state._replace(c_bar=c_bar), unit=jnp.max(c_bar))

    worst = jnp.finfo(losses.dtype).max
    return jnp.where(finite, jnp.fmin(jax.vmap(cost)(losses, states), worst), jnp.inf)


def _solution(problem: Problem, run: Run) -> GNCSolution:
    """The end of a run, with its derivatives. Those of a failed fit are 0."""
    fitted = (run.status == GNCStatus.CONVERGED) | (run.status == GNCStatus.MAX_STEPS)
    # The run's copy of a given c_bar has no derivative. An estimated one is computed afresh.
    last = run.state._replace(c_bar=problem.initial.c_bar)

    def reweighted(params: PyTree) -> GNCState:
        state = problem.reweight(problem.losses(params), last)
        # Truncated least squares ends with weights of 0 or 1, which a small change leaves alone.
        if kind_of(problem.schedule).cost == "tls":
            state = state._replace(weights=run.state.weights)
        return tree_where(fitted, state, run.state)

    def step(params: PyTree) -> PyTree:
        # The weights of a failed fit would make the solver's derivative NaN, and 0 * NaN is NaN.
        weights = reweighted(params).weights
        weights = jnp.where(fitted, weights, problem.mask.astype(weights.dtype))
        return tree_where(fitted, problem.solve(params, weights), run.params)

    params = as_fixed_point(step, run.params)
    losses, state = problem.losses(params), reweighted(params)
    return GNCSolution(
        params=params,
        weights=with_derivative_of(state.weights, run.state.weights),
        c_bar=with_derivative_of(state.c_bar, run.state.c_bar),
        steps=run.steps,
        status=run.status,
        inlier_share=problem.inlier_share(losses, state),
        cost=problem.cost(losses, state),
    )


def _in_precision_of(residuals: jax.Array, state: GNCState) -> GNCState:
    """With x64 enabled, a float64 state would turn a float32 problem into a float64 one."""
    dtype = as_floats(residuals)[0].dtype
    return jax.tree.map(
        lambda leaf: leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf,
        jax.tree.map(jnp.asarray, state),
    )


def _as_solved(params: PyTree, solved: PyTree) -> PyTree:
    """`params` in the dtypes that `solve_fn` returns, since a loop's carry cannot change them."""
    expected, found = jax.tree.map(jnp.shape, params), jax.tree.map(jnp.shape, solved)
    if found != expected:
        raise JaxstError(
            f"`solve_fn` returned shapes {found}, but `params` has {expected}. "
            "Return the new parameters alone, laid out as the first guess is."
        )
    return cast_like(params, solved)


def _stacked_like(params: PyTree, starts: PyTree) -> PyTree:
    starts = jax.tree.map(jnp.asarray, starts)
    expected, found = jax.tree.map(jnp.shape, params), jax.tree.map(jnp.shape, starts)
    counts = {leaf.shape[0] if leaf.ndim else 0 for leaf in jax.tree.leaves(starts)}
    each = jax.tree.map(lambda leaf: leaf.shape[1:], starts)
    if each != expected or len(counts) != 1 or 0 in counts:
        raise JaxstError(
            f"`starts` has shapes {found}, but `params` has {expected}. Stack one or more first "
            "guesses on a new leading axis of every array, as in "
            "`jax.tree.map(lambda *leaves: jnp.stack(leaves), *guesses)`."
        )
    return cast_like(starts, params)
