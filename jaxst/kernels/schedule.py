"""Graduated non-convexity (GNC) as an `init`/`update` pair."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.errors import JaxstError, suggest
from jaxst.kernels._arrays import as_mask, replicated
from jaxst.kernels.costs import sgm_weights, tls_weights

_COSTS = ("sgm", "gm", "tls")
# Past this, only residuals within 0.005% of c_bar have a fractional weight.
_TLS_FINAL_MU = 1e4
# The `mu` at which each graduated cost is the cost that it is named after.
FINAL_MU = {"sgm": 1.0, "gm": 1.0, "tls": _TLS_FINAL_MU}
# Beyond 1e8 times c_bar, a residual is an outlier from the start and cannot prolong the schedule.
MAX_SPREAD = 1e8
# Three standard deviations of a centred normal, from the median of its absolute value.
_C_BAR_PER_MEDIAN = 3 * 1.4826


class GNCState(NamedTuple):
    """Where a GNC schedule stands. Shapes and dtypes never change.

    Attributes:
        weights: One weight in [0, 1] for each item.
        mu: The control parameter behind `weights`. The first update sets it.
        eps: The shift behind `weights`; 0 unless the cost is "sgm".
        c_bar: The inlier bound behind `weights`, given or estimated.
        step: The number of updates so far.
        done: Whether the schedule has ended. Later updates reweight at the final `mu`.
    """

    weights: jax.Array
    mu: jax.Array
    eps: jax.Array
    c_bar: jax.Array
    step: jax.Array
    done: jax.Array


class _Update(Protocol):
    def __call__(
        self,
        losses: ArrayLike,
        state: GNCState,
        mask: ArrayLike | None = None,
        inliers: ArrayLike | None = None,
    ) -> GNCState: ...


class GNCSchedule(NamedTuple):
    """A pair of pure functions, as `gnc` returns it.

    Attributes:
        init: `init(n)` is the state for `n` items, with every weight 1.
        update: `update(losses, state, mask=None, inliers=None)` advances `mu` and reweights.
            `mask` is False on padding, which gets weight 0, as does a non-finite loss. `inliers`
            is True on items known to be right, which keep weight 1. None of these three kinds
            has a say in `mu`, `eps` or `c_bar`.
    """

    init: Callable[[int], GNCState]
    update: _Update


class Kind(NamedTuple):
    """What the solver needs to know of a schedule. `cost` is None unless `gnc` made it."""

    cost: str | None
    has_fixed_c_bar: bool


def gnc(
    cost: str = "sgm",
    c_bar: ArrayLike | None = None,
    *,
    alpha: float = 2.0,
    factor: float = 2.8,
) -> GNCSchedule:
    """A schedule that turns losses into weights, and grows less forgiving with each update.

    With `z = max(|loss| / c_bar)` at the first update::

        cost        first mu              then           done when
        sgm, gm     2 * z**2              mu /= factor   mu <= 1
        tls         1 / (2 * z**2 - 1)    mu *= factor   every weight is 0 or 1

    "sgm" also shifts the losses, at every update, by
    `eps = max(0, mean(loss) - alpha * std(loss) / sqrt(n))`.

    Args:
        cost: "sgm" (shifted Geman-McClure) for training losses, which cluster above 0; "gm"
            (Geman-McClure) or "tls" (truncated least squares) for residuals.
        c_bar: The largest residual expected of an inlier: a scalar, or one for each item. `None`
            estimates it at every update as `3 * 1.4826 * median(|loss - eps|)`, which assumes
            that most items are inliers.
        alpha: How many standard errors the shift lies below the mean loss.
        factor: The ratio between one `mu` and the next. Nearer 1 is slower and more robust.

    Example:
        >>> schedule = gnc("sgm", c_bar=0.01, alpha=1.2)
        >>> state = schedule.update(jnp.array([0.01, 0.10, 0.20, 0.69]), schedule.init(4))
        >>> [round(w, 3) for w in state.weights.tolist()], round(float(state.mu))
        ([0.993, 0.998, 0.964, 0.506], 9522)
    """
    if cost not in _COSTS:
        raise JaxstError(f"Unknown cost {cost!r}. {suggest(cost, _COSTS)}")
    _check_above("factor", factor, 1)
    if c_bar is not None:
        _check_above("c_bar", c_bar, 0, hint=" Pass None to estimate it from the losses.")

    def init(n: int) -> GNCState:
        bound = jnp.asarray(1.0 if c_bar is None else c_bar, float)
        if bound.shape not in ((), (n,)):
            raise JaxstError(
                f"`c_bar` has shape {list(bound.shape)}. Pass a scalar, or one for each of the "
                f"{n} items."
            )
        return GNCState(
            weights=jnp.ones(n),
            mu=jnp.ones(()),
            eps=jnp.zeros(()),
            c_bar=jnp.array(bound),  # A copy, so that donating the state spares the caller's array.
            step=jnp.zeros((), jnp.int32),
            done=jnp.zeros((), bool),
        )

    def update(
        losses: ArrayLike,
        state: GNCState,
        mask: ArrayLike | None = None,
        inliers: ArrayLike | None = None,
    ) -> GNCState:
        losses = jnp.asarray(losses, state.weights.dtype)
        if losses.ndim != 1 or losses.shape != state.weights.shape:
            raise JaxstError(
                f"The state has weights of shape {list(state.weights.shape)}, but the losses have "
                f"shape {list(losses.shape)}. Pass one unreduced loss for each item, and use "
                "jax.vmap for a batch of problems."
            )
        valid = as_mask("mask", mask, losses.size, default=True) & jnp.isfinite(losses)
        free = valid & ~as_mask("inliers", inliers, losses.size, default=False)
        losses = jnp.where(free, losses, 0)

        eps = _shift(losses, free, alpha) if cost == "sgm" else state.eps
        bound = _estimate_c_bar(losses - eps, free) if c_bar is None else state.c_bar
        spread = jnp.minimum(jnp.max(jnp.abs(losses) / bound, initial=0), MAX_SPREAD)

        def next_mu(first: jax.Array, later: jax.Array) -> jax.Array:
            return jnp.where(state.step == 0, first, jnp.where(state.done, state.mu, later))

        if cost == "tls":
            mu = next_mu(1 / jnp.maximum(2 * spread**2 - 1, 1 / _TLS_FINAL_MU), state.mu * factor)
            weights = tls_weights(losses, mu, bound)
            done = jnp.all((weights == 0) | (weights == 1)) | (mu >= _TLS_FINAL_MU)
        else:
            mu = next_mu(jnp.maximum(2 * spread**2, 1), state.mu / factor)
            weights = sgm_weights(losses, mu, bound, eps)
            done = mu <= 1

        weights = jnp.where(free, weights, valid.astype(weights.dtype))
        return GNCState(weights, mu, eps, bound, state.step + 1, state.done | done)

    update.kind = Kind(cost, has_fixed_c_bar=c_bar is not None)  # type: ignore[attr-defined]
    return GNCSchedule(init, update)


def kind_of(schedule: GNCSchedule) -> Kind:
    """It is kept on `update`, so that a schedule stays a pair and users can write their own."""
    return getattr(schedule.update, "kind", Kind(cost=None, has_fixed_c_bar=False))


def _shift(losses: jax.Array, free: jax.Array, alpha: float) -> jax.Array:
    """A lower confidence bound on the mean of the `free` losses. The others must be 0."""
    count = jnp.maximum(jnp.sum(free, dtype=losses.dtype), 1)
    # In units of the largest loss no square overflows. Clipped, the unit's reciprocal is normal.
    unit = jax.lax.stop_gradient(jnp.clip(jnp.max(jnp.abs(losses), initial=0), 1e-30, 1e30))
    scaled = losses / unit
    mean = jnp.sum(scaled) / count
    variance = jnp.sum((scaled - mean) ** 2, where=free) / jnp.maximum(count - 1, 1)
    # The square root has an infinite slope at 0, which the inner `where` keeps out of the gradient.
    error = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance / count, 1)), 0)
    return unit * jnp.maximum(mean - alpha * error, 0)


def _estimate_c_bar(residuals: jax.Array, free: jax.Array) -> jax.Array:
    """A bound in proportion to the `free` residuals, whatever their unit."""
    sizes = jnp.where(free, jnp.abs(residuals), jnp.nan)
    median = jnp.nan_to_num(jnp.nanmedian(replicated(sizes)))
    limits = jnp.finfo(residuals.dtype)
    # When most items fit exactly, the bound is machine epsilon, unless that would cover them all.
    largest = jax.lax.stop_gradient(jnp.max(sizes, where=free, initial=0))
    exact = limits.eps * jnp.where((largest > 0) & (largest <= limits.eps), largest, 1)
    bound = jnp.where(median > 0, _C_BAR_PER_MEDIAN * median, exact)
    return jnp.clip(bound, limits.tiny / limits.eps, limits.max * limits.eps)


def _check_above(name: str, value: ArrayLike, bound: float, hint: str = "") -> None:
    """Checks a hyperparameter, unless it is traced and so has no value yet."""
    if isinstance(value, jax.core.Tracer):
        return
    with jax.ensure_compile_time_eval():
        array = jnp.asarray(value, float)
        if not jnp.all(jnp.isfinite(array) & (array > bound)):
            raise JaxstError(f"`{name}` must be finite and above {bound}, but it is {value}.{hint}")
