"""How unlike its training rows a text is to a model, and the groups of such texts in a pool."""

import warnings
from typing import Any, NamedTuple

import numpy as np

_TINY = 1e-6
# With this slope, the logistic function is within 0.01 of the normal distribution function.
_SLOPE = 1.7
_ROWS_PER_GROUP, _MOST_GROUPS, _FEWEST_ROWS = 30, 60, 5
_GROUPS_SHOWN, _EXAMPLES_SHOWN = 6, 3


class Familiarity(NamedTuple):
    """Where the known classes lie among a model's embeddings.

    Attributes:
      centre: [width], the mean embedding.
      directions: [classes, width], unit vectors from the centre to each class's mean.
      usual: the mean and standard deviation of a training row's cosine with its class's direction.
    """

    centre: np.ndarray
    directions: np.ndarray
    usual: np.ndarray

    def unfamiliarity(self, embeddings: Any) -> Any:
        """From 0 to 1: about the share of the training rows that lie closer to their class."""
        cosines = (_unit(embeddings - self.centre) @ self.directions.T).max(axis=1)
        distance = _SLOPE * (self.usual[0] - cosines) / self.usual[1]
        return 1 / (1 + embeddings.__array_namespace__().exp(-distance.clip(-30, 30)))


class Group(NamedTuple):
    """Similar texts: how many there are, and the indices of the most central ones."""

    rows: int
    examples: list[int]


def fit_familiarity(embeddings: np.ndarray, masks: np.ndarray) -> Familiarity | None:
    """`masks` [rows, classes] gives each row's classes. Returns None if no class has two rows."""
    centre = embeddings.mean(axis=0)
    rows, masks = _unit(embeddings - centre), masks[:, masks.any(axis=0)]
    sums = masks.T.astype(np.float32) @ rows
    row, own = np.nonzero(masks & (masks.sum(axis=0) > 1))
    if not len(row):
        return None
    # A row is left out of its class's mean, as a new text would be.
    cosines = np.full(len(rows), -np.inf)
    np.maximum.at(cosines, row, np.sum(rows[row] * _unit(sums[own] - rows[row]), axis=1))
    cosines = cosines[np.isfinite(cosines)]
    return Familiarity(centre, _unit(sums), np.array([cosines.mean(), cosines.std() + 0.01], "f"))


def largest_groups(embeddings: np.ndarray, rows: np.ndarray) -> list[Group]:
    """Clusters the `embeddings` by k-means, and names each one by its entry in `rows`."""
    from sklearn.cluster import KMeans  # It is slow to import, and predicting skips it.

    if len(rows) < _FEWEST_ROWS:
        return []
    points = _unit(embeddings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        count = int(np.clip(len(rows) // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
        fit = KMeans(count, n_init=1, random_state=0).fit(points)
    by_distance = np.argsort(fit.transform(points).min(axis=1), kind="stable")
    members = (rows[by_distance[fit.labels_[by_distance] == group]] for group in range(count))
    groups = [
        Group(len(m), m[:_EXAMPLES_SHOWN].tolist()) for m in members if len(m) >= _FEWEST_ROWS
    ]
    return sorted(groups, key=lambda group: -group.rows)[:_GROUPS_SHOWN]


def _unit(vectors: Any) -> Any:
    return vectors / ((vectors**2).sum(axis=1, keepdims=True) ** 0.5 + _TINY)
