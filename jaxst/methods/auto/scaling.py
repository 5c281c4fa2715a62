"""Rescales logits so that they are as confident, and the classes as common, as they should be."""

import numpy as np

from jaxst.methods.auto.space import TINY

_LOG_SCALE_RANGE = 12.0
_BISECTIONS = 14
_SINKHORN_STEPS = 30
# The mean confidence of this many rows is exact enough.
_SAMPLE_ROWS = 1000


def scale_for(logits: np.ndarray, confidence: float) -> float:
    """The factor on `logits` [n, classes] at which the mean top probability is `confidence`."""
    sample = logits[:: -(-len(logits) // _SAMPLE_ROWS)]
    gaps = sample - sample.max(axis=1, keepdims=True)
    low, high = -_LOG_SCALE_RANGE, _LOG_SCALE_RANGE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        top = 1 / np.exp(np.maximum(float(np.exp(middle)) * gaps, -50)).sum(axis=1)
        low, high = (low, middle) if top.mean() > confidence else (middle, high)
    return float(np.exp((low + high) / 2))


def balancing(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Factors [classes] under which the rows' mean is `shares`, by Sinkhorn's iteration."""
    factors = np.ones(len(shares), np.float32)
    for _ in range(_SINKHORN_STEPS):
        factors = (shares / (1 / (probabilities @ factors) @ probabilities)).astype(np.float32)
        factors = factors / factors.max() + TINY
    return factors


def with_equal_shares(logits: np.ndarray) -> np.ndarray:
    """Shifts each class's logit until every class wins about as many rows."""
    classes, shifted = logits.shape[1], logits.copy()
    for number in np.tile(np.arange(classes), _SINKHORN_STEPS):
        lead = shifted[:, number] - np.delete(shifted, number, axis=1).max(axis=1)
        shifted[:, number] -= np.quantile(lead, 1 - 1 / classes)
    return shifted


def normalised(masses: np.ndarray) -> np.ndarray:
    return masses / masses.sum(axis=-1, keepdims=True)


def without_class_bias(logits: np.ndarray) -> np.ndarray:
    """Subtracts what a zero-shot scorer grants each class whatever the text.

    That is the class's median on the rows that it loses. Its mean over all rows would also punish
    a class for being common.
    """
    winners = logits.argmax(axis=1)
    lost = [column[winners != c] for c, column in enumerate(logits.T)]
    baselines = [
        np.median(rows) if len(rows) else logits[:, c].min() for c, rows in enumerate(lost)
    ]
    return logits - np.array(baselines, logits.dtype)
