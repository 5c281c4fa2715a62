"""Finds classes that lie on one scale, such as star ratings, and labels the pool along it.

A few labels place the middle classes of a scale badly, and refining then squeezes them out. The
scale itself is learnt from all the labels together, so it is cut into intervals instead.
"""

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from jaxst.methods.auto.scaling import scale_for
from jaxst.methods.auto.space import TINY

# With three classes, intervals were no better than the usual refinement.
_FEWEST_CLASSES, _MOST_CLASSES = 4, 11
# The pool's scores may vary along their second axis by this share of the first axis's variance.
_MOST_SECOND_VARIANCE = 0.3
# Held-out scores must beat chance by this many standard errors along the scale, and not across it.
_SIGNIFICANT = 2.5
_LEAST_PROBABILITY = 1e-4


def find_scale(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Returns each class's position [classes] if the classes lie on one scale, and else None.

    Args:
      pool: [pool, classes], the first guess's scores.
      held_out: [labeled, classes], the same for the labeled rows, with each one's label hidden.
      labels: [labeled].
    """
    classes, centre = pool.shape[1], pool.mean(axis=0)
    if not _FEWEST_CLASSES <= classes <= _MOST_CLASSES:
        return None
    variances, axes = np.linalg.eigh((pool - centre).T @ (pool - centre))
    products = ((held_out - centre) @ axes) * ((np.eye(classes)[labels] - 1 / classes) @ axes)
    along, across = (
        np.sqrt(len(labels)) * part.mean() / (part.std() + TINY)
        for part in (products[:, -1], products[:, :-1].sum(axis=1))
    )
    is_flat = variances[-2] < _MOST_SECOND_VARIANCE * variances[-1]
    return axes[:, -1] if is_flat and along > _SIGNIFICANT > across else None


def along_scale(
    probabilities: np.ndarray, positions: np.ndarray, prior: np.ndarray, accuracy: float
) -> np.ndarray:
    """Ranks the rows on the scale, and gives each class an interval as wide as its share."""
    ranks = rankdata(np.log(probabilities + _LEAST_PROBABILITY) @ positions) / len(probabilities)
    order = np.argsort(positions)
    centres = np.empty(len(prior))
    centres[order] = np.cumsum(prior[order]) - prior[order] / 2
    # Dividing by the width makes two neighbouring classes tie where their intervals meet.
    logits = -np.square((ranks[:, None] - centres) / (prior + TINY)).astype(np.float32)
    return softmax(logits * scale_for(logits, accuracy), axis=1)
