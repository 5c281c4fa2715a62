"""Corrections to logits [rows, classes], on the host."""

import numpy as np

_LOG_SCALE_RANGE, _BISECTIONS = 12.0, 14
# The mean confidence of this many rows is exact enough.
_SAMPLE_ROWS = 1000
_SWEEPS = 30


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


def with_equal_shares(logits: np.ndarray) -> np.ndarray:
    """Shifts each class's logit until every class wins about as many rows."""
    classes, shifted = logits.shape[1], logits.copy()
    for number in np.tile(np.arange(classes), _SWEEPS):
        lead = shifted[:, number] - np.delete(shifted, number, axis=1).max(axis=1)
        shifted[:, number] -= np.quantile(lead, 1 - 1 / classes)
    return shifted
