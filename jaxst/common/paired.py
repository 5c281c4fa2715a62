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
    """The paired interval of Agresti and Min (2005), with Kish's sample size under `weights`.

    `before` and `after` say which rows are right, or give each row a score from 0 to 1.
    """
    weights = np.ones(len(before)) if weights is None else weights
    rows = effective_rows(weights)
    changes = after.astype(float) - before
    gain = np.average(changes, weights=weights) * rows / (rows + 2)
    square = (np.average(changes**2, weights=weights) * rows + 1) / (rows + 2)
    margin = Z_95 * np.sqrt((square - gain**2) / (rows + 2))
    first, second = (float(np.average(hits, weights=weights)) for hits in (before, after))
    low, high = np.clip([gain - margin, gain + margin], -1, 1).tolist()
    return PairedAccuracies(first, second, low, high)


def row_f1(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The F1 of each row of two masks [rows, classes]. It is 1 where both are empty."""
    sizes = truth.sum(axis=1) + predicted.sum(axis=1)
    return np.where(sizes > 0, 2 * np.sum(truth & predicted, axis=1) / np.maximum(sizes, 1), 1.0)


def effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def as_in_pool(labels: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
    """Weights the labeled rows so that their classes have the shares in `prior`."""
    if prior is None:
        return np.ones(len(labels))
    return np.maximum(prior, 1e-6)[labels] / np.bincount(labels)[labels]
