"""Which pool rows a round trains on, and how much each counts."""

import jax
import numpy as np

from jaxst import kernels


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
