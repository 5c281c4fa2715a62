"""Fits the model's linear head to the pseudo-labels, so that new texts need no pool."""

import numpy as np

from jaxst.methods.auto.scaling import scale_for
from jaxst.methods.auto.space import TINY
from jaxst.methods.records import Evidence
from jaxst.training.model import Params
from jaxst.training.probe import fit_head, head_logits

_INVERSE_PENALTY = 3.0
_LABEL_WEIGHT = 3.0
# Even if the pool seems to have no text of no class, later texts may be such.
_LEAST_NONE_SHARE = 0.005
# The pool lacks a class if both its count and its share are below these parts of the labels'.
_LACKING_COUNT, _LACKING_SHARE = 0.5, 0.2
_SPARED_EVERY, _MOST_SHARPENING = 5, 2.0


def fit_to_targets(
    evidence: Evidence,
    targets: np.ndarray,
    rows: np.ndarray,
    none_class: int | None = None,
    weight: float = 1.0,
) -> Params | None:
    """A head for the pool's `rows`, each with this `weight`, the labeled rows and the descriptions.

    Returns None if some class other than `none_class` has no row among them.
    """
    classes = targets.shape[1]
    parts = [(evidence.measures["embeddings"][rows], targets[rows].argmax(axis=1), weight)]
    if evidence.anchors is not None:
        parts.append((evidence.anchors.embeddings, evidence.anchors.labels, _LABEL_WEIGHT))
    known = np.flatnonzero(np.arange(classes) != none_class)
    if evidence.descriptions is not None:
        parts.append((evidence.descriptions[known], known, 1.0))
    embeddings, labels = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
    if not np.isin(known, labels).all():
        return None
    weights = np.concatenate([np.full(len(part[1]), part[2]) for part in parts])
    in_pool, masses = (
        np.bincount(parts[0][1], minlength=classes),
        np.bincount(labels, weights, classes),
    )
    is_lacking = _is_lacking(in_pool, np.bincount(labels, minlength=classes) - in_pool)
    # New texts may still be of a class that the pool lacks, so it gets an average class's weight.
    boosted = (is_lacking & (masses < masses.mean()))[labels] & (labels != none_class)
    weights[boosted] *= masses.mean() / masses[labels[boosted]]
    # Centring makes one penalty suit every encoder, however much all its embeddings share.
    centre = embeddings.mean(axis=0)
    head = fit_head(
        embeddings - centre, labels, _INVERSE_PENALTY, weights, rough=True, classes=classes
    )
    if none_class is not None:
        logits = head_logits(head, parts[0][0] - centre)
        gaps = logits[:, known].max(axis=1) - logits[:, none_class]
        share = max(np.mean(parts[0][1] == none_class), _LEAST_NONE_SHARE)
        # This bias is the threshold: the class gets at least its share of the pool.
        head["bias"][none_class] += max(np.quantile(gaps, share), 0)
    return {**head, "bias": head["bias"] - centre @ head["kernel"]}


def _is_lacking(in_pool: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Masks the classes whose counts in the pool are far below their counts in the labels."""
    part = min(_LACKING_COUNT, _LACKING_SHARE * in_pool.sum() / (given.sum() + TINY))
    return in_pool < part * given


def sharpening_for_new_rows(
    evidence: Evidence,
    targets: np.ndarray,
    rows: np.ndarray,
    logits: np.ndarray,
    accuracy: float,
    none_class: int | None,
) -> float:
    """How much more scale new rows need, since a head is surer of the rows that it was fitted to.

    A second head, fitted without a fifth of the `rows`, shows the difference on that fifth.
    """
    # A fixed shuffle, because every fifth row of a pool in some order may hold whole classes.
    spared = np.random.default_rng(0).permutation(rows)[::_SPARED_EVERY]
    rest = np.setdiff1d(rows, spared)
    # The same total weight keeps the penalty from shrinking this head more than the first.
    if not (head := fit_to_targets(evidence, targets, rest, none_class, len(rows) / len(rest))):
        return 1.0
    as_new = head_logits(head, evidence.measures["embeddings"][spared])
    factor = scale_for(as_new, accuracy) / scale_for(logits[spared], accuracy)
    return float(np.clip(factor, 1.0, _MOST_SHARPENING))
