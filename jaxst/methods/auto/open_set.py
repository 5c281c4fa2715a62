"""Finds the pool rows that belong to no known class, and labels the pool without them.

Such rows have nothing in common, so no cluster is fitted to them. Each row gets a closeness to its
nearest class. The labeled rows, each with its own label hidden, show how close a row of a known
class is, and the pool's excess of distant rows is the share of the others (Storey 2002).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, softmax

from jaxst.methods.auto import held_out
from jaxst.methods.auto.guard import FEWEST_ROWS
from jaxst.methods.auto.labeling import Labeling
from jaxst.methods.auto.space import TINY, Space, unit
from jaxst.methods.auto.view import View

# A row in a dense region needs more similarity to a class to count as close.
_DENSITY_WEIGHT = 0.5
# A class's mean closeness is shrunk towards that of all classes, as if by this many rows.
_CLASS_SHRINKAGE = 5
# Rows above this quantile of the labeled rows' closeness are all taken to be of known classes.
# A few are not, so the estimate is raised by a tenth.
_NULL_QUANTILE, _CORRECTION = 0.4, 1.1
# The estimate counts for nothing at this many standard errors, and in full two errors later.
_ERRORS_IF_NAMED, _ERRORS_IF_UNNAMED = 1.5, 2.0
_MOST_FAR = 0.9


def label_known(
    view: View, k: int, none_class: int | None, label: Callable[[View, np.ndarray], Labeling]
) -> Labeling:
    """Labels the rows near a class, and gives the others to `none_class` or else leaves them out.

    Args:
      k: the neighbours of a row.
      label: labels a view of the known classes. It also gets the mask of those classes.
    """
    is_known = np.arange(view.classes) != none_class
    labeled, is_example = view.labeled, is_known[view.labels]
    known = view.of_classes(is_known)
    errors = _ERRORS_IF_UNNAMED if none_class is None else _ERRORS_IF_NAMED
    is_far = _far_rows(known, k, errors)
    rejected, is_far = is_far[: known.labeled], is_far[known.labeled :]
    found = label(known.of_pool_rows(~is_far), is_known)

    targets = np.zeros((len(is_far), view.classes), np.float32)
    targets[np.ix_(~is_far, is_known)] = found.targets
    if none_class is None:
        return found._replace(targets=targets, is_far=is_far)

    guesses = softmax(view.logits[labeled:][np.ix_(is_far, is_known)], axis=1)
    targets[np.ix_(is_far, is_known)] = (1 - held_out.ASSUMED_ACCURACY) * guesses
    targets[is_far, none_class] = held_out.ASSUMED_ACCURACY
    both = np.zeros((2, labeled, view.classes), np.float32)
    both[np.ix_([0, 1], is_example, is_known)] = found.held_out
    both[1, np.flatnonzero(is_example)[rejected]] = np.eye(view.classes)[none_class]
    share = is_far.mean()
    # About as many rows of no class slip through as rows of a known class are rejected.
    lost = (1 - share) * rejected.mean()
    accuracy = np.float32(found.accuracy * (1 - share - lost) + max(share - lost, 0))
    prior = np.insert((1 - share) * found.prior, none_class, share)
    return Labeling(targets, prior, both, found.start_accuracy, accuracy, is_far)


def reference_rows(labels: np.ndarray, is_picked: np.ndarray) -> np.ndarray:
    """Masks the labeled rows that show how close a usual row of a known class is."""
    return (np.bincount(labels)[labels] > 1) & ~is_picked


def _far_rows(view: View, k: int, errors: float) -> np.ndarray:
    """A mask of the labeled rows and the pool rows that are too far from every class."""
    labels, labeled = view.labels, view.labeled
    is_reference = reference_rows(labels, view.is_picked)
    pool = len(view.embeddings) - labeled
    if is_reference.sum() < held_out.FEWEST_ROWS or pool < FEWEST_ROWS:
        return np.zeros(len(view.embeddings), bool)
    closeness = _closeness(view.space(k), labels)
    references = closeness[:labeled][is_reference]
    above = np.mean(closeness[labeled:] > np.quantile(references, _NULL_QUANTILE))
    known = above / (1 - _NULL_QUANTILE)
    error = max(known, 0.1) * np.sqrt(_NULL_QUANTILE / (1 - _NULL_QUANTILE) / len(references))
    belief = np.clip(((1 - known) / error - errors) / 2, 0, 1)
    share = min(belief * _CORRECTION * (1 - known), _MOST_FAR)
    # Of the thresholds that the share allows, the one with the fewest expected mistakes is taken.
    candidates = np.sort(closeness[labeled:])[: int(max(share, 0) * pool)]
    rejected = (1 - share) * ndtr((candidates - references.mean()) / (references.std() + TINY))
    gains = np.arange(1, len(candidates) + 1) / pool - 2 * rejected
    return closeness <= (candidates[gains.argmax()] if gains.max(initial=0) > 0 else -np.inf)


def _closeness(space: Space, labels: np.ndarray) -> np.ndarray:
    """Each row's cosine similarity to its nearest class. A labeled row is left out of its own."""
    rows, labeled, classes = (
        unit(space.smoothed(space.features, 0.5)),
        len(labels),
        len(space.names),
    )
    sums = np.eye(classes, dtype=np.float32)[labels].T @ rows[:labeled] + space.names
    similarity = rows @ unit(sums).T
    own = np.sum(rows[:labeled] * unit(sums[labels] - rows[:labeled]), axis=1)
    similarity[np.arange(labeled), labels] = own
    density = np.sum(rows * unit(space.graph @ rows), axis=1)
    closeness, nearest = (
        similarity.max(axis=1) - _DENSITY_WEIGHT * density,
        similarity.argmax(axis=1),
    )

    # Some classes are looser than others, so closeness is measured from the class's usual one.
    is_labeled = np.arange(len(rows)) < labeled
    excess = np.where(is_labeled, closeness - closeness[:labeled].mean(), 0)
    totals, counts = (np.bincount(nearest, v, classes)[nearest] - v for v in (excess, is_labeled))
    return closeness - totals / (counts + _CLASS_SHRINKAGE)
