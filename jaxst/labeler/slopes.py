"""Weighs the terms of the first guess by how well they predict labels that were left out."""

import jax
import jax.numpy as jnp

from jaxst.labeler._arrays import softmax
from jaxst.labeler.constants import Constants

_NEWTON_STEPS, _DAMPING = 8, 0.8
# With one label a text, the refinement sets the final scale, so the regression's slope stays near
# its prior. With several, the slopes and intercepts are the calibration, and follow the labels.
_RIDGE_SPREAD, _LEAST_RIDGE_SLOPE = 0.2, 0.2
_SIGMOID_SPREAD, _INTERCEPT_PRECISION = 3.0, 0.5


def softmax_slopes(
    constants: Constants,
    terms: jax.Array,
    offsets: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    is_class: jax.Array,
) -> jax.Array:
    """The likeliest weights of `terms` `[rows, classes, 2]`, under a normal prior."""
    prior = jnp.array([constants.ridge_slope, constants.name_slope])
    precision = jnp.array([_RIDGE_SPREAD, constants.name_spread]) ** -2

    def step(_: int, slopes: jax.Array) -> jax.Array:
        predicted = softmax(terms @ slopes + offsets, is_class)
        deviations = terms - jnp.sum(predicted[..., None] * terms, axis=1, keepdims=True)
        errors, curvatures = (weights[:, None] * x for x in (predicted - targets, predicted))
        slopes -= _newton_step(deviations, errors, curvatures, slopes - prior, precision)
        return jnp.maximum(slopes, jnp.array([_LEAST_RIDGE_SLOPE, 0]))

    return jax.lax.fori_loop(0, _NEWTON_STEPS // 2, step, prior)


def sigmoid_slopes(
    terms: jax.Array, targets: jax.Array, weights: jax.Array, is_class: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Platt scaling: slopes that all classes share, and an intercept for each class."""
    positives, prior = weights @ targets, jnp.array([1.0, 0.0])
    odds = jnp.log((positives + 0.5) / (weights.sum() - positives + 0.5))
    weights, precision = weights[:, None] * is_class, jnp.full(2, _SIGMOID_SPREAD**-2)

    def step(_: int, fit: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        slopes, intercepts = fit
        predicted = jax.nn.sigmoid(terms @ slopes + intercepts)
        errors, curvatures = weights * (predicted - targets), weights * predicted * (1 - predicted)
        # The intercepts are eliminated from the Newton system, which leaves centred terms.
        totals = curvatures.sum(axis=0) + _INTERCEPT_PRECISION
        means = jnp.sum(curvatures[..., None] * terms, axis=0) / totals[:, None]
        change = _newton_step(terms - means, errors, curvatures, slopes - prior, precision)
        intercepts -= jnp.clip(_DAMPING * errors.sum(axis=0) / totals - means @ change, -2, 2)
        return jnp.maximum(slopes - change, 0), intercepts

    return jax.lax.fori_loop(0, _NEWTON_STEPS, step, (prior, odds))


def _newton_step(
    terms: jax.Array,
    errors: jax.Array,
    curvatures: jax.Array,
    from_prior: jax.Array,
    precision: jax.Array,
) -> jax.Array:
    terms = terms.reshape(-1, terms.shape[-1])
    hessian = terms.T * curvatures.ravel() @ terms + jnp.diag(precision)
    return _DAMPING * jnp.linalg.solve(hessian, errors.ravel() @ terms + precision * from_prior)
