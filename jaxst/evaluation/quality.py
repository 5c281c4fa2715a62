"""How good a model is: its accuracy, the confidence from which to trust it, and its mistakes."""

from typing import NamedTuple

import numpy as np

from jaxst.common.paired import Z_95
from jaxst.evaluation.verdict import Scored

_TARGETS = (0.9, 0.95)
# A threshold that fewer rows pass would be right by luck.
_FEWEST_ANSWERED = 20
_CONFUSIONS_SHOWN, _EXAMPLES_SHOWN = 8, 2


class Accuracy(NamedTuple):
    """An accuracy with its 95% interval, beside that of always answering the `commonest` class."""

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


def accuracy(scored: Scored) -> Accuracy:
    """Wilson's interval, with Kish's sample size if the rows are weighted."""
    value, pull = float(np.average(scored.hits, weights=scored.weights)), Z_95**2 / scored.size
    centre = (value + pull / 2) / (1 + pull)
    margin = float(np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull))
    shares = np.bincount(scored.truth, scored.weights)
    baseline = int(shares.argmax()), float(shares.max() / shares.sum())
    return Accuracy(value, max(0.0, centre - margin), min(1.0, centre + margin), *baseline)


def thresholds(confidence: np.ndarray, hits: np.ndarray) -> list[Threshold]:
    """Finds the lowest threshold, in hundredths, at which each target accuracy is reached.

    `hits` says which rows are right. For a calibrated model, `confidence` may stand in for it.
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


def class_scores(scored: Scored) -> list[ClassScores]:
    classes, predicted = scored.probabilities.shape[1], scored.probabilities.argmax(axis=1)
    weights = np.ones(len(predicted)) if scored.weights is None else scored.weights
    right = np.bincount(scored.truth, weights * scored.hits, classes)
    totals = np.bincount(predicted, weights, classes), np.bincount(scored.truth, weights, classes)
    rows = np.bincount(scored.truth, minlength=classes)
    return [
        ClassScores(int(rows[c]), *(float(right[c] / t[c]) if t[c] else None for t in totals))
        for c in range(classes)
    ]


def confusions(scored: Scored) -> list[Confusion]:
    """Lists the commonest mistakes, largest first."""
    predicted, confidence = scored.probabilities.argmax(axis=1), scored.probabilities.max(axis=1)
    groups: dict[tuple[int, int], list[int]] = {}
    for row in np.argsort(-confidence, kind="stable").tolist():
        if predicted[row] != scored.truth[row]:
            groups.setdefault((int(scored.truth[row]), int(predicted[row])), []).append(row)
    sizes = np.bincount(scored.truth)
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_CONFUSIONS_SHOWN]
    return [
        Confusion(*pair, len(rows), float(len(rows) / sizes[pair[0]]), rows[:_EXAMPLES_SHOWN])
        for pair, rows in largest
    ]
