"""Predictions for labeled rows whose labels were hidden, and the accuracy that they show."""

import numpy as np
from scipy.special import softmax

from jaxst.common.paired import as_in_pool, effective_rows
from jaxst.methods.records import Folds
from jaxst.training.probe import fit_head, head_logits

FOLDS = 8
UNKNOWN = np.float32(np.nan)
# Stands in for the accuracy where no labels can measure it.
ASSUMED_ACCURACY = 0.8
FEWEST_ROWS, _FEWEST_WEIGHTED_ROWS = 12, 6


def stratified_folds(labels: np.ndarray, folds: int = FOLDS) -> np.ndarray:
    """Deals the rows out to the folds class by class, and returns each row's fold."""
    assigned = np.empty(len(labels), int)
    assigned[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % folds
    return assigned


def of_probe(embeddings: np.ndarray, labels: np.ndarray, probe_c: float) -> np.ndarray:
    """Cross-validates the warm start's head, and returns its probabilities [labeled, classes].

    A class's only row cannot be held out, and gets zeros.
    """
    counts = np.bincount(labels)
    folds = np.where(counts[labels] > 1, stratified_folds(labels), -1)
    found = np.zeros((len(labels), len(counts)), np.float32)
    for fold in np.unique(folds[folds >= 0]):
        hidden = folds == fold
        head = fit_head(embeddings[~hidden], labels[~hidden], probe_c, rough=True)
        found[hidden] = softmax(head_logits(head, embeddings[hidden]), axis=1)
    return found


def of_folds(folds: Folds) -> np.ndarray:
    """The same probabilities, from the models that the warm start fine-tuned."""
    found = np.zeros(folds.labeled.logits.shape[1:], np.float32)
    found[folds.held_out] = softmax(folds.held_out_logits, axis=1)
    return found


def row_weights(labels: np.ndarray, is_picked: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weights under which the labeled rows stand for the pool. A row picked as hard gets none."""
    weights = np.zeros(len(labels))
    weights[~is_picked] = as_in_pool(labels[~is_picked], prior)
    return weights


def accuracy(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.float32:
    """The weighted accuracy, or `UNKNOWN` if too few rows carry the weight.

    A row that could not be held out has zeros. Its weight counts as unmeasured, so that a common
    class with one label leaves the accuracy unknown.
    """
    scored = probabilities.any(axis=1) & (weights > 0)
    if scored.sum() < FEWEST_ROWS:
        return UNKNOWN
    rows = effective_rows(weights) * weights[scored].sum() / weights.sum()
    if rows < _FEWEST_WEIGHTED_ROWS:
        return UNKNOWN
    hits = probabilities[scored].argmax(axis=1) == labels[scored]
    # Laplace's estimate, which a lucky few rows cannot drive to 1.
    return np.float32((np.average(hits, weights=weights[scored]) * rows + 1) / (rows + 2))


def known_or_assumed(measured: np.float32) -> float:
    return ASSUMED_ACCURACY if np.isnan(measured) else float(measured)
