"""The first guess: a linear fit to the labeled rows and the class descriptions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jaxst.methods.auto.space import TINY, Space, word_features
from jaxst.training.probe import fit_head

# Ridge regression does better with a few classes. With more, it cannot part the similar ones, and a
# logistic fit does better.
_MOST_RIDGE_CLASSES = 15
_PENALTY, _LOGISTIC_INVERSE_PENALTY = 1.0, 30.0
_LOGISTIC_WORD_WEIGHT = 0.5
_MOST_EMPHASIS = 5.0
# The weight of the descriptions has this mean and standard deviation before any label is seen.
_NAME_WEIGHT, _NAME_WEIGHT_SPREAD = 0.3, 0.5


class Guess(NamedTuple):
    """Scores [rows, classes], and the share of their variance that comes from single words."""

    scores: np.ndarray
    word_share: float


def guesser(
    space: Space, labels: np.ndarray, tokens: Sequence[np.ndarray] | None, smoothing: float
) -> Callable[[np.ndarray], Guess]:
    """Returns a function that guesses from a mask of the labels to show."""
    embedded = space.smoothed(space.features, smoothing)
    embedded /= np.sqrt(np.square(embedded).sum(axis=1).mean()) + TINY
    use_ridge, width = len(space.names) <= _MOST_RIDGE_CLASSES, embedded.shape[1]
    words = embedded[:, :0] if tokens is None else word_features(tokens, len(labels))
    has_word = words[: len(labels)] > 0
    words = (words - words.mean(axis=0)) * (1 if use_ridge else _LOGISTIC_WORD_WEIGHT)
    names = np.pad(space.names, [(0, 0), (0, words.shape[1])])
    labeled = np.hstack([embedded[: len(labels)], words[: len(labels)]])

    def guess(shown: np.ndarray) -> Guess:
        if use_ridge:
            scales = np.ones(labeled.shape[1], np.float32)
            scales[width:] = word_emphasis(has_word[shown], labels[shown])
            kernel, bias = fit_towards_names(labeled[shown], labels[shown], names, scales)
        else:
            kernel, bias = _fit_logistic(labeled[shown], labels[shown], names)
        parts = embedded @ kernel[:width], words @ kernel[width:]
        of_embeddings, of_words = (part.var(axis=0).sum() for part in parts)
        return Guess(sum(parts) + bias, float(of_words / (of_embeddings + of_words + TINY)))

    return guess


def word_emphasis(has_word: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Factors [words] that lighten the penalty on the words whose rows gather in a few classes.

    A factor is the chi-squared statistic per degree of freedom, less the 1 that chance gives.
    """
    members = (labels == np.unique(labels)[:, None]).astype(np.float32)
    observed = members @ has_word
    expected = np.outer(members.mean(axis=1), observed.sum(axis=0))
    statistic = np.sum(np.square(observed - expected) / (expected + TINY), axis=0)
    return np.clip(statistic / max(len(members) - 1, 1) - 1, 1, _MOST_EMPHASIS)


def fit_towards_names(
    features: np.ndarray, labels: np.ndarray, names: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel [width, classes] and bias of scores under which all classes count alike.

    The penalty pulls the kernel towards a multiple of `names` [classes, width], not towards zero.
    It is divided by the square of each feature's entry in `scales` [width].
    """
    counts = np.bincount(labels, minlength=len(names))
    weights = (counts[counts > 0].mean() / counts[labels]).astype(np.float32)
    centre, roots = np.average(features, axis=0, weights=weights), np.sqrt(weights)[:, None]
    inputs = roots * (features - centre)
    targets = roots * (np.eye(len(names))[labels] - (counts > 0) / np.count_nonzero(counts))
    # The names are weighed without the scales, which already fit these labels too well.
    named = _name_weight(inputs, targets, names) * names.T
    residuals = (targets - inputs @ named).astype(np.float32)
    kernel = (named + scales[:, None] * _solve_ridge(inputs * scales, residuals)).astype(np.float32)
    return kernel, -centre @ kernel


def _name_weight(inputs: np.ndarray, targets: np.ndarray, names: np.ndarray) -> float:
    """The posterior mean of the names' weight. Many labels bring it to 0 for names like "C7"."""
    named = inputs @ names.T
    both = np.hstack([targets, named]).astype(np.float32)
    target_errors, name_errors = np.hsplit(both - inputs @ _solve_ridge(inputs, both), 2)
    noise = np.sum(targets * target_errors) / (len(targets) * (len(names) - 1)) + TINY
    precision = noise / _NAME_WEIGHT_SPREAD**2
    weight = (np.sum(named * target_errors) + precision * _NAME_WEIGHT) / (
        np.sum(named * name_errors) + precision
    )
    return max(float(weight), 0.0)


def _fit_logistic(
    features: np.ndarray, labels: np.ndarray, names: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Like `fit_towards_names`, but each name counts as one more row of its class."""
    labels = np.concatenate([labels, np.arange(len(names))])
    counts = np.bincount(labels)
    rows, weights = np.vstack([features, names]), counts.mean() / counts[labels]
    head = fit_head(rows, labels, _LOGISTIC_INVERSE_PENALTY, weights, rough=True)
    return head["kernel"], head["bias"]


def _solve_ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solves the smaller of the two equivalent systems."""
    rows, width = inputs.shape
    penalty = _PENALTY * np.eye(min(rows, width), dtype=np.float32)
    if rows < width:
        return inputs.T @ linalg.solve(inputs @ inputs.T + penalty, targets, assume_a="pos")
    return linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets, assume_a="pos")
