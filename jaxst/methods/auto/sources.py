"""Models each source of weak labels by its confusions, as Dawid and Skene (1979) do.

`votes` [rows, sources, classes] counts each source's votes. A row without any is not evidence.
"""

import numpy as np
from scipy.special import softmax

from jaxst.methods.auto.space import TINY

# Each class starts with this many rows on which a source votes as it does overall.
_PRIOR_ROWS = 2.0
# Fewer trusted rows than this hold too few disagreements to fit the votes' power.
_FEWEST_TRUSTED = 20
# The standard deviation of the normal prior on the power's logarithm.
_POWER_SPREAD = 1.2


def majority(votes: np.ndarray) -> np.ndarray:
    """Each row's commonest vote, or -1. Ties go to the classes in turn, to favour none."""
    totals, (rows, _, classes) = votes.sum(axis=1), votes.shape
    turns = (np.arange(classes) + np.arange(rows)[:, None]) % classes / classes
    return np.where(totals.any(axis=1), np.argmax(totals + 1e-3 * turns, axis=1), -1)


def mean_of_copies(votes: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Gives each text's `first` row each source's mean vote on its copies, so it counts once."""
    totals, voters = np.zeros(votes.shape, np.float32), np.zeros((*votes.shape[:2], 1), np.float32)
    np.add.at(totals, first, votes)
    np.add.at(voters, first, votes.any(axis=2, keepdims=True))
    return totals / np.maximum(voters, 1)


def vote_rates(votes: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """How often each source gives each vote to a row of each class: [classes, sources, classes].

    The rates include the abstentions, so a rule that only ever votes for one class is informative.
    """
    counts = np.tensordot(memberships.T, votes, 1) + _PRIOR_ROWS * votes.mean(axis=0)
    return counts / (memberships.sum(axis=0) + _PRIOR_ROWS)[:, None, None]


def posterior(
    beliefs: np.ndarray, votes: np.ndarray, rates: np.ndarray, power: float = 1.0
) -> np.ndarray:
    """Updates `beliefs` [rows, classes] by the votes, whose likelihood is raised to `power`."""
    evidence = np.tensordot(votes, np.log(rates + TINY), ((1, 2), (1, 2)))
    return softmax(np.log(beliefs + TINY) + power * evidence, axis=1).astype(np.float32)


def fitted_power(
    beliefs: np.ndarray, votes: np.ndarray, rates: np.ndarray, labels: np.ndarray, guess: float
) -> float:
    """The `power` near `guess` under which `posterior` best explains the trusted `labels`.

    `rates` blames a source for the beliefs' own mistakes, and credits it for those that it shares
    with them. Only true labels show which side is right when the two disagree.
    """
    if votes.any(axis=(1, 2)).sum() < _FEWEST_TRUSTED:
        return guess

    def log_posterior(power: float) -> float:
        of_truth = posterior(beliefs, votes, rates, power)[np.arange(len(labels)), labels]
        return np.log(of_truth + 0.01).sum() - 0.5 * (np.log(power / guess) / _POWER_SPREAD) ** 2

    return float(max(guess * np.geomspace(0.1, 10, 41), key=log_posterior))


def above_chance(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """By how many standard errors each source agrees with `predicted` more often than by chance."""
    chosen = np.eye(votes.shape[2])[predicted]
    excess = np.einsum("rsc,rc->rs", votes - votes.mean(axis=0), chosen - chosen.mean(axis=0))
    return excess.sum(axis=0) / (np.sqrt(np.square(excess).sum(axis=0)) + 1e-3)


def kappa(first: np.ndarray, second: np.ndarray, classes: int) -> float:
    """Cohen's agreement beyond chance, between two arrays of classes."""
    shares = [np.bincount(labels, minlength=classes) / len(labels) for labels in (first, second)]
    chance = shares[0] @ shares[1]
    return float((np.mean(first == second) - chance) / (1 - chance + TINY))
