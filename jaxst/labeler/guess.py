"""The first guess: a ridge regression, the descriptions and a teacher, each with its own weight."""

import jax
import jax.numpy as jnp

from jaxst.labeler._arrays import TINY, centred, mean, spread
from jaxst.labeler.constants import Constants
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry
from jaxst.labeler.logistic import fit_logistic
from jaxst.labeler.ridge import fit_ridge
from jaxst.labeler.slopes import sigmoid_slopes, softmax_slopes

_LOGISTIC_PENALTY = 0.03


def given_labels(evidence: Evidence) -> tuple[jax.Array, jax.Array]:
    """Each row's trusted label or else its mean vote, and a mask of the rows that have votes."""
    if evidence.votes is None:
        return evidence.labels, 0 * evidence.is_row
    voters = jnp.sum(evidence.votes.any(axis=2), axis=1)
    voted = evidence.votes.sum(axis=1) / jnp.maximum(voters, 1)[:, None]
    is_trusted = evidence.is_trusted[:, None] > 0
    return jnp.where(is_trusted, evidence.labels, voted), evidence.is_pool * (voters > 0)


def first_guess(
    constants: Constants, geometry: Geometry, evidence: Evidence, is_class: jax.Array
) -> jax.Array:
    """Returns logits `[rows, classes]`, in which a row's own votes are left out.

    All classes count alike in every fit, so the logits don't favour the common ones.
    """
    support = evidence.support
    targets, weights = _supporting_rows(constants, evidence)
    targets /= jnp.maximum(targets.sum(axis=1, keepdims=True), 1)
    counts = targets.sum(axis=0)
    weights *= targets @ (mean(counts, counts > 0) / (counts + TINY) * (counts > 0))

    def standardised(scores: jax.Array) -> jax.Array:
        return centred(scores, is_class) / spread(scores, evidence.is_row, is_class)

    names = _name_directions(geometry, evidence, is_class)
    named = standardised(geometry.smoothed @ names.T)
    outputs = jnp.hstack([targets, named[support]])
    learnt, explained = jnp.hsplit(_regress(constants, geometry, support, outputs, weights), 2)
    # The descriptions add only what the regression has not already learnt from the labels.
    terms = jnp.stack([standardised(learnt), named - explained], axis=-1)
    taught = constants.logit_slope * standardised(evidence.logits)
    # A class's only row shows nothing when it is left out.
    left_out = targets, weights * (targets @ (counts > 1))
    slopes = softmax_slopes(constants, terms[support], taught[support], *left_out, is_class)
    guess = centred(terms @ slopes + taught, is_class)

    # Least squares cannot part many similar classes, which a logistic regression can. That one has
    # no leave-one-out form, so it sees only the trusted rows, and each description as one more row.
    trusted = weights * evidence.is_trusted[support]
    kernel, bias = fit_logistic(
        jnp.vstack([geometry.smoothed[support], names]),
        geometry.variances,
        jnp.vstack([targets, jnp.diag(is_class)]),
        jnp.append(trusted, is_class * names.any()),
        _LOGISTIC_PENALTY,
    )
    fitted = standardised(geometry.smoothed @ kernel + bias * is_class)
    share = is_class.sum() / (is_class.sum() + constants.logistic_classes)
    knows_every_class = names.any() | jnp.all((trusted @ targets > 0) == is_class)
    share *= knows_every_class * trusted.sum() / (weights.sum() + TINY)
    guess += share * (fitted * spread(guess, evidence.is_row, is_class) - guess)

    # A fit puts a class's only row far above the class's other rows, and so its boundary too. The
    # fewer rows a class has beside the others, the more the pool sets its level instead.
    levels = mean(guess, evidence.is_pool)
    doubt = (counts > 0) * (1 - counts / (counts.max() + TINY)) / jnp.maximum(counts, 1)
    return centred(guess - doubt * (levels - mean(levels, counts)), is_class)


def first_guess_of_several(
    constants: Constants, geometry: Geometry, evidence: Evidence
) -> jax.Array:
    """Returns a calibrated logit for each class, in which a row's own labels are left out."""
    support, (targets, weights) = evidence.support, _supporting_rows(constants, evidence)
    named = geometry.smoothed @ _name_directions(geometry, evidence, evidence.is_class).T
    terms = jnp.stack([_regress(constants, geometry, support, targets, weights), named], axis=-1)
    terms -= mean(terms, evidence.is_row)
    terms *= jax.lax.rsqrt(mean(terms**2, evidence.is_row) + 1e-6)
    slopes, intercepts = sigmoid_slopes(terms[support], targets, weights, evidence.is_class)
    return terms @ slopes + intercepts


def _supporting_rows(constants: Constants, evidence: Evidence) -> tuple[jax.Array, jax.Array]:
    """The targets and weights of the rows in `evidence.support`."""
    support, (targets, is_voted) = evidence.support, given_labels(evidence)
    weights = (evidence.is_trusted + constants.vote_weight * is_voted)[support] * (support >= 0)
    return targets[support] * (weights > 0)[:, None], weights


def _name_directions(geometry: Geometry, evidence: Evidence, is_class: jax.Array) -> jax.Array:
    """How each description differs from the mean one, `[classes, width]`, at about unit length."""
    differences = evidence.names - mean(evidence.names, is_class)
    names = differences @ geometry.axes * is_class[:, None]
    return names * jax.lax.rsqrt(mean(names**2, is_class).sum() + TINY)


def _regress(
    constants: Constants,
    geometry: Geometry,
    support: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
) -> jax.Array:
    """Fits the rows `support`, and predicts every row without its own target."""
    rows, words = geometry.smoothed, geometry.words
    scale = jnp.sqrt(constants.word_weight)
    inputs = jnp.hstack([rows[support], scale * words[support]])
    kernel, bias, held_out = fit_ridge(inputs, targets, weights, constants.penalty)
    of_axes, of_words = jnp.split(kernel, [rows.shape[1]])
    predicted = rows @ of_axes + words @ (scale * of_words) + bias
    return predicted.at[jnp.where(support < 0, len(rows), support)].set(held_out, mode="drop")
