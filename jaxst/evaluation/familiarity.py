"""How unlike its training rows a text is to a model."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

_TINY = 1e-6
# With this slope, the logistic function is within 0.01 of the normal distribution function.
_SLOPE = 1.7
# One mean describes a broad class so loosely that no text looks far from it.
_DIRECTIONS, _ROWS_PER_DIRECTION, _SPLITTING_STEPS = 32, 40, 5


class Familiarity(NamedTuple):
    """Where the known classes lie among a model's embeddings.

    Attributes:
      centre: [width], the mean embedding.
      directions: [parts, width], unit vectors from the centre to the mean of each class, or of each
        part of a large class.
      usual: the mean and standard deviation of a training row's cosine with its own direction.
    """

    centre: np.ndarray
    directions: np.ndarray
    usual: np.ndarray

    def unfamiliarity(self, embeddings: Any) -> Any:
        """From 0 to 1: about the share of the training rows that lie closer to their class."""
        return self._of_cosines(self._cosines(embeddings).max(axis=1))

    def as_if_new(self, embeddings: np.ndarray, rows: int) -> np.ndarray:
        """The unfamiliarity of some of the `rows` training rows, had each been left out.

        A row draws its direction towards itself, and so looks more familiar than a new text.
        """
        cosines = self._cosines(embeddings)
        nearest, own = cosines.argmax(axis=1), cosines.max(axis=1)
        length = np.maximum(np.bincount(nearest, own) * rows / len(own), 1)[nearest]
        rest = np.sqrt(np.maximum(length**2 - 2 * length * own + 1, _TINY))
        np.put_along_axis(cosines, nearest[:, None], ((length * own - 1) / rest)[:, None], axis=1)
        return self._of_cosines(cosines.max(axis=1))

    def scaled_to(self, embeddings: np.ndarray, level: float) -> "Familiarity":
        """Gives these texts' median an unfamiliarity of 0.5, and their quantile `level` that level.

        This suits skewed cosines, by whose mean and deviation no text would be far.
        """
        far, middle = np.quantile(self._cosines(embeddings).max(axis=1), [1 - level, 0.5])
        deviation = max((middle - far) / NormalDist().inv_cdf(level), 0.01)
        return self._replace(usual=np.array([middle, deviation], np.float32))

    def _cosines(self, embeddings: Any) -> Any:
        return _unit(embeddings - self.centre) @ self.directions.T

    def _of_cosines(self, cosines: Any) -> Any:
        distance = _SLOPE * (self.usual[0] - cosines) / self.usual[1]
        return 1 / (1 + cosines.__array_namespace__().exp(-distance.clip(-30, 30)))


def fit_familiarity(embeddings: np.ndarray, masks: np.ndarray) -> Familiarity | None:
    """`masks` [rows, classes] gives each row's classes. Returns None if no class has two rows."""
    centre = embeddings.mean(axis=0)
    rows, masks = _unit(embeddings - centre), masks[:, masks.any(axis=0)]
    if not masks.size:
        return None
    masks = np.hstack([_parts(rows, mask) for mask in masks.T])
    sums = masks.T.astype(np.float32) @ rows
    row, own = np.nonzero(masks & (masks.sum(axis=0) > 1))
    if not len(row):
        return None
    # A row is left out of its class's mean, as a new text would be.
    cosines = np.full(len(rows), -np.inf)
    np.maximum.at(cosines, row, np.sum(rows[row] * _unit(sums[own] - rows[row]), axis=1))
    cosines = cosines[np.isfinite(cosines)]
    return Familiarity(centre, _unit(sums), np.array([cosines.mean(), cosines.std() + 0.01], "f"))


def _parts(rows: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """Splits a class by spherical k-means, into masks [rows, parts]."""
    members = rows[is_member]
    count = min(len(members) // _ROWS_PER_DIRECTION, _DIRECTIONS * len(members) // len(rows))
    if count < 2:
        return is_member[:, None]
    means = members[np.linspace(0, len(members) - 1, count).astype(int)]
    for _ in range(_SPLITTING_STEPS):
        found = (members @ means.T).argmax(axis=1)[:, None] == np.arange(count)
        means = _unit(found.T.astype(np.float32) @ members)
    masks = np.zeros((len(rows), count), bool)
    masks[is_member] = found
    return masks[:, masks.any(axis=0)]


def _unit(vectors: Any) -> Any:
    return vectors / ((vectors**2).sum(axis=1, keepdims=True) ** 0.5 + _TINY)
