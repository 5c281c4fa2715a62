"""Weighted ridge regression, with each row's leave-one-out prediction in closed form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jaxst.labeler._arrays import TINY, mean


class Ridge(NamedTuple):
    """`held_out` `[rows, outputs]` predicts each row from a fit to all the others."""

    kernel: jax.Array
    bias: jax.Array
    held_out: jax.Array


@jax.jit
def fit_ridge(
    features: jax.Array, targets: jax.Array, weights: jax.Array, penalty: ArrayLike
) -> Ridge:
    """Minimises `sum(weights * (features @ kernel + bias - targets)**2) + penalty * |kernel|**2`.

    Args:
        features: `[rows, width]`.
        targets: `[rows, outputs]`.
        weights: `[rows]`. A row of weight 0 is predicted without being fitted.
        penalty: A positive number. The bias has no penalty.

    Example:
        >>> x = jnp.arange(4.0)[:, None]
        >>> round(float(fit_ridge(x, 2 * x, jnp.ones(4), 5.0).kernel[0, 0]), 3)
        1.0
    """
    centre, level = mean(features, weights), mean(targets, weights)
    roots = jnp.sqrt(weights + TINY**2)[:, None]
    inputs, outputs = roots * (features - centre), roots * (targets - level)
    # The two systems are equivalent, so the smaller one is solved.
    if len(inputs) < inputs.shape[1]:
        root = _inverse_root(inputs @ inputs.T, penalty)
        kernel = inputs.T @ (root.T @ (root @ outputs))
        leverage = 1 - penalty * jnp.sum(root**2, axis=0)
    else:
        root = _inverse_root(inputs.T @ inputs, penalty)
        kernel = root.T @ (root @ (inputs.T @ outputs))
        leverage = jnp.sum((inputs @ root.T) ** 2, axis=1)
    bias = level - centre @ kernel
    leverage = (leverage + weights / (weights.sum() + TINY))[:, None]
    held_out = targets + (features @ kernel + bias - targets) / jnp.maximum(1 - leverage, 1e-4)
    return Ridge(kernel, bias, held_out)


def _inverse_root(gram: jax.Array, penalty: ArrayLike) -> jax.Array:
    """A matrix `root` for which `root.T @ root` is the inverse of the penalised `gram`."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return solve_triangular(jnp.linalg.cholesky(gram + penalty * identity), identity, lower=True)
