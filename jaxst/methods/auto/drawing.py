"""Which pool rows a round trains on, as which class, and how much each counts."""

import jax
import numpy as np

from jaxst import kernels
from jaxst.methods.records import VoteFindings

# Disagreements are one-sided if they pass this multiple of the opposite ones by so many rows.
_ONE_SIDED, _CHANCE_ROWS = 3, 5
# A class is commoner than another if it has this many times its votes.
_COMMONER = 1.25


def voted_labels(guessed: np.ndarray, votes: VoteFindings) -> np.ndarray:
    """Each row's class by its votes, or else the labeler's `guessed` one.

    A source may be better than the labeler, and then corrects it in both directions. If it moves
    rows only from a rarer class to a commoner one, that is its bias, so those rows keep the guess.
    """
    beliefs, posteriors, _ = votes
    is_voted = np.abs(posteriors - beliefs).max(axis=1) > 1e-6
    voted, classes = np.where(is_voted, posteriors.argmax(axis=1), guessed), beliefs.shape[1]
    moves = np.bincount(guessed * classes + voted, minlength=classes**2).reshape(classes, classes)
    sizes = moves.sum(axis=0)
    is_bias = (moves > _ONE_SIDED * moves.T + _CHANCE_ROWS) & (sizes > _COMMONER * sizes[:, None])
    return np.where(is_bias[guessed, voted], guessed, voted)


def draw(key: jax.Array, scores: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """A mask of `count` rows, among which low `scores` are likelier."""
    return np.asarray(kernels.sample_without_replacement(key, odds_by_class(scores, labels), count))


def odds_by_class(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """NeST's odds, rescaled so that each class's odds add up to the root of its number of rows.

    A rare class has the least confident rows, so odds over the whole pool would hardly draw it.
    """
    odds = np.asarray(kernels.selection_probs(scores)) + 1e-9
    return odds * np.sqrt(np.bincount(labels)[labels]) / np.bincount(labels, odds)[labels]


def gnc_weights(losses: np.ndarray, chosen: np.ndarray, cost: str, c_bar: float) -> np.ndarray:
    """GNC's weights at the end of its schedule, where `mu` is 1."""
    if cost == "none":
        return np.ones(len(losses))
    schedule = kernels.gnc(cost, c_bar)
    shift = schedule.update(losses, schedule.init(len(losses)), chosen).eps
    return np.asarray(kernels.sgm_weights(losses, 1.0, c_bar, shift))
