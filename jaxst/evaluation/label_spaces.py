"""How logits become answers, and how answers are scored, for one label a text or for several.

`probabilities`, `decide`, `confidence` and `margin` take NumPy or JAX arrays [rows, classes].
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from jaxst.common.paired import row_f1
from jaxst.evaluation.scores import Reliability, macro_f1, micro_f1, reliability

Answer: TypeAlias = str | list[str]
# Most pairs of a text and a class are plainly negative, and would hide the calibration of the rest.
_LEAST_PLOTTED = 0.1


@dataclasses.dataclass(frozen=True)
class OneLabel:
    """Each text has exactly one class, which may be `none_class`. `truth` is [rows] of indices."""

    none_class: int | None = None
    multi_label: ClassVar[bool] = False

    def probabilities(self, logits: Any) -> Any:
        odds = logits.__array_namespace__().exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def decide(self, probabilities: Any) -> Any:
        """A mask of each text's classes."""
        return probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])

    def confidence(self, probabilities: Any) -> Any:
        return probabilities.max(axis=1)

    def margin(self, probabilities: Any) -> Any:
        """How far each text is from getting another answer."""
        ranked = probabilities.__array_namespace__().sort(probabilities, axis=1)
        return ranked[:, -1] - ranked[:, -2]

    def answer(self, mask: np.ndarray, classes: Sequence[str]) -> Answer:
        return classes[int(mask.argmax())]

    def is_none(self, masks: np.ndarray) -> np.ndarray:
        """Which texts were answered with "no class"."""
        return masks @ (np.arange(masks.shape[1]) == self.none_class)

    def masks(self, truth: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true and the answered classes, as two masks of one shape."""
        return truth[:, None] == np.arange(probabilities.shape[1]), self.decide(probabilities)

    def hits(self, truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Each row's score: whether it is right, or for several labels its F1."""
        return probabilities.argmax(axis=1) == truth

    def reliability(
        self, truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
    ) -> Reliability:
        return reliability(self.confidence(probabilities), self.hits(truth, probabilities), weights)


@dataclasses.dataclass(frozen=True)
class SeveralLabels:
    """A text has each class whose probability reaches its threshold.

    `truth` is a mask [rows, classes], with further columns for labels that the model lacks.
    """

    thresholds: tuple[float, ...]
    multi_label: ClassVar[bool] = True

    def probabilities(self, logits: Any) -> Any:
        xp = logits.__array_namespace__()
        return xp.exp(xp.minimum(logits, 0)) / (1 + xp.exp(-abs(logits)))

    def decide(self, probabilities: Any) -> Any:
        return probabilities >= np.array(self.thresholds, np.float32)

    def confidence(self, probabilities: Any) -> Any:
        """The probability of the least certain decision."""
        where = probabilities.__array_namespace__().where
        return where(self.decide(probabilities), probabilities, 1 - probabilities).min(axis=1)

    def margin(self, probabilities: Any) -> Any:
        return abs(probabilities - np.array(self.thresholds, np.float32)).min(axis=1)

    def answer(self, mask: np.ndarray, classes: Sequence[str]) -> Answer:
        return [classes[number] for number in np.flatnonzero(mask).tolist()]

    def is_none(self, masks: np.ndarray) -> np.ndarray:
        return masks.sum(axis=1) == 0

    def masks(self, truth: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unknown = truth.shape[1] - probabilities.shape[1]
        return truth > 0, np.pad(self.decide(probabilities), [(0, 0), (0, unknown)])

    def hits(self, truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return row_f1(*self.masks(truth, probabilities))

    def reliability(
        self, truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
    ) -> Reliability:
        plotted = probabilities >= min(_LEAST_PLOTTED, probabilities.max())
        return reliability(probabilities[plotted], truth[:, : plotted.shape[1]][plotted])


LabelSpace: TypeAlias = OneLabel | SeveralLabels


def label_space(
    none_class: int | None, thresholds: Sequence[float] | np.ndarray | None
) -> LabelSpace:
    return (
        OneLabel(none_class) if thresholds is None else SeveralLabels(tuple(map(float, thresholds)))
    )


def scores(space: LabelSpace, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """With several labels, `accuracy` is the share of rows whose labels are all right."""
    masks = space.masks(truth, probabilities)
    return {
        "accuracy": float(np.mean(space.hits(truth, probabilities) == 1)),
        **({"micro_f1": micro_f1(*masks)} if space.multi_label else {}),
        "macro_f1": macro_f1(*masks),
        "calibration_error": space.reliability(truth, probabilities).error,
        "rows": len(truth),
    }


def abstention(
    space: LabelSpace, truth: np.ndarray, probabilities: np.ndarray, min_confidence: float
) -> dict[str, float | None]:
    """The share of rows that get an answer, and the accuracy on those."""
    answered = space.confidence(probabilities) >= min_confidence
    hits = (space.hits(truth, probabilities) == 1)[answered]
    return {
        "answered": float(answered.mean()),
        "answered_accuracy": float(hits.mean()) if answered.any() else None,
    }
