"""Predictions for labeled rows whose labels were hidden: the start's, and the labeler's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jaxst.data.votes import majority
from jaxst.methods.records import Evidence, Task
from jaxst.training.probe import fit_head, head_logits
from jaxst.training.sigmoid_probe import fit_sigmoid_head

_FOLDS = 5


class HeldOut(NamedTuple):
    """Probabilities [labeled, classes], with zeros for the rows that could not be held out."""

    at_start: np.ndarray
    after: np.ndarray


def assign_folds(labels: np.ndarray) -> np.ndarray:
    """Deals the rows out to the folds class by class. A class's only row gets the fold -1."""
    assigned = np.empty(len(labels), int)
    assigned[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % _FOLDS
    return np.where(np.bincount(labels)[labels] > 1, assigned, -1)


def cross_validate(
    folds: np.ndarray, classes: int, predict: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray:
    """`predict(fold, is_hidden)` gives every labeled row's logits without the hidden labels."""
    found = np.zeros((len(folds), classes), np.float32)
    for fold in np.unique(folds[folds >= 0]):
        is_hidden = folds == fold
        found[is_hidden] = softmax(predict(fold, is_hidden)[is_hidden], axis=1)
    return found


def of_plain_head(task: Task, evidence: Evidence, folds: np.ndarray) -> np.ndarray:
    """Cross-validates the warm start's head, which takes any weak labels as they are."""
    assert evidence.anchors
    assert task.probe_c
    (embeddings, labels, _), probe_c = evidence.anchors, task.probe_c
    if task.multi_label:
        return fit_sigmoid_head(embeddings, labels)[1]

    def fitted(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        head = fit_head(rows, labels, probe_c, rough=True, classes=task.classes)
        return head_logits(head, embeddings)

    if evidence.votes is not None and evidence.votes[task.labeled :].any():
        voted = majority(evidence.votes[task.labeled :])
        logits = fitted(evidence.measures["embeddings"][voted >= 0], voted[voted >= 0])
        return cross_validate(folds, task.classes, lambda *_: logits)
    return cross_validate(
        folds, task.classes, lambda _, out: fitted(embeddings[~out], labels[~out])
    )
