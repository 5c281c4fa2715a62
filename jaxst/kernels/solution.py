"""What a robust fit returns."""

import enum
from typing import Any, NamedTuple, Self

import jax
from jax.tree_util import GetAttrKey

from jaxst.kernels._arrays import PyTree


class GNCStatus(enum.IntEnum):
    """Why `gnc_solve` stopped."""

    CONVERGED = 0
    """The schedule ended and the weights settled. A wrong fit converges too: see `inlier_share`."""
    MAX_STEPS = 1
    """The steps ran out first. Raise `max_steps` or the schedule's `factor`."""
    NO_INLIERS = 2
    """Every weight is 0. Raise `c_bar`, or check the mask and the residuals."""
    NON_FINITE = 3
    """The weighted solver returned NaN or infinity. Raise `c_bar`, or regularise the solver."""


class _Fields(NamedTuple):
    params: PyTree
    weights: jax.Array
    c_bar: jax.Array
    steps: jax.Array
    status: jax.Array


_BY_NAME = ("inlier_share", "cost")
_ALL = (*_Fields._fields, *_BY_NAME)


class GNCSolution(_Fields):
    """What `gnc_solve` found: a pytree, and a named tuple of the first five attributes.

    As in `os.stat_result`, the other attributes are read by name alone.

    Attributes:
        params: The last finite estimate.
        weights: The weights of its residuals, `[n]`. Outliers end near 0.
        c_bar: The inlier bound, given or estimated.
        steps: How many times the weighted solver ran, from the winning start if there are several.
        status: A `GNCStatus`, as an integer array.
        inlier_share: The share of the unmasked items whose residual is within `c_bar`.
        cost: The sum of their robust costs, to which an outlier adds at most `c_bar**2`.
    """

    # None in a solution that was built from five values.
    inlier_share: jax.Array = None  # type: ignore[assignment]
    cost: jax.Array = None  # type: ignore[assignment]

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        by_name = {name: named.pop(name, None) for name in _BY_NAME}
        solution = super().__new__(cls, *fields, **named)
        vars(solution).update(by_name)
        return solution

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in _ALL)
        return f"GNCSolution({shown})"

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)


jax.tree_util.register_pytree_with_keys(
    GNCSolution,
    lambda solution: ([(GetAttrKey(name), getattr(solution, name)) for name in _ALL], None),
    lambda _, children: GNCSolution(**dict(zip(_ALL, children, strict=True))),
)
