"""How good a model is: its accuracy, the confidence from which to trust it, and its mistakes."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxst.common.accuracy import FEWEST_ROWS, Estimate, estimate, wilson
from jaxst.common.paired import Z_95
from jaxst.evaluation.label_spaces import OneLabel
from jaxst.evaluation.scores import micro_f1
from jaxst.evaluation.verdict import Scored

_TARGETS = (0.9, 0.95)
# A threshold that fewer rows pass would be right by luck.
_FEWEST_ANSWERED = 20
_CONFUSIONS_SHOWN, _EXAMPLES_SHOWN = 8, 2


class Accuracy(NamedTuple):
    """An accuracy with its 95% interval, beside that of always answering the `commonest` class.

    With several labels a text, the figures are micro-F1.
    """

    value: float
    low: float
    high: float
    commonest: int
    commonest_accuracy: float


class Threshold(NamedTuple):
    """Answers of at least `confidence` are right with `accuracy`, and cover a `share` of the texts.

    `confidence` is None if no threshold reaches that accuracy.
    """

    accuracy: float
    confidence: float | None
    share: float


class ClassScores(NamedTuple):
    """`precision` is None if the class is never predicted, and `recall` if it has no rows."""

    rows: int
    precision: float | None
    recall: float | None


class Confusion(NamedTuple):
    """`rows` of the class `truth` were predicted as `predicted`. `examples` index the surest."""

    truth: int
    predicted: int
    rows: int
    share_of_class: float
    examples: list[int]


def accuracy(scored: Scored, shares: np.ndarray | None = None) -> Accuracy | None:
    """Test rows count alike. Held-out rows stand for a pool of these `shares`, if they can."""
    space = scored.space
    if not isinstance(space, OneLabel):
        return _micro_f1(scored) if scored.kind == "test" or scored.size >= FEWEST_ROWS else None
    if scored.kind == "test" or shares is None:
        totals = np.bincount(scored.truth, scored.weights)
        shares = totals / totals.sum()
    found: Estimate | None = wilson(
        float(np.average(scored.hits, weights=scored.weights)), scored.size
    )
    if scored.kind != "test":
        found = estimate(scored.hits, scored.truth, shares, space.none_class)
    return found and Accuracy(*found[:3], int(shares.argmax()), float(shares.max()))


def thresholds(confidence: np.ndarray, hits: np.ndarray) -> list[Threshold]:
    """Finds the lowest threshold, in hundredths, at which each target accuracy is reached.

    `hits` says which rows are right. For a calibrated model, `expected_hits` may stand in for it.
    """
    grid = np.arange(100) / 100
    passed = confidence >= grid[:, None]
    answered, right = passed.sum(axis=1), passed @ hits.astype(float)
    found = []
    for target in _TARGETS:
        good = np.flatnonzero((answered >= _FEWEST_ANSWERED) & (right >= target * answered - 1e-9))
        lowest = (float(grid[good[0]]), float(passed[good[0]].mean())) if len(good) else (None, 0.0)
        found.append(Threshold(target, *lowest))
    return found


def expected_hits(confidence: np.ndarray, accuracy: float) -> np.ndarray:
    """Each row's chance of being right, lowered so that their mean is about `accuracy` at most."""
    doubts = 1 - confidence
    return np.maximum(1 - doubts * max(1, (1 - accuracy) / max(doubts.mean(), 1e-9)), 0)


def class_scores(scored: Scored) -> list[ClassScores]:
    truth, answers = scored.masks
    weights = np.ones(len(truth)) if scored.weights is None else scored.weights
    right, totals = weights @ (truth & answers), (weights @ answers, weights @ truth)
    return [
        ClassScores(
            int(truth[:, c].sum()), *(float(right[c] / t[c]) if t[c] else None for t in totals)
        )
        for c in range(scored.probabilities.shape[1])
    ]


def confusions(scored: Scored) -> list[Confusion]:
    """Lists the commonest pairs of a missed class and a wrongly answered one, largest first."""
    classes = scored.probabilities.shape[1]
    truth, answers = (mask[:, :classes] for mask in scored.masks)
    groups: dict[tuple[int, int], list[int]] = {}
    for row in np.argsort(-scored.probabilities.max(axis=1), kind="stable").tolist():
        missed, wrong = truth[row] & ~answers[row], answers[row] & ~truth[row]
        for pair in itertools.product(
            np.flatnonzero(missed).tolist(), np.flatnonzero(wrong).tolist()
        ):
            groups.setdefault(pair, []).append(row)
    sizes = truth.sum(axis=0)
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_CONFUSIONS_SHOWN]
    return [
        Confusion(*pair, len(rows), float(len(rows) / sizes[pair[0]]), rows[:_EXAMPLES_SHOWN])
        for pair, rows in largest
    ]


def _micro_f1(scored: Scored) -> Accuracy:
    """Micro-F1 is a ratio of two sums over the rows, whose interval comes from the delta method."""
    truth, answers = scored.masks
    value, sizes = micro_f1(truth, answers), truth.sum(axis=1) + answers.sum(axis=1)
    residuals = 2 * np.sum(truth & answers, axis=1) - value * sizes
    # One more row of full error keeps a few perfect rows from giving an empty interval.
    margin = float(Z_95 * np.sqrt(np.sum(residuals**2) + 1) / max(sizes.sum(), 1))
    commonest = int(truth[:, : scored.probabilities.shape[1]].sum(axis=0).argmax())
    always = np.broadcast_to(np.arange(truth.shape[1]) == commonest, truth.shape)
    return Accuracy(
        value,
        max(0.0, value - margin),
        min(1.0, value + margin),
        commonest,
        micro_f1(truth, always),
    )
