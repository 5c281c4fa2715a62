"""How accurate the pseudo-labels are, which is how confident the model should be."""

import numpy as np
from scipy.special import softmax

from jaxst.common.accuracy import estimate
from jaxst.common.logits import scale_for
from jaxst.methods.records import Evidence, Task

UNKNOWN = np.float32(np.nan)
# The pseudo-labels are right at about this share of the odds that the labeler gives them, and at
# far less without labels. That guess counts as so many held-out rows.
_ODDS_WITH_LABELS, _ODDS_WITHOUT, _GUESS_ROWS = 0.45, 0.05, 20
_MOST_CONFIDENCE = 0.98


def suggested_accuracy(task: Task, probabilities: np.ndarray) -> float:
    """The accuracy that the labeler's own `probabilities` [rows, classes] suggest."""
    confidence = min(float(probabilities.max(axis=1).mean()), 0.995)
    right = confidence * (_ODDS_WITH_LABELS if task.labeled else _ODDS_WITHOUT)
    return max(right / (right + 1 - confidence), 1.1 / task.classes)


def measured_accuracy(
    task: Task,
    evidence: Evidence,
    held_out: np.ndarray,
    shares: np.ndarray,
    suggested: float | None = None,
) -> np.float32:
    """The accuracy of `held_out` on the pool's known classes, drawn towards `suggested`.

    It is `UNKNOWN` if too few rows could be held out.
    """
    if evidence.anchors is None:
        return UNKNOWN
    # Rows that were picked for being hard would understate the accuracy.
    rows = held_out.any(axis=1) & (True if evidence.picked is None else ~evidence.picked)
    labels = evidence.anchors.labels[rows]
    hits = held_out[rows].argmax(axis=1) == labels
    if not (found := estimate(hits, labels, shares / shares.sum(), task.none_class)):
        return UNKNOWN
    # Without a suggestion this is Laplace's estimate, which a lucky few rows cannot drive to 1.
    guess, worth = (0.5, 2) if suggested is None else (suggested, _GUESS_ROWS)
    return np.float32(np.average([found.value, guess], weights=[found.rows, worth]))


def scale(logits: np.ndarray, accuracy: float) -> float:
    """The factor on `logits` under which their mean confidence is `accuracy`."""
    return scale_for(logits, float(np.clip(accuracy, 1.1 / logits.shape[1], _MOST_CONFIDENCE)))


def tempered(probabilities: np.ndarray, accuracy: float) -> np.ndarray:
    logits = np.log(probabilities + 1e-12)
    return softmax(logits * scale(logits, accuracy), axis=1)
