"""Pseudo-labels from untrusted votes.

Each row first gets a belief that its own votes did not shape. The sources' confusions are measured
against those beliefs, and the votes then update them by Bayes' rule.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jaxst import kernels
from jaxst.errors import JaxstError
from jaxst.methods.auto import held_out, sources
from jaxst.methods.auto.labeling import Labeling, from_probe
from jaxst.methods.auto.refinement import Rules, refine
from jaxst.methods.auto.scaling import normalised, scale_for
from jaxst.methods.auto.space import TINY, Space
from jaxst.methods.auto.view import View
from jaxst.methods.records import VoteFindings
from jaxst.training.probe import fit_head, head_logits
from jaxst.training.ridge import fit_ridge

_PENALTY, _TRUSTED_WEIGHT = 3.0, 3.0
_SIGNIFICANT = 3.0
_MOST_REWEIGHTINGS = 8
_BELIEF_CONFIDENCE = 0.85
# If the trusted rows alone reproduce the votes, they get this share of the belief, and the votes
# lose this share of their power.
_MOST_OWN_SHARE, _MOST_DISCOUNT = 0.5, 0.8
# The accuracy that the votes suggest counts as this many trusted rows.
_VOTE_ROWS = 20


class Weighting(NamedTuple):
    """`robust_cost` and `c_bar`, as in `Auto`."""

    cost: str
    c_bar: float


def from_votes(view: View, rules: Rules, weighting: Weighting, probe_c: float) -> Labeling:
    """Labels the pool from its votes, the trusted rows and the embeddings."""
    assert view.votes is not None
    labels, labeled, classes = view.labels, view.labeled, view.classes
    space = view.space(rules.k)
    features = space.smoothed(space.features, rules.smoothing)
    features /= np.sqrt(np.square(features).sum(axis=1).mean()) + TINY
    own = from_probe(view, rules, probe_c, blend=False) if len(set(labels)) == classes else None
    own_beliefs = own and np.vstack([own.held_out[1], own.targets])

    is_used = _useful_sources(space, view.votes, labels, own_beliefs)
    votes = view.votes * is_used[:, None]
    if not is_used.any():
        if own is None:
            raise JaxstError(
                f"On these {len(votes):,} rows, no column of weak labels is clearly better than "
                "chance. Check --weak-labels, add rows, or give trusted rows of every class with "
                "--labeled."
            )
        return own._replace(votes=VoteFindings(own.targets, own.targets, is_used))

    scores = _robust_scores(features, votes, labels, weighting)
    beliefs, prior = _refined(space, scores, rules)
    voted = sources.majority(votes)
    covered, sufficiency = voted >= 0, 0.0
    if own_beliefs is not None:
        # A source's systematic errors are learnt by every model that trains on it. The trusted
        # rows give a second opinion, which counts as far as it explains the votes as well, and
        # less if they are too few to be validated.
        of_own, of_votes = (
            sources.kappa(p.argmax(axis=1)[covered], voted[covered], classes)
            for p in (own_beliefs, scores)
        )
        sufficiency = float(np.clip(of_own / max(of_votes, TINY), 0, 1)) ** 3
        sufficiency *= min(labeled / held_out.FEWEST_ROWS, 1)
        beliefs += _MOST_OWN_SHARE * sufficiency * (own_beliefs - beliefs)
    beliefs = _tempered(np.log(beliefs + 1e-3), _BELIEF_CONFIDENCE)

    memberships = np.eye(classes, dtype=np.float32)[beliefs.argmax(axis=1)]
    memberships[:labeled] = _TRUSTED_WEIGHT * np.eye(classes)[labels]
    rates = sources.vote_rates(votes, memberships)
    power = 1 - _MOST_DISCOUNT * sufficiency
    power = sources.fitted_power(beliefs[:labeled], votes[:labeled], rates, labels, power)
    targets = sources.posterior(beliefs, votes, rates, power)[labeled:]

    both = np.stack([_as_they_are(view, probe_c), beliefs[:labeled]])
    hits = np.sum(beliefs[:labeled].argmax(axis=1) == labels)
    suggested = _accuracy_from_votes(beliefs[covered], voted[covered])
    accuracy = np.float32((hits + _VOTE_ROWS * suggested) / (labeled + _VOTE_ROWS))
    found = VoteFindings(beliefs[labeled:], targets, is_used)
    return Labeling(targets, prior, both, accuracy=accuracy, votes=found)


def _useful_sources(
    space: Space, votes: np.ndarray, labels: np.ndarray, own_beliefs: np.ndarray | None
) -> np.ndarray:
    """Masks the sources that the trusted rows confirm, or don't refute if they are predictable."""
    targets, weights = _regression_targets(votes, labels)
    if not weights.any():
        return np.zeros(votes.shape[1], bool)
    scores = fit_ridge(space.features, targets, weights, _PENALTY).held_out
    is_used = sources.above_chance(votes, (scores - scores.mean(0)).argmax(axis=1)) > _SIGNIFICANT
    if own_beliefs is not None:
        by_own = sources.above_chance(votes, own_beliefs.argmax(axis=1))
        is_used = (is_used | (by_own > _SIGNIFICANT)) & (by_own > -_SIGNIFICANT)
    if len(labels):
        is_used |= sources.above_chance(votes[: len(labels)], labels) > _SIGNIFICANT
    return is_used


def _regression_targets(votes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share of the votes or its trusted label, and its weight, which is 0 without."""
    totals = votes.sum(axis=1, dtype=np.float32)
    targets, weights = normalised(totals + TINY), totals.any(axis=1).astype(np.float32)
    targets[: len(labels)], weights[: len(labels)] = (
        np.eye(totals.shape[1])[labels],
        _TRUSTED_WEIGHT,
    )
    return targets, weights


def _robust_scores(
    features: np.ndarray, votes: np.ndarray, labels: np.ndarray, weighting: Weighting
) -> np.ndarray:
    """Leave-one-out scores [rows, classes] of a ridge fit whose rows are reweighted by GNC.

    The losses are held out, so a wrong label cannot lower its own. Trusted rows are known inliers.
    """
    targets, weights = _regression_targets(votes, labels)
    scores = fit_ridge(features, targets, weights, _PENALTY).held_out
    if weighting.cost == "none":
        return scores
    schedule = kernels.gnc(weighting.cost, weighting.c_bar)
    state, is_trusted = schedule.init(len(features)), np.arange(len(features)) < len(labels)
    while not state.done and state.step < _MOST_REWEIGHTINGS:
        agreement = np.sum(_tempered(scores, held_out.ASSUMED_ACCURACY) * targets, axis=1)
        state = schedule.update(-np.log(agreement + TINY), state, weights > 0, is_trusted)
        scores = fit_ridge(
            features, targets, weights * np.asarray(state.weights), _PENALTY
        ).held_out
    return scores


def _refined(space: Space, scores: np.ndarray, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """Lets the pool's own clusters correct the scores. Returns the beliefs and the prior."""
    if not rules.is_given:
        rules = rules._replace(
            prior=normalised(np.maximum(scores.mean(axis=0), 0.1 / len(rules.prior)))
        )
    return refine(space, scores - scores.mean(axis=0), np.zeros(0, int), rules), rules.prior


def _as_they_are(view: View, probe_c: float) -> np.ndarray:
    """The trusted rows' probabilities under a head that takes the pool's votes for the truth."""
    assert view.votes is not None
    voted, pool = sources.majority(view.votes[view.labeled :]), view.embeddings[view.labeled :]
    if not view.labeled or len(set(voted[voted >= 0])) < 2:
        return np.zeros((view.labeled, view.classes), np.float32)
    head = fit_head(pool[voted >= 0], voted[voted >= 0], probe_c, rough=True, classes=view.classes)
    return softmax(head_logits(head, view.embeddings[: view.labeled]), axis=1)


def _accuracy_from_votes(beliefs: np.ndarray, voted: np.ndarray) -> float:
    """The beliefs' agreement with the votes, as a share of that on their surest third.

    Disagreement on the surest rows is taken to be the votes' own noise.
    """
    agrees = (beliefs.argmax(axis=1) == voted)[np.argsort(-beliefs.max(axis=1), kind="stable")]
    return float(min(agrees.mean() / (agrees[: len(agrees) // 3 + 1].mean() + TINY), 0.95))


def _tempered(logits: np.ndarray, confidence: float) -> np.ndarray:
    return softmax(logits * scale_for(logits, confidence), axis=1)
