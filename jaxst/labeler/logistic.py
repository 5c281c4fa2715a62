"""Multinomial logistic regression by preconditioned conjugate gradients, in a fixed time."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler._arrays import IMPOSSIBLE, TINY, softmax

_STEPS = 24
# A fitted model's rows have about this share of the curvature that a constant model's have.
_USUAL_CURVATURE, _LEAST_CURVATURE = 0.2, 1e-4


def fit_logistic(
    features: jax.Array,
    variances: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    penalty: ArrayLike,
) -> tuple[jax.Array, jax.Array]:
    """Minimises `sum(weights * cross_entropy) + penalty * |kernel|**2 / 2`.

    Args:
        features: `[rows, width]`, on principal axes, where the Hessian is nearly diagonal.
        variances: `[width]`, about the features' variance along each axis.
        targets: `[rows, classes]`, probabilities. A class that has none is never answered.
        weights: `[rows]`, 0 on padding.
        penalty: A positive number. The bias has no penalty.

    Returns:
        The kernel `[width, classes]` and the bias.
    """
    total = weights.sum() + TINY
    shares, weights = weights @ targets / total, weights[:, None] / total
    is_class = shares > 0
    inputs = jnp.pad(features, [(0, 0), (0, 1)], constant_values=1)
    penalties = jnp.append(jnp.full_like(variances, penalty / total), 0)[:, None]
    curvatures = _USUAL_CURVATURE * shares * (1 - shares) + _LEAST_CURVATURE
    precision = is_class / (jnp.append(variances, 1)[:, None] * curvatures + penalties)

    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        kernel, logits, direction, last = state
        predicted = softmax(logits, is_class)
        gradient = inputs.T @ (weights * (predicted - targets)) + penalties * kernel
        momentum = jnp.sum(precision * gradient * (gradient - last))
        momentum /= jnp.sum(precision * last**2) + TINY
        direction = precision * gradient + jnp.clip(momentum, 0, 1) * direction
        change = inputs @ direction
        # This is Newton's step along the line. The floor keeps saturated rows from overshooting.
        deviations = change - jnp.sum(predicted * change, axis=1, keepdims=True)
        curvature = jnp.sum(weights * (predicted + 0.1 * targets) * deviations**2)
        size = jnp.sum(gradient * direction) / (
            curvature + jnp.sum(penalties * direction**2) + TINY
        )
        return kernel - size * direction, logits - size * change, direction, gradient

    zeros = jnp.zeros_like(precision)
    kernel = zeros.at[-1].set(jnp.log(shares + TINY))
    kernel = jax.lax.fori_loop(0, _STEPS, step, (kernel, inputs @ kernel, zeros, zeros))[0]
    return kernel[:-1], jnp.where(is_class, kernel[-1], IMPOSSIBLE)
