"""The classes' shares of the pool, and the bias that they add to the logits.

Two things show the shares: the pool's mean probabilities, by the EM of Saerens et al. (2002), and
the counts of the labels, as far as the labeled rows look like a random sample of the pool.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxst.labeler._arrays import TINY, mean, softmax
from jaxst.labeler.constants import Constants
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry

_EM_STEPS, _SINKHORN_STEPS = 3, 3
_STEPS_FOR_A_GIVEN_PRIOR = 30


class Counts(NamedTuple):
    """The sampled `labels` of each class, and the probability that they are `random`."""

    labels: jax.Array
    random: jax.Array

    @property
    def trust(self) -> jax.Array:
        """How much each class's count weighs against the pool's own estimate."""
        return self.random * self.labels / (self.labels + 1)


def count_labels(
    constants: Constants, geometry: Geometry, evidence: Evidence, pool: jax.Array
) -> Counts:
    """Tests whether the labeled rows have the mean embedding of the rows that `pool` weights."""
    is_sample, features = evidence.is_sample, geometry.features
    counts = is_sample @ evidence.labels
    gap = mean(features, is_sample) - mean(features, pool)
    # For a random sample, this has a mean of 0 and a standard deviation of 1.
    chance = 1 / jnp.maximum(is_sample.sum(), 1) + 1 / jnp.maximum(pool.sum(), 1)
    statistic = (gap @ gap / chance - 1) / jnp.sqrt(2 * jnp.sum(geometry.variances**2))
    is_even = jnp.all((counts == 0) | (counts >= counts.max() - 1))
    odds = jnp.where(is_even, constants.even_sample_odds, constants.sample_odds)
    random = jax.nn.sigmoid(jnp.log(odds) - constants.sample_slope * statistic)
    return Counts(counts, random * (counts.sum() > 0))


def fit_bias(
    constants: Constants,
    evidence: Evidence,
    logits: jax.Array,
    pool: jax.Array,
    is_class: jax.Array,
    counts: Counts,
    shares: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Returns the bias `[classes]` for `logits`, and the pool's own estimate of the shares.

    A prior that the user gave is obeyed.

    Args:
        pool: `[rows]`, the weight of each row in the pool.
        shares: The last estimate, from which EM goes on.
    """
    likelihoods, even = softmax(logits, is_class) + TINY, is_class / is_class.sum()

    def predicted(bias: jax.Array) -> jax.Array:
        factors = softmax(bias, is_class)
        return pool / (likelihoods @ factors) @ likelihoods * factors / (pool.sum() + TINY)

    def em_step(_: int, shares: jax.Array) -> jax.Array:
        found = predicted(constants.share_power * _log(shares))
        return (found + constants.even_share * even) / (1 + constants.even_share)

    def towards_prior(_: int, bias: jax.Array) -> jax.Array:
        return bias + _log(prior) - _log(predicted(bias))

    if (prior := evidence.prior) is not None:
        # The prior has no share for the none class, whose examples keep their own.
        prior = prior + evidence.is_none * mean(evidence.labels, evidence.is_trusted)
        prior /= prior.sum()
        return jax.lax.fori_loop(0, _STEPS_FOR_A_GIVEN_PRIOR, towards_prior, _log(prior)), prior
    shares = jax.lax.fori_loop(0, _EM_STEPS, em_step, shares)
    counted = _log(counts.labels + constants.count_smoothing)
    counted = _log(softmax(counted, is_class))
    target = softmax(_log(shares) + counts.trust * (counted - _log(shares)), is_class)
    start, strength = constants.share_power * _log(target), counts.random * constants.balancing

    def towards_target(_: int, bias: jax.Array) -> jax.Array:
        return start + strength * (bias - start + _log(target) - _log(predicted(bias)))

    return jax.lax.fori_loop(0, _SINKHORN_STEPS, towards_target, start), shares


def final_shares(
    evidence: Evidence,
    probabilities: jax.Array,
    pool: jax.Array,
    is_class: jax.Array,
    counts: Counts,
) -> jax.Array:
    """The shares to report. A random sample's counts are unbiased, and the answers are not."""
    answers = jax.nn.one_hot(probabilities.argmax(axis=1), len(is_class))
    predicted = mean((probabilities + answers) / 2, pool)
    if evidence.prior is not None:
        none = predicted * evidence.is_none
        return none + (1 - none.sum()) * evidence.prior
    sampled = (counts.labels + predicted) / (counts.labels.sum() + 1) * (predicted @ is_class)
    shares = predicted + counts.trust * (sampled - predicted)
    return shares / (shares.sum() + TINY)


def _log(shares: Any) -> jax.Array:
    return jnp.log(shares + 1e-6)
