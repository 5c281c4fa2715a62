"""The first guess: a linear fit to the labeled rows and the class descriptions."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg

from jaxst.methods.auto.space import TINY, Space, word_features
from jaxst.training.probe import fit_head

# Ridge regression does better with a few classes. With more, it cannot part the similar ones, and a
# logistic fit does better.
_MOST_RIDGE_CLASSES = 15
_PENALTY, _LOGISTIC_INVERSE_PENALTY = 1.0, 30.0
_LOGISTIC_WORD_WEIGHT = 0.5
# The weight of the descriptions has this mean and standard deviation before any label is seen.
_NAME_WEIGHT, _NAME_WEIGHT_SPREAD = 0.3, 0.5


def guesser(
    space: Space, labels: np.ndarray, tokens: Sequence[np.ndarray] | None, smoothing: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from a mask of the labels to show, to scores [rows, classes]."""
    features = space.smoothed(space.features, smoothing)
    features /= np.sqrt(np.square(features).sum(axis=1).mean()) + TINY
    names, use_ridge = space.names, len(space.names) <= _MOST_RIDGE_CLASSES
    fit = fit_towards_names if use_ridge else _fit_logistic
    if tokens is not None:
        words = word_features(tokens, len(labels)) * (1 if use_ridge else _LOGISTIC_WORD_WEIGHT)
        features, names = np.hstack([features, words]), np.pad(names, [(0, 0), (0, words.shape[1])])

    def guess(shown: np.ndarray) -> np.ndarray:
        kernel, bias = fit(features[: len(labels)][shown], labels[shown], names)
        return features @ kernel + bias

    return guess


def fit_towards_names(
    features: np.ndarray, labels: np.ndarray, names: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel [width, classes] and bias of scores under which all classes count alike.

    The penalty pulls the kernel towards a multiple of `names` [classes, width], not towards zero.
    That multiple is its own posterior mean, so names such as "C7" get no weight from many labels.
    """
    counts = np.bincount(labels, minlength=len(names))
    weights = (counts[counts > 0].mean() / counts[labels]).astype(np.float32)
    centre, roots = np.average(features, axis=0, weights=weights), np.sqrt(weights)[:, None]
    inputs = roots * (features - centre)
    targets = roots * (np.eye(len(names))[labels] - (counts > 0) / np.count_nonzero(counts))
    named = inputs @ names.T

    both = np.hstack([targets, named]).astype(np.float32)
    kernels = _solve_ridge(inputs, both)
    of_targets, of_names = np.hsplit(kernels, 2)
    target_errors, name_errors = np.hsplit(both - inputs @ kernels, 2)
    noise = np.sum(targets * target_errors) / (len(labels) * (len(names) - 1)) + TINY
    precision = noise / _NAME_WEIGHT_SPREAD**2
    weight = (np.sum(named * target_errors) + precision * _NAME_WEIGHT) / (
        np.sum(named * name_errors) + precision
    )
    kernel = (of_targets + max(weight, 0) * (names.T - of_names)).astype(np.float32)
    return kernel, -centre @ kernel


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
