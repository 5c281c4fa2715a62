"""Adds up the terms of evidence, and refines the result on the pool."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler import sources
from jaxst.labeler._arrays import IMPOSSIBLE, centred, mean, softmax, spread
from jaxst.labeler.constants import Constants
from jaxst.labeler.discriminant import discriminant
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry
from jaxst.labeler.guess import first_guess, first_guess_of_several, given_labels
from jaxst.labeler.logistic import fit_logistic
from jaxst.labeler.shares import Counts, count_labels, final_shares, fit_bias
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
        is_stray: `[rows]`, the probability that a pool row is far from every class.
        significance: `[sources]`, by how many standard errors each source beats chance.
    """

    logits: jax.Array
    shares: jax.Array
    is_stray: jax.Array
    significance: jax.Array | None


class _Terms(NamedTuple):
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
    guess = first_guess(constants, geometry, evidence, is_class)
    beliefs = softmax(guess, is_class)
    strays = find_strays(constants, geometry, evidence, beliefs)
    pool = evidence.is_pool * jax.nn.sigmoid(-strays)
    # Labels that include strays are a sample of the whole pool, and others of its known rows.
    sampled = jnp.where(has_examples @ evidence.is_none, evidence.is_pool, pool)
    counts = count_labels(constants, geometry, evidence, sampled)
    agreement = None
    if evidence.votes is not None:
        agreement = sources.agreement(evidence.votes, _or_trusted(beliefs, evidence), evidence)
    terms = _refine(constants, geometry, evidence, is_class, guess, pool, counts, agreement, steps)

    def with_strays(logits: jax.Array) -> jax.Array:
        known = jax.nn.log_softmax(jnp.where(is_class, logits, IMPOSSIBLE))
        return jnp.where(evidence.is_none, jnp.logaddexp(known, strays[:, None]), known)

    text = terms.text + terms.bias
    found = softmax(with_strays(text + terms.votes), evidence.is_class)
    pool = jnp.where(evidence.is_none.any(), evidence.is_pool, pool)
    info = Info(
        logits=with_strays(text),
        shares=final_shares(evidence, found, pool, is_class, counts),
        is_stray=jax.nn.sigmoid(strays) * evidence.is_pool,
        significance=agreement and agreement.significance,
    )
    weights = head_weights(constants, found, pool, evidence)
    return Posterior(_or_trusted(found, evidence), weights), info


def _refine(
    constants: Constants,
    geometry: Geometry,
    evidence: Evidence,
    is_class: jax.Array,
    guess: jax.Array,
    pool: jax.Array,
    counts: Counts,
    agreement: sources.Agreement | None,
    steps: int,
) -> _Terms:
    """Fits the discriminant, the shares and the sources' confusions in turn."""
    classes, scale = is_class.sum(), spread(guess, evidence.is_row, is_class)
    # A discriminant needs many rows a class, and embeddings that differ.
    rows = evidence.is_row.sum() / classes * geometry.features.any()
    mixing = rows / (rows * (1 + constants.anchoring) + constants.anchoring_rows)
    # The text's logits are overconfident with many classes, and the votes' with a few.
    power = jnp.minimum(constants.vote_power * classes, 1)

    def memberships(logits: jax.Array) -> jax.Array:
        return pool[:, None] * softmax(logits, is_class) + _TRUSTED_WEIGHT * evidence.labels

    def of_votes(logits: jax.Array, prior_rows: ArrayLike) -> jax.Array:
        if evidence.votes is None or agreement is None:
            return jnp.zeros(())
        members = memberships(logits)
        return sources.log_likelihood(evidence.votes, agreement.reliability, members, prior_rows)

    def step(count: jax.Array, last: _Terms) -> _Terms:
        members = memberships(constants.sharpness * (last.text + last.bias + power * last.votes))
        fitted = discriminant(geometry, members, constants.shrinkage)
        fitted = centred(fitted, is_class) * scale / spread(fitted, evidence.is_row, is_class)
        # The first step only fits the shares and the confusions to the guess.
        text = jnp.where(count > 0, constants.gain * (guess + mixing * (fitted - guess)), guess)
        logits = text + last.votes
        bias, shares = fit_bias(constants, evidence, logits, pool, is_class, counts, last.shares)
        return _Terms(
            text, of_votes(logits + bias, constants.confusion_rows * classes), bias, shares
        )

    start = _Terms(guess, of_votes(guess, _PRIOR_ALONE), 0 * is_class, is_class / classes)
    terms = jax.lax.fori_loop(0, steps + 1, step, start)
    return terms._replace(votes=power * terms.votes)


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
    logits = guess = first_guess_of_several(constants, geometry, evidence)
    significance = None
    if (votes := evidence.votes) is not None:
        is_asked = votes.any(axis=2)

        def of_class(votes: jax.Array, beliefs: jax.Array) -> tuple[jax.Array, jax.Array]:
            votes = jnp.stack([is_asked - votes, votes], axis=-1)
            beliefs = jnp.stack([1 - beliefs, beliefs], axis=-1) * evidence.is_row[:, None]
            reliability, significance = sources.agreement(votes, beliefs, evidence)
            found = sources.log_likelihood(votes, reliability, beliefs, _PRIOR_ALONE)
            return found[:, 1] - found[:, 0], significance

        beliefs = _or_trusted(jax.nn.sigmoid(guess), evidence)
        odds, significance = jax.vmap(of_class, -1, -1)(jnp.minimum(votes, 1), beliefs)
        logits += odds
        significance = significance @ evidence.is_class / jnp.sqrt(evidence.is_class.sum())
    found = jax.nn.sigmoid(logits) * evidence.is_class
    weights = evidence.is_pool + _TRUSTED_WEIGHT * evidence.is_trusted
    info = Info(guess, mean(found, evidence.is_pool), 0 * weights, significance)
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
