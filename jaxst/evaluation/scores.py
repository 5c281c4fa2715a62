"""Calibration error and F1, from plain arrays."""

from typing import NamedTuple

import numpy as np

_BINS = 15


class Reliability(NamedTuple):
    """A reliability diagram: each non-empty bin's share of the rows, and their two means."""

    share: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error (Naeini et al. 2015)."""
        return float(self.share @ np.abs(self.accuracy - self.confidence))


def reliability(
    confidence: np.ndarray, hits: np.ndarray, weights: np.ndarray | None = None
) -> Reliability:
    weights = np.ones(len(hits)) if weights is None else weights
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    mass, sure, right = (np.bincount(bins, weights * v) for v in (1, confidence, hits))
    used = mass > 0
    return Reliability(mass[used] / mass.sum(), sure[used] / mass[used], right[used] / mass[used])


def micro_f1(truth: np.ndarray, answers: np.ndarray) -> float:
    """Both are masks [rows, classes]. If both are empty, nothing was wrong and the score is 1."""
    total = truth.sum() + answers.sum()
    return float(2 * np.sum(truth & answers) / total) if total else 1.0


def macro_f1(truth: np.ndarray, answers: np.ndarray) -> float:
    """The mean F1 of the classes that occur in either mask, as in scikit-learn."""
    totals = truth.sum(axis=0) + answers.sum(axis=0)
    right = np.sum(truth & answers, axis=0)
    return float(np.mean(2 * right[totals > 0] / totals[totals > 0])) if totals.any() else 1.0
