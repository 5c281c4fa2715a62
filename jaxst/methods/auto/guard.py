"""Signs, which need no test rows, that self-training has gone wrong."""

import enum

import numpy as np
from scipy.special import ndtr

from jaxst.common.paired import compare

LEAST_AGREEMENT = 0.6
_MOST_DRIFT = 0.2
# A class has vanished if it held the first share of the pool, and keeps less than the second of it.
# Among many classes, half of an even share is common enough.
_COMMON, _REMAINDER = 0.05, 0.2
# In a smaller pool, a few rows changing class would pass for drift.
FEWEST_ROWS = 30
# Pseudo-labels usually help, so they keep half their weight until they lose by this many
# standard errors.
_HEAD_START = 1.5


class Alarm(enum.IntEnum):
    NONE = 0
    WORSE_HELD_OUT = 1
    ONE_CLASS = 2
    FORGOT_LABELS = 3
    VANISHED = 4
    DRIFT = 5
    DISAGREEMENT = 6
    REPEATS = 7


REASONS = {
    Alarm.WORSE_HELD_OUT: "on held-out rows it did clearly worse than the labels alone",
    Alarm.ONE_CLASS: "the pseudo-labels all fell into one class",
    Alarm.FORGOT_LABELS: "the model got worse on the labeled rows",
    Alarm.VANISHED: "a class nearly vanished from the predictions",
    Alarm.DRIFT: f"the class shares moved by more than {_MOST_DRIFT:.0%}",
    Alarm.DISAGREEMENT: f"over {1 - LEAST_AGREEMENT:.0%} of the pool changed class",
    Alarm.REPEATS: f"the pool repeats fewer than {FEWEST_ROWS} distinct texts",
}


def is_worse(before: np.ndarray, after: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Whether the hits `after` are fewer than chance would explain."""
    return len(before) > 0 and compare(before, after, weights).high < 0


def trust(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> float:
    """The weight of the pseudo-labels, whose hits are `after`, in a blend with the start."""
    _, _, low, high = compare(before, after, weights)
    standard_error = (high - low) / 4
    return float(ndtr((low + high) / 2 / standard_error + _HEAD_START))


def check_pseudo_labels(predicted: np.ndarray, pseudo_labels: np.ndarray) -> Alarm:
    collapsed = np.ptp(pseudo_labels) == 0 < np.ptp(predicted)
    return Alarm.ONE_CLASS if collapsed and len(predicted) >= FEWEST_ROWS else Alarm.NONE


def drift(old: np.ndarray, new: np.ndarray) -> float:
    """The least share of the rows that must change class, to get from shares `old` to `new`."""
    return float(np.abs(new - old).sum() / 2)


def check_round(before: np.ndarray, after: np.ndarray, classes: int) -> Alarm:
    """Compares the pool's classes before a round with those after it."""
    if len(before) < FEWEST_ROWS:
        return Alarm.NONE
    old, new = (np.bincount(c, minlength=classes) / len(c) for c in (before, after))
    common = min(_COMMON, max(0.5 / classes, FEWEST_ROWS / len(before)))
    if np.any((old >= common) & (new < _REMAINDER * old)):
        return Alarm.VANISHED
    if drift(old, new) > _MOST_DRIFT:
        return Alarm.DRIFT
    return Alarm.DISAGREEMENT if np.mean(before == after) < LEAST_AGREEMENT else Alarm.NONE
