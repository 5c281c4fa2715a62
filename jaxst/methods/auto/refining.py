"""Pseudo-labels refined on fixed embeddings, where a step takes milliseconds and not minutes.

Each step gives the classes their shares, averages every row's probabilities with its neighbours',
takes the surest rows of each class, and fits a linear discriminant to them and to the known rows.
Where the shares are unknown, a class may grow to fit its cluster, but never for being large.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst import kernels
from jaxst.methods.auto.calibration import TINY, balancing, normalised, scale_for

_KNOWN_WEIGHT = 3.0
_SHRINKAGE = 0.3
# With this many pool rows a class, the discriminant and the first guess count alike.
_EVEN_AT_ROWS = 50
# The share of each class that is trusted grows from this to all, and never falls below the count.
_FIRST_SHARE, _FEWEST_TRUSTED = 0.3, 50
# An estimated class prior comes from our own pseudo-labels, so only its square root is applied,
# and only in the last step.
_PRIOR_POWER = 0.5


class Known(NamedTuple):
    """Rows whose class is given: `features` [n, width], `labels` and `weights` [n]."""

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Queries(NamedTuple):
    """The pool's rows, followed by rows that are predicted but not fitted to.

    Attributes:
      features: [n, width].
      neighbors: [n, k], rows of the pool.
      hints: [pool, classes], logits that are added at every step.
    """

    features: np.ndarray
    neighbors: jax.Array
    hints: np.ndarray


class Rules(NamedTuple):
    """As `Auto`'s options."""

    refinements: int
    smoothing: float
    c_bar: float


@functools.partial(jax.jit, static_argnames="rules")
@jax.default_matmul_precision("highest")
def refine(
    guess: jax.Array,
    queries: Queries,
    known: Known,
    accuracy: jax.Array,
    prior: jax.Array | None,
    rules: Rules,
) -> jax.Array:
    """Probabilities [n, classes] from the logits `guess`, which are right with about `accuracy`."""
    pool, classes = slice(len(queries.hints)), guess.shape[1]

    def tempered(logits: jax.Array) -> jax.Array:
        return logits * scale_for(logits[pool], accuracy)

    def believed(logits: jax.Array, prior_power: float) -> jax.Array:
        own = jax.nn.softmax(logits.at[pool].add(queries.hints)) + TINY
        if prior is None:
            own = normalised(own * own[pool].mean(axis=0) ** prior_power)
        else:
            own = normalised(own * balancing(own[pool], prior))
        return own + rules.smoothing * (own[queries.neighbors].mean(axis=1) - own)

    def step(logits: jax.Array, share: jax.Array) -> tuple[jax.Array, None]:
        belief = believed(logits, 0.0)[pool]
        labels, sure = belief.argmax(axis=-1), belief.max(axis=-1)
        weights = robust_weights(sure, rules.c_bar) * surest(labels, sure, share, classes)
        kernel, bias = discriminant(
            jnp.concatenate([queries.features[pool], known.features]),
            jax.nn.one_hot(jnp.concatenate([labels, known.labels]), classes),
            jnp.concatenate([weights, _KNOWN_WEIGHT * known.weights]),
        )
        fitted = tempered(queries.features @ kernel + bias)
        return tempered(fitted + loyalty * (first - fitted)), None

    first = tempered(guess)
    loyalty = _EVEN_AT_ROWS / (_EVEN_AT_ROWS + len(queries.hints) / classes)
    logits, _ = jax.lax.scan(step, first, jnp.linspace(1.0, _FIRST_SHARE, rules.refinements)[::-1])
    return believed(logits, _PRIOR_POWER)


def robust_weights(confidence: jax.Array | np.ndarray, c_bar: float) -> jax.Array:
    """GNC's final weights, for the loss that each pseudo-label has under its own belief."""
    return kernels.sgm_weights(-jnp.log(confidence), 1.0, c_bar, 0.0)


def surest(labels: jax.Array, confidence: jax.Array, share: jax.Array, classes: int) -> jax.Array:
    """A mask of the most confident `share` of each class."""
    sizes = jnp.bincount(labels, length=classes)
    place = jnp.argsort(jnp.lexsort((-confidence, labels)))
    rank = place - (jnp.cumsum(sizes) - sizes)[labels]
    return rank < jnp.maximum(share * sizes[labels], _FEWEST_TRUSTED)


def discriminant(
    features: jax.Array, targets: jax.Array, weights: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The kernel and bias of LDA, with the shared covariance shrunk towards a sphere."""
    masses = targets * weights[:, None]
    means = masses.T @ features / (masses.sum(axis=0)[:, None] + TINY)
    residuals = features - targets @ means
    covariance = (residuals.T * weights) @ residuals / (weights.sum() + TINY)
    width = len(covariance)
    sphere = (jnp.trace(covariance) + 1e-4) / width * jnp.eye(width)
    shrunk = covariance + _SHRINKAGE * (sphere - covariance)
    kernel = jax.scipy.linalg.solve(shrunk, means.T, assume_a="pos")
    return kernel, -0.5 * jnp.sum(means.T * kernel, axis=0)
