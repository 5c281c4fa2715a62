"""Refines pseudo-labels on fixed embeddings, where a step takes milliseconds and not minutes.

A step averages each row's probabilities with its neighbours', and fits a linear discriminant to
the result. That is EM for a Gaussian mixture with a shared covariance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jaxst.methods.auto.scaling import balancing, normalised, scale_for
from jaxst.methods.auto.space import TINY, Space

UNKNOWN_LABEL = -1
_LABEL_WEIGHT = 3.0
_SHRINKAGE = 0.5
# The first guess keeps this share of the logits, and more if a class has few rows to learn from.
_LEAST_ANCHORING, _ROWS_FOR_HALF = 0.2, 25
# The discriminant cannot see single words, so a guess that rests on them keeps more as well.
_WORD_ANCHORING, _MOST_WORD_ANCHORING = 1.5, 0.6


class Rules(NamedTuple):
    """How to refine.

    Attributes:
      steps, k, smoothing: as `refinements`, `k` and `smoothing` in `Auto`.
      accuracy: about how often the first guess is right, which sets the logits' scale.
      prior: [classes], the classes' shares.
      is_given: whether the user gave `prior`, so that every step forces the pool into it.
      in_every_step: whether an estimated `prior` counts in every step. Otherwise it counts only at
        the end, where its errors cannot move the class means.
      word_share: as in the first `Guess`.
    """

    steps: int
    k: int
    smoothing: float
    accuracy: float
    prior: np.ndarray
    is_given: bool = False
    in_every_step: bool = False
    word_share: float = 0.0

    @property
    def confidence(self) -> float:
        """At chance the probabilities would be flat, and at 1 they leave nothing to refine."""
        return float(np.clip(self.accuracy, 0.1 + 0.9 / len(self.prior), 0.95))


def refine(space: Space, guess: np.ndarray, labels: np.ndarray, rules: Rules) -> np.ndarray:
    """Returns probabilities [rows, classes], starting from the logits `guess`.

    `labels` are those of the first rows, with `UNKNOWN_LABEL` for any that are held out.
    """
    rows, classes = guess.shape
    labels = np.pad(labels, (0, rows - len(labels)), constant_values=UNKNOWN_LABEL)
    known = labels != UNKNOWN_LABEL
    given = np.eye(classes, dtype=np.float32)[labels[known]]

    def tempered(logits: np.ndarray) -> np.ndarray:
        return logits * scale_for(logits[~known], rules.confidence)

    def beliefs(logits: np.ndarray, is_last: bool) -> np.ndarray:
        own = softmax(logits, axis=1) + TINY
        if rules.is_given:
            own *= balancing(own[~known], rules.prior)
        elif is_last or rules.in_every_step:
            own *= rules.prior
        own = normalised(own)
        own[known] = given
        return space.smoothed(own, rules.smoothing)

    logits = first = tempered(guess)
    anchoring = max(
        _LEAST_ANCHORING,
        _ROWS_FOR_HALF / (_ROWS_FOR_HALF + rows / classes),
        min(_WORD_ANCHORING * rules.word_share, _MOST_WORD_ANCHORING),
    )
    for _ in range(rules.steps):
        # Squaring sharpens the beliefs, so that doubtful rows blur the class means less.
        memberships = normalised(beliefs(logits, is_last=False) ** 2)
        memberships[known] = given
        fitted = tempered(_discriminant(space, memberships, np.where(known, _LABEL_WEIGHT, 1)))
        logits = tempered(fitted + anchoring * (first - fitted))
    return beliefs(logits, is_last=True)


def _discriminant(space: Space, memberships: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The logits of LDA with equal class priors, and a covariance shrunk towards a sphere.

    The covariance within classes is the diagonal total minus that of the class means, so
    Woodbury's identity inverts it through a matrix of only [classes, classes].
    """

    def class_means(masses: np.ndarray) -> np.ndarray:
        return masses.T @ space.features / (masses.sum(axis=0)[:, None] + TINY)

    total = space.variances + _SHRINKAGE * (space.variances.mean() - space.variances)
    between = class_means(memberships)
    between *= np.sqrt((1 - _SHRINKAGE) * memberships.mean(axis=0))[:, None]
    means = class_means(memberships * weights[:, None].astype(np.float32))
    core = np.eye(len(means), dtype=np.float32) - (between / total) @ between.T
    kernel = (means.T + between.T @ np.linalg.solve(core, (between / total) @ means.T)).T / total
    return space.features @ kernel.T - np.sum(means * kernel, axis=1) / 2
