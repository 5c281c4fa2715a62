"""Fits the model's linear head to the pseudo-labels, so that new texts need no pool."""

import numpy as np

from jaxst.methods.auto.scaling import scale_for
from jaxst.methods.records import Evidence
from jaxst.training.model import Params
from jaxst.training.probe import fit_head, head_logits

_INVERSE_PENALTY = 3.0
_LABEL_WEIGHT = 3.0
_SPARED_EVERY, _MOST_SHARPENING = 5, 2.0


def fit_to_targets(
    evidence: Evidence, targets: np.ndarray, rows: np.ndarray, weight: float = 1.0
) -> Params | None:
    """A head for the pool's `rows`, each with this `weight`, the labeled rows and the descriptions.

    Returns None if some class has no row among them.
    """
    classes = targets.shape[1]
    parts = [(evidence.measures["embeddings"][rows], targets[rows].argmax(axis=1), weight)]
    if evidence.anchors is not None:
        parts.append((evidence.anchors.embeddings, evidence.anchors.labels, _LABEL_WEIGHT))
    if evidence.descriptions is not None:
        parts.append((evidence.descriptions, np.arange(classes), 1.0))
    embeddings, labels = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
    if len(np.unique(labels)) < classes:
        return None
    weights = np.concatenate([np.full(len(part[1]), part[2]) for part in parts])
    # Centring makes one penalty suit every encoder, however much all its embeddings share.
    centre = embeddings.mean(axis=0)
    head = fit_head(embeddings - centre, labels, _INVERSE_PENALTY, weights, rough=True)
    return {**head, "bias": head["bias"] - centre @ head["kernel"]}


def sharpening_for_new_rows(
    evidence: Evidence, targets: np.ndarray, rows: np.ndarray, logits: np.ndarray, accuracy: float
) -> float:
    """How much more scale new rows need, since a head is surer of the rows that it was fitted to.

    A second head, fitted without a fifth of the `rows`, shows the difference on that fifth.
    """
    # A fixed shuffle, because every fifth row of a pool in some order may hold whole classes.
    spared = np.random.default_rng(0).permutation(rows)[::_SPARED_EVERY]
    rest = np.setdiff1d(rows, spared)
    # The same total weight keeps the penalty from shrinking this head more than the first.
    if not (head := fit_to_targets(evidence, targets, rest, len(rows) / len(rest))):
        return 1.0
    as_new = head_logits(head, evidence.measures["embeddings"][spared])
    factor = scale_for(as_new, accuracy) / scale_for(logits[spared], accuracy)
    return float(np.clip(factor, 1.0, _MOST_SHARPENING))
