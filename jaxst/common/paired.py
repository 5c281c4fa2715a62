"""A paired comparison of two models' accuracies on the same rows."""

from typing import NamedTuple

import numpy as np

Z_95 = 1.96


class PairedAccuracies(NamedTuple):
    """Accuracies `before` and `after`, and a 95% interval for their difference."""

    before: float
    after: float
    low: float
    high: float


def compare(
    before: np.ndarray, after: np.ndarray, weights: np.ndarray | None = None
) -> PairedAccuracies:
    """The paired interval of Agresti and Min (2005), with Kish's sample size under `weights`."""
    weights = np.ones(len(before)) if weights is None else weights
    rows = effective_rows(weights)
    won, lost = (
        (np.average(changed, weights=weights) * rows + 0.5) / (rows + 2)
        for changed in (after & ~before, before & ~after)
    )
    margin = Z_95 * np.sqrt((won + lost - (won - lost) ** 2) / (rows + 2))
    first, second = (float(np.average(hits, weights=weights)) for hits in (before, after))
    low, high = np.clip([won - lost - margin, won - lost + margin], -1, 1).tolist()
    return PairedAccuracies(first, second, low, high)


def effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def as_in_pool(labels: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
    """Weights the labeled rows so that their classes have the shares in `prior`."""
    if prior is None:
        return np.ones(len(labels))
    return np.maximum(prior, 1e-6)[labels] / np.bincount(labels)[labels]
