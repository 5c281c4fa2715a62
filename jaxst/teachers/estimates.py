"""How accurate a teacher is, and what sending it a model's unsure texts would give."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, softmax

from jaxst.teachers.rounds import Answers, masks

_SCALES = np.geomspace(0.03, 10, 60)
_ACCURACIES = np.linspace(0.0025, 0.9975, 200)
# The prior counts as this many right answers. It decides where the labeler is too weak to judge.
_PRIOR_RIGHT = 3
_MOST_ROWS = 2000
_SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.5)


class Estimate(NamedTuple):
    """A teacher's `accuracy` with a 95% interval, and the labeler's `chances` of being right.

    `chances` are those of a sample of the pool, in rising order.
    """

    accuracy: float
    low: float
    high: float
    chances: list[float]


class Threshold(NamedTuple):
    """With this `min_confidence`, the teacher gets a `share` of the texts, for this `accuracy`."""

    min_confidence: float
    share: float
    accuracy: float


def estimate(logits: np.ndarray, labels: np.ndarray, answers: Answers) -> Estimate:
    """Fits the teacher's accuracy and the scale of the labeler's logits together.

    The teacher is taken to be right with one probability, and else to name any other class. The
    trusted rows show that probability, and so do the rows of which the labeler is surest. A mistake
    that the labeler has learnt from the teacher shows only on the trusted rows.

    Args:
      logits: [rows, classes], which a row's own label and answer did not shape.
      labels: the classes of the trusted rows, which come first.
    """
    trusted, others = len(labels), logits.shape[1] - 1
    rows, votes = np.array([(r, a[0]) for r, a in answers.items() if a], int).reshape(-1, 2).T
    is_trusted, pool = rows < trusted, logits[trusted :: -(-len(logits) // _MOST_ROWS)]
    fits, chances = [], []
    for scale in _SCALES:
        agrees = softmax(scale * logits[rows], axis=1)[np.arange(len(rows)), votes]
        agrees[is_trusted] = labels[rows[is_trusted]] == votes[is_trusted]
        of_votes = np.outer(_ACCURACIES, agrees) + np.outer(1 - _ACCURACIES, 1 - agrees) / others
        of_labels = softmax(scale * logits[:trusted], axis=1)[np.arange(trusted), labels]
        chances.append(np.sort(softmax(scale * pool, axis=1).max(axis=1)))
        fits.append(np.log(of_votes).sum(axis=1) + np.log(of_labels + 0.01 / others).sum())
    posterior = softmax(np.array(fits) + _PRIOR_RIGHT * np.log(_ACCURACIES))
    of_accuracy = posterior.sum(axis=0)
    low, high = _ACCURACIES[np.searchsorted(of_accuracy.cumsum(), [0.025, 0.975])].tolist()
    expected = (posterior.sum(axis=1) @ chances).tolist()
    return Estimate(float(of_accuracy @ _ACCURACIES), low, high, expected)


def on_trusted_rows(labels: np.ndarray, answers: Answers) -> tuple[int, int]:
    """How many answers match the masks `labels` of the first rows, and how many there are."""
    checked = {row: a for row, a in answers.items() if row < len(labels) and a is not None}
    is_right = (masks(checked, labels.shape[1]) == labels[list(checked)]).all(axis=1)
    return int(is_right.sum()), len(checked)


def from_counts(right: int, answers: int) -> Estimate:
    """Estimates the accuracy from trusted rows alone, under a uniform prior."""
    low, high = betaincinv(right + 1, answers - right + 1, [0.025, 0.975]).tolist()
    return Estimate((right + 1) / (answers + 2), low, high, [])


def cascade_table(confidence: np.ndarray, hits: np.ndarray, teacher: float) -> list[Threshold]:
    """Finds the thresholds that send a few round shares of the texts to the teacher.

    Args:
      confidence, hits: the model's confidence on some texts, and its chance of being right.
      teacher: the teacher's accuracy.
    """
    thresholds = np.round(np.quantile(confidence.astype(float), _SHARES), 3) * np.sign(_SHARES)
    unsure = {float(least): confidence < least for least in thresholds}
    return [
        Threshold(least, float(is_sent.mean()), float(np.where(is_sent, teacher, hits).mean()))
        for least, is_sent in unsure.items()
    ]


def matched_chances(confidence: np.ndarray, chances: list[float]) -> np.ndarray:
    """Gives a model's rows the labeler's `chances`, the lowest to the least confident row."""
    return np.quantile(chances, np.argsort(np.argsort(confidence)) / max(len(confidence) - 1, 1))
