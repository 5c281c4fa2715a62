"""One robust fitting problem, and a run of GNC on it from one first guess."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxst.kernels._arrays import PyTree, all_finite, cast_like, tree_where
from jaxst.kernels.costs import sgm_cost
from jaxst.kernels.schedule import FINAL_MU, MAX_SPREAD, GNCSchedule, GNCState, kind_of
from jaxst.kernels.solution import GNCStatus

_RUNNING = -1
# From a start, the first mu is set not by the largest residual but by the shortest of these
# reaches, in c_bar, that covers its share of the items. A good start so keeps a narrow cost, and
# a rough one gets a cost wide enough to move.
_REACHES = 2.0 ** np.arange(27)
_SHARES = np.where(_REACHES < 4, 0.5, 0.05)


class Run(NamedTuple):
    """Where GNC stands.

    Attributes:
        steps: The solves so far.
        status: A `GNCStatus` once the run has stopped.
        stalled: Whether the last solve changed the parameters only by rounding.
    """

    params: PyTree
    state: GNCState
    steps: jax.Array
    status: jax.Array
    stalled: jax.Array


@dataclasses.dataclass(frozen=True)
class Problem:
    """The arguments of `gnc_solve`, checked. `initial` is the schedule's first state."""

    residual_fn: Callable[[PyTree], jax.Array]
    solve_fn: Callable[[PyTree, jax.Array], PyTree]
    schedule: GNCSchedule
    initial: GNCState
    mask: jax.Array
    inliers: jax.Array
    max_steps: int
    tol: float

    def losses(self, params: PyTree) -> jax.Array:
        return jnp.abs(self.residual_fn(params)).astype(self.initial.weights.dtype)

    def solve(self, params: PyTree, weights: jax.Array) -> PyTree:
        return cast_like(self.solve_fn(params, weights), params)

    def update(self, losses: jax.Array, state: GNCState, among: ArrayLike = True) -> GNCState:
        updated = self.schedule.update(losses, state, self.mask & among, self.inliers)
        return cast_like(updated, state)

    def reweight(self, losses: jax.Array, state: GNCState) -> GNCState:
        """The state for other losses, at the same `mu`."""
        ended = state._replace(step=jnp.ones_like(state.step), done=jnp.ones_like(state.done))
        return self.update(losses, ended)._replace(step=state.step, done=state.done)

    def cost(self, losses: jax.Array, state: GNCState, unit: ArrayLike = 1.0) -> jax.Array:
        """The cost at the end of the schedule, in `unit**2`. NaN losses pay an outlier's price."""
        residuals, c_bar = (losses - state.eps) / unit, state.c_bar / unit
        if kind_of(self.schedule).cost in ("sgm", "gm"):
            costs = sgm_cost(residuals, 1.0, c_bar)
        else:
            costs = jnp.where(jnp.abs(residuals) < c_bar, residuals, c_bar) ** 2
        known = self.inliers & jnp.isfinite(losses)
        costs = jnp.where(known, jnp.where(known, residuals, 0) ** 2, costs)
        return jnp.sum(costs, where=self.mask)

    def inlier_share(self, losses: jax.Array, state: GNCState) -> jax.Array:
        within = self.mask & (jnp.abs(losses - state.eps) <= state.c_bar)
        total = jnp.maximum(jnp.sum(self.mask, dtype=losses.dtype), 1)
        return jnp.sum(within, dtype=losses.dtype) / total

    def from_least_squares(self, params: PyTree, needed: ArrayLike = True) -> Run:
        """A run after its first update, for which the solve weights every item alike."""
        valid = self.mask & jnp.isfinite(self.losses(params))
        state = self.initial._replace(weights=jnp.where(valid, self.initial.weights, 0))
        return jax.lax.while_loop(
            lambda run: needed & (run.status == _RUNNING) & (run.state.step == 0),
            self._first_step,
            self._begin(params, state, finite=True),
        )

    def from_start(self, start: PyTree) -> Run:
        """A run whose first solve weights only the items that `start` nearly fits."""
        losses = self.losses(start)
        c_bar = self.update(losses, self.initial).c_bar
        free = self.mask & ~self.inliers
        reaches, shares = jnp.asarray(_REACHES, losses.dtype), jnp.asarray(_SHARES, losses.dtype)
        covered = jax.vmap(lambda reach: jnp.mean(losses <= reach * c_bar, where=free))(reaches)
        reach = jnp.min(reaches, where=covered.astype(losses.dtype) >= shares, initial=MAX_SPREAD)
        # The schedule takes its first mu from the largest loss that it sees.
        state = self.update(jnp.minimum(losses, reach * c_bar), self.initial)
        return self._begin(start, self.reweight(losses, state), all_finite(start))

    def finish(self, run: Run) -> Run:
        return jax.lax.while_loop(lambda run: run.status == _RUNNING, self._step, run)

    def _begin(self, params: PyTree, state: GNCState, finite: ArrayLike) -> Run:
        steps = jnp.zeros((), jnp.int32)
        status = self._status(state, steps, settled=False, finite=finite)
        return Run(params, state, steps, status, stalled=jnp.zeros((), bool))

    def _first_step(self, run: Run) -> Run:
        """A step, unless its fit is out of the schedule's range: then it drops the farthest items.

        One target of 1e12 drags least squares so far that every item would get weight 0.
        """
        counted = run.state.weights > 0
        stepped = self._step(run, among=counted)
        losses = self.losses(stepped.params)
        losses = jnp.where(counted & ~self.inliers & ~jnp.isnan(losses), losses, 0)
        weights = jnp.where(losses >= jnp.max(losses, initial=0) / 2, 0, run.state.weights)
        again = jnp.any(losses / MAX_SPREAD > stepped.state.c_bar) & jnp.any(weights > 0)
        state = run.state._replace(weights=weights)
        status = self._status(state, stepped.steps, settled=False, finite=True)
        return tree_where(again, stepped._replace(state=state, status=status), stepped)

    def _step(self, run: Run, among: ArrayLike = True) -> Run:
        proposal = self.solve(run.params, run.state.weights)
        finite = all_finite(proposal)
        state = self.update(self.losses(proposal), run.state, among)
        settled = jnp.all(jnp.abs(state.weights - run.state.weights) <= self.tol)
        kind, stalled = kind_of(self.schedule), run.stalled
        if not kind.has_fixed_c_bar:
            # On exact data an estimated c_bar is rounding error, and the weights never rest.
            stalled = _equal_but_for_rounding(proposal, run.params)
            settled |= stalled & run.stalled

        # Where a schedule ends depends on its first mu, and so on the farthest outlier. Settling
        # once more at a fixed mu frees the solution, and its derivative, from that outlier.
        if name := kind.cost:
            is_final = state.mu == FINAL_MU[name]
            if name == "tls":
                is_final |= jnp.all((state.weights == 0) | (state.weights == 1))
            move = state.done & settled & ~is_final
            state = state._replace(mu=jnp.where(move, FINAL_MU[name], state.mu))
            settled, stalled = settled & is_final, stalled & ~move

        params, state = tree_where(finite, (proposal, state), (run.params, run.state))
        steps = run.steps + 1
        return Run(params, state, steps, self._status(state, steps, settled, finite), stalled)

    def _status(
        self, state: GNCState, steps: jax.Array, settled: ArrayLike, finite: ArrayLike
    ) -> jax.Array:
        stops = {
            GNCStatus.NON_FINITE: jnp.logical_not(finite),
            GNCStatus.NO_INLIERS: ~jnp.any(state.weights > 0),
            GNCStatus.CONVERGED: state.done & settled,
            GNCStatus.MAX_STEPS: steps >= self.max_steps,
        }
        return jnp.select(list(stops.values()), [jnp.int32(stop) for stop in stops], _RUNNING)


def _equal_but_for_rounding(new: PyTree, old: PyTree) -> jax.Array:
    def close(new: jax.Array, old: jax.Array) -> jax.Array:
        if not jnp.issubdtype(new.dtype, jnp.inexact):
            return jnp.all(new == old)
        rounding = 8 * jnp.finfo(new.dtype).eps * jnp.max(jnp.abs(new), initial=0)
        return jnp.all(jnp.abs(new - old) <= rounding)

    return jnp.all(jnp.array(jax.tree.leaves(jax.tree.map(close, new, old))))
