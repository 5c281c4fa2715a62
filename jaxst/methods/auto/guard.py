"""Signs, which need no test rows, that self-training has gone wrong."""

import enum

import numpy as np

from jaxst.common.paired import as_in_pool, compare, row_f1
from jaxst.methods.auto.held_out import HeldOut
from jaxst.methods.auto.labeling import Labeling
from jaxst.methods.records import Evidence, Task
from jaxst.training.sigmoid_probe import best_thresholds

_LEAST_AGREEMENT = 0.6
_MOST_DRIFT = 0.2
# The pool holds a class if it has this part of an even share.
_LEAST_SHARE = 0.05
# A class has vanished if it held the first share of the pool, and keeps less than the second of it.
# Among many classes, half of an even share is common enough.
_COMMON, _REMAINDER = 0.05, 0.2
# In a smaller pool, a few rows changing class would pass for drift.
FEWEST_ROWS = 30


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
    Alarm.WORSE_HELD_OUT: "on held-out rows it did clearly worse than a plain head on the labels",
    Alarm.ONE_CLASS: "the pseudo-labels all fell into one class",
    Alarm.FORGOT_LABELS: "the model got worse on the labeled rows",
    Alarm.VANISHED: "a class nearly vanished from the predictions",
    Alarm.DRIFT: f"the class shares moved by more than {_MOST_DRIFT:.0%}",
    Alarm.DISAGREEMENT: f"over {1 - _LEAST_AGREEMENT:.0%} of the pool changed class",
    Alarm.REPEATS: f"the pool repeats fewer than {FEWEST_ROWS} distinct texts",
}


def is_worse(before: np.ndarray, after: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Whether the hits `after` are fewer than chance would explain."""
    return len(before) > 0 and compare(before, after, weights).high < 0


def check_held_out(task: Task, evidence: Evidence, labeling: Labeling) -> Alarm:
    """Compares the labeler with the warm start's head, on every row that both held out."""
    start, after = labeling.held_out
    if evidence.anchors is None or not (rows := start.any(axis=1) & after.any(axis=1)).any():
        return Alarm.NONE
    labels, weights = evidence.anchors.labels[rows], None
    if task.multi_label:
        hits = [row_f1(labels > 0, p[rows] >= best_thresholds(p)) for p in (start, after)]
    else:
        # Without examples the start cannot answer the none class, so neither side may.
        can_answer = (np.arange(task.classes) != task.none_class) | np.any(
            labels == task.none_class
        )
        # A start that never answers some class is no fallback, however well it scores.
        answered = np.isin(np.arange(task.classes), evidence.measures["logits"].argmax(axis=1))
        if np.any(can_answer & ~answered & (labeling.shares >= _LEAST_SHARE / task.classes)):
            return Alarm.NONE
        hits = [(p[rows] * can_answer).argmax(axis=1) == labels for p in (start, after)]
        # Half of the weight is spread evenly, so that losing a rare class counts too.
        weights = as_in_pool(labels, labeling.shares + 1 / task.classes)
    return Alarm.WORSE_HELD_OUT if is_worse(hits[0], hits[1], weights) else Alarm.NONE


def check_labels(evidence: Evidence, held_out: HeldOut) -> Alarm:
    """A trained model should know its labeled rows better than one that never saw them."""
    unseen = held_out.after if held_out.after.any() else held_out.at_start
    if (anchors := evidence.anchors) is None:
        return Alarm.NONE
    rows = unseen.any(axis=1)
    hits = (np.argmax(p, axis=1) == anchors.labels for p in (unseen, np.asarray(anchors.logits)))
    return Alarm.FORGOT_LABELS if is_worse(*(hit[rows] for hit in hits)) else Alarm.NONE


def check_agreement(agreement: float, rows: int, wrong: float = 0.0) -> Alarm:
    is_lost = rows >= FEWEST_ROWS and agreement < min(_LEAST_AGREEMENT, 1 - wrong)
    return Alarm.DISAGREEMENT if is_lost else Alarm.NONE


def check_pseudo_labels(predicted: np.ndarray, pseudo_labels: np.ndarray) -> Alarm:
    collapsed = np.ptp(pseudo_labels) == 0 < np.ptp(predicted)
    return Alarm.ONE_CLASS if collapsed and len(predicted) >= FEWEST_ROWS else Alarm.NONE


def drift(old: np.ndarray, new: np.ndarray) -> float:
    """The least share of the rows that must change class, to get from shares `old` to `new`."""
    return float(np.abs(new - old).sum() / 2)


def check_round(before: np.ndarray, after: np.ndarray, classes: int, accuracy: float) -> Alarm:
    """Compares the pool's classes before a round with those after it.

    A round may change as many rows as were wrong before it, if their `accuracy` was measured.
    """
    if len(before) < FEWEST_ROWS:
        return Alarm.NONE
    old, new = (np.bincount(c, minlength=classes) / len(c) for c in (before, after))
    wrong = 0.0 if np.isnan(accuracy) else 1 - accuracy
    common = min(_COMMON, max(0.5 / classes, FEWEST_ROWS / len(before)))
    if np.any((old >= max(common, wrong)) & (new < _REMAINDER * old)):
        return Alarm.VANISHED
    if drift(old, new) > max(_MOST_DRIFT, wrong):
        return Alarm.DRIFT
    agreement = float(np.mean(before == after))
    return check_agreement(agreement, len(before), wrong) or check_pseudo_labels(before, after)
