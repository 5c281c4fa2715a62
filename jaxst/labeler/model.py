"""Adds up the terms of evidence, and refines the result on the pool."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler import sources
from jaxst.labeler._arrays import IMPOSSIBLE, TINY, centred, mean, softmax, spread
from jaxst.labeler.constants import Constants
from jaxst.labeler.discriminant import discriminant
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry
from jaxst.labeler.guess import first_guess, given_labels
from jaxst.labeler.logistic import fit_logistic
from jaxst.labeler.shares import count_labels, fit_bias
from jaxst.labeler.strays import find_strays

_TRUSTED_WEIGHT = 2.0
# Prior confusions that count as this many rows ignore the counted ones.
_PRIOR_ALONE = 1e9


class Posterior(NamedTuple):
    """What a head is fitted to: `probabilities` `[rows, classes]`, and the rows' `weights`."""

    probabilities: jax.Array
    weights: jax.Array


class Info(NamedTuple):
    """What `fit` found besides the posterior.

    Attributes:
        logits: `[rows, classes]`, from a row's text alone, without its own label or votes.
        shares: `[classes]`, of the pool. Strays count only if there is a none class.
        is_stray: `[rows]`, the probability that a row is far from every class.
        stray_share: The pool's share of strays, of which `is_stray` finds only the clear ones.
        significance: `[sources]`, by how many standard errors each source beats chance.
    """

    logits: jax.Array
    shares: jax.Array
    is_stray: jax.Array
    stray_share: jax.Array
    significance: jax.Array | None


class _State(NamedTuple):
    """The terms of `log q`: `text` and `votes` `[rows, classes]`, and the classes' `bias`."""

    text: jax.Array
    votes: jax.Array
    bias: jax.Array
    shares: jax.Array


@functools.partial(jax.jit, static_argnames=("steps", "multi_label"))
def fit(
    constants: Constants,
    geometry: Geometry,
    evidence: Evidence,
    steps: int = 4,
    multi_label: bool = False,
) -> tuple[Posterior, Info]:
    """Gives every row its probability of each class.

    Args:
        steps: How often the discriminant is fitted. With several labels it is not used.
        multi_label: Whether a row has any number of classes, each with its own probability.
    """
    if multi_label:
        return _fit_several(constants, geometry, evidence)
    # A none class without examples has no cluster, so only its distance gives it rows.
    has_examples = given_labels(evidence)[0].any(axis=0)
    is_class = evidence.is_class * (1 - evidence.is_none * ~has_examples)
    guess = first_guess(constants, geometry, evidence, is_class, multi_label)
    strays, stray_share = find_strays(constants, geometry, evidence, softmax(guess, is_class))
    pool = evidence.is_pool * jax.nn.sigmoid(-strays)
    counts = count_labels(constants, geometry, evidence, pool)
    prior, votes, significance = evidence.prior, evidence.votes, None
    if prior is not None:  # It has no share for the none class, whose examples keep their own.
        prior += evidence.is_none * mean(evidence.labels, evidence.is_trusted)
        prior /= prior.sum()
    if votes is not None:
        beliefs = _or_trusted(softmax(guess, is_class), evidence)
        reliability, significance = sources.agreement(votes, beliefs, evidence.is_row)

    def of_votes(logits: jax.Array, prior_rows: ArrayLike) -> jax.Array:
        if votes is None:
            return jnp.zeros(())
        return sources.log_likelihood(votes, reliability, memberships(logits), prior_rows)

    def memberships(logits: jax.Array) -> jax.Array:
        return pool[:, None] * softmax(logits, is_class) + _TRUSTED_WEIGHT * evidence.labels

    def updated(text: jax.Array, last: _State) -> _State:
        bias, shares = fit_bias(
            constants, text + last.votes, pool, is_class, counts, prior, last.shares
        )
        prior_rows = constants.confusion_rows * is_class.sum()
        return _State(text, of_votes(text + bias + last.votes, prior_rows), bias, shares)

    def step(count: jax.Array, state: _State) -> _State:
        logits = state.text + state.bias + constants.vote_power * state.votes
        fitted = discriminant(
            geometry, memberships(constants.sharpness * logits), constants.shrinkage
        )
        fitted *= scale / spread(fitted, evidence.is_row, is_class)
        text = constants.gain * (guess + (count > 0) * mixing * (centred(fitted, is_class) - guess))
        return updated(jnp.where((count > 0) | (steps == 0), text, guess), state)

    # A discriminant needs many rows a class, and embeddings that differ.
    rows = evidence.is_row.sum() / is_class.sum() * geometry.features.any()
    mixing = rows / (rows * (1 + constants.anchoring) + constants.anchoring_rows)
    scale = spread(guess, evidence.is_row, is_class)
    start = _State(guess, of_votes(guess, _PRIOR_ALONE), 0 * is_class, is_class / is_class.sum())
    state = jax.lax.fori_loop(0, steps + 1, step, start)

    def with_strays(logits: jax.Array) -> jax.Array:
        known = jax.nn.log_softmax(jnp.where(is_class, logits, IMPOSSIBLE))
        return jnp.where(evidence.is_none, jnp.logaddexp(known, strays[:, None]), known)

    text = state.text + state.bias
    found = softmax(with_strays(text + constants.final_vote_power * state.votes), evidence.is_class)
    pool = jnp.where(evidence.is_none.any(), evidence.is_pool, pool)
    answers = jax.nn.one_hot(found.argmax(axis=1), len(is_class))
    predicted = mean((found + answers) / 2, pool)
    # A random sample's counts are unbiased, where the model's answers are not.
    sampled = (counts.labels + predicted) / (counts.labels.sum() + 1)
    trust = counts.random * is_class * counts.labels / (counts.labels + 1)
    shares = predicted + trust * (sampled * (predicted @ is_class) - predicted)
    is_stray = jax.nn.sigmoid(strays) * evidence.is_pool
    info = Info(
        with_strays(text), shares / (shares.sum() + TINY), is_stray, stray_share, significance
    )
    return Posterior(
        _or_trusted(found, evidence), head_weights(constants, found, pool, evidence)
    ), info


@jax.jit
def fit_head(
    constants: Constants, geometry: Geometry, probabilities: jax.Array, weights: jax.Array
) -> dict[str, jax.Array]:
    """Fits a linear head to a `Posterior` of one label a text, so that new texts need no pool.

    Returns:
        A `kernel` and a `bias`, for the embeddings that `prepare` was given.
    """
    kernel, bias = fit_logistic(
        geometry.features, geometry.variances, probabilities, weights, constants.head_penalty
    )
    kernel = geometry.axes @ kernel
    return {"kernel": kernel, "bias": bias - geometry.centre @ kernel}


def _fit_several(
    constants: Constants, geometry: Geometry, evidence: Evidence
) -> tuple[Posterior, Info]:
    """Each class is a task of two classes, in which a source's other votes count against it."""
    logits = guess = first_guess(constants, geometry, evidence, evidence.is_class, True)
    significance = None
    if (votes := evidence.votes) is not None:
        is_asked = votes.any(axis=2)

        def of_class(votes: jax.Array, beliefs: jax.Array) -> tuple[jax.Array, jax.Array]:
            votes = jnp.stack([is_asked - votes, votes], axis=-1)
            beliefs = jnp.stack([1 - beliefs, beliefs], axis=-1) * evidence.is_row[:, None]
            reliability, significance = sources.agreement(votes, beliefs, evidence.is_row)
            found = sources.log_likelihood(votes, reliability, beliefs, _PRIOR_ALONE)
            return found[:, 1] - found[:, 0], significance

        beliefs = _or_trusted(jax.nn.sigmoid(guess), evidence)
        odds, significance = jax.vmap(of_class, -1, -1)(jnp.minimum(votes, 1), beliefs)
        logits += constants.vote_power * odds
        significance = significance @ evidence.is_class / jnp.sqrt(evidence.is_class.sum())
    found = jax.nn.sigmoid(logits) * evidence.is_class
    weights = evidence.is_pool + _TRUSTED_WEIGHT * evidence.is_trusted
    info = Info(guess, mean(found, evidence.is_pool), 0 * weights, jnp.zeros(()), significance)
    return Posterior(_or_trusted(found, evidence), weights), info


def _or_trusted(probabilities: jax.Array, evidence: Evidence) -> jax.Array:
    return jnp.where(evidence.is_trusted[:, None], evidence.labels, probabilities)


@jax.jit
def head_weights(
    constants: Constants, probabilities: jax.Array, pool: jax.Array, evidence: Evidence
) -> jax.Array:
    """The rows' weights in the head, given the weight `pool` of each unlabeled row.

    New texts may be of a class that the pool lacks, so its labeled rows make up its weight.
    """
    least = constants.least_class_weight * pool.sum() / evidence.is_class.sum()
    lacking = jnp.maximum(least - pool @ probabilities, 0) * (1 - evidence.is_none)
    counts = jnp.maximum(evidence.labels.sum(axis=0), 1)
    return pool + evidence.labels @ (_TRUSTED_WEIGHT + lacking / counts)
