"""Accuracy, macro-F1 and calibration error, from probabilities and true labels."""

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
    truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> Reliability:
    confidence, hits = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    weights = np.ones(len(truth)) if weights is None else weights
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    mass, sure, right = (np.bincount(bins, weights * v) for v in (1, confidence, hits))
    used = mass > 0
    return Reliability(mass[used] / mass.sum(), sure[used] / mass[used], right[used] / mass[used])


def scores(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import f1_score  # It is slow to import, and predicting skips it.

    predicted = probabilities.argmax(axis=1)
    return {
        "accuracy": float(np.mean(predicted == truth)),
        "macro_f1": float(f1_score(truth, predicted, average="macro", zero_division=0)),
        "calibration_error": reliability(truth, probabilities).error,
        "rows": len(truth),
    }


def abstention(
    truth: np.ndarray, probabilities: np.ndarray, min_confidence: float
) -> dict[str, float | None]:
    """The share of rows that get an answer, and the accuracy on those."""
    answered = probabilities.max(axis=1) >= min_confidence
    hits = (probabilities.argmax(axis=1) == truth)[answered]
    return {
        "answered": float(answered.mean()),
        "answered_accuracy": float(hits.mean()) if answered.any() else None,
    }
