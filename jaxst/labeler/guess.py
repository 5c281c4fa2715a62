"""The first guess: a ridge regression, the descriptions and a teacher, each with its own weight."""

import jax
import jax.numpy as jnp

from jaxst.labeler._arrays import TINY, centred, mean, softmax, spread
from jaxst.labeler.constants import Constants
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry
from jaxst.labeler.logistic import fit_logistic
from jaxst.labeler.ridge import fit_ridge

_LOGISTIC_PENALTY = 0.03
_NEWTON_STEPS, _DAMPING = 8, 0.8
# With one label a text, the refinement sets the final scale, so the regression's slope stays near
# its prior. With several, the slopes and intercepts are the calibration, and follow the labels.
_RIDGE_SPREAD, _LEAST_RIDGE_SLOPE = 0.2, 0.2
_SIGMOID_SPREAD, _INTERCEPT_PRECISION = 3.0, 0.5


def given_labels(evidence: Evidence) -> tuple[jax.Array, jax.Array]:
    """Each row's trusted label or else its mean vote, and a mask of the rows that have votes."""
    if evidence.votes is None:
        return evidence.labels, 0 * evidence.is_row
    voters = jnp.sum(evidence.votes.any(axis=2), axis=1)
    voted = evidence.votes.sum(axis=1) / jnp.maximum(voters, 1)[:, None]
    is_trusted = evidence.is_trusted[:, None] > 0
    return jnp.where(is_trusted, evidence.labels, voted), evidence.is_pool * (voters > 0)


def first_guess(
    constants: Constants,
    geometry: Geometry,
    evidence: Evidence,
    is_class: jax.Array,
    multi_label: bool,
) -> jax.Array:
    """Returns logits `[rows, classes]`, in which a row's own label and votes are left out.

    With one label a text, all classes count alike, so the logits don't favour the common ones.
    """
    is_row, support = evidence.is_row, evidence.support
    targets, is_voted = given_labels(evidence)
    weights = (evidence.is_trusted + constants.vote_weight * is_voted)[support] * (support >= 0)
    targets = targets[support] * (weights > 0)[:, None]
    if not multi_label:
        targets /= jnp.maximum(targets.sum(axis=1, keepdims=True), 1)
        counts = targets.sum(axis=0)
        weights *= targets @ (mean(counts, counts > 0) / (counts + TINY) * (counts > 0))

    names = (evidence.names - mean(evidence.names, is_class)) @ geometry.axes * is_class[:, None]
    named = geometry.smoothed @ names.T
    taught = centred(evidence.logits, is_class)
    named, taught = (scores / spread(scores, is_row, is_class) for scores in (named, taught))
    outputs = jnp.hstack([targets, named[support]])
    learnt, explained = jnp.hsplit(_regress(constants, geometry, support, outputs, weights), 2)

    if multi_label:
        terms = jnp.stack([learnt, named], axis=-1)
        terms -= mean(terms, is_row)
        terms *= jax.lax.rsqrt(mean(terms**2, is_row) + 1e-6)
        slopes, intercepts = _sigmoid_slopes(terms[support], targets, weights, is_class)
        return terms @ slopes + intercepts
    # The descriptions add only what the regression has not already learnt from the labels.
    learnt = centred(learnt, is_class) / spread(learnt, is_row, is_class)
    terms = jnp.stack([learnt, named - explained], axis=-1)
    offsets = constants.logit_slope * taught
    weights_of_classes = weights
    weights *= targets @ (counts > 1)  # A class's only row shows nothing when it is left out.
    slopes = _softmax_slopes(
        constants, terms[support], offsets[support], targets, weights, is_class
    )
    guess = centred(terms @ slopes + offsets, is_class)

    # Least squares cannot part many similar classes, which a logistic regression can. That one has
    # no leave-one-out form, so it sees only the trusted rows, whose own guess is never used.
    trusted = weights_of_classes * evidence.is_trusted[support]
    fitted = _logistic_logits(
        geometry, geometry.smoothed[support], targets, trusted, names, is_class
    )
    fitted *= spread(guess, is_row, is_class) / spread(fitted, is_row, is_class)
    share = is_class.sum() / (is_class.sum() + constants.logistic_classes)
    share *= trusted.sum() / (weights_of_classes.sum() + TINY)
    share *= names.any() | jnp.all((trusted @ targets > 0) == is_class)  # It must know every class.
    return guess + share * (fitted - guess)


def _logistic_logits(
    geometry: Geometry,
    rows: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    names: jax.Array,
    is_class: jax.Array,
) -> jax.Array:
    """Fits the labeled `rows`, and each description as one more row of its class."""
    names *= jax.lax.rsqrt(mean(names**2, is_class).sum() + TINY)
    kernel, bias = fit_logistic(
        jnp.vstack([rows, names]),
        geometry.variances,
        jnp.vstack([targets, jnp.diag(is_class)]),
        jnp.append(weights, is_class * names.any()),
        _LOGISTIC_PENALTY,
    )
    return centred(geometry.smoothed @ kernel + bias * is_class, is_class)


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


def _softmax_slopes(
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


def _sigmoid_slopes(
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
