"""Reductions that skip padding."""

import jax
import jax.numpy as jnp

TINY = 1e-9
# The logit of a class that a row cannot have. It is finite, so that gradients are too.
IMPOSSIBLE = -1e4


def mean(values: jax.Array, weights: jax.Array) -> jax.Array:
    """The weighted mean over the first axis, or 0 if no row has weight."""
    return jnp.tensordot(weights / (weights.sum() + TINY), values, 1)


def centred(scores: jax.Array, is_class: jax.Array) -> jax.Array:
    """Subtracts each row's mean score, which a softmax ignores. Other classes get 0."""
    return (scores - (scores @ is_class)[..., None] / is_class.sum()) * is_class


def spread(scores: jax.Array, weights: jax.Array, is_class: jax.Array) -> jax.Array:
    """The standard deviation of the centred scores over the rows, pooled over the classes."""
    deviations = centred(scores - mean(scores, weights), is_class)
    return jnp.sqrt(mean(deviations**2, weights).sum() / is_class.sum() + 1e-8)


def softmax(logits: jax.Array, is_class: jax.Array) -> jax.Array:
    return jax.nn.softmax(jnp.where(is_class, logits, IMPOSSIBLE))
