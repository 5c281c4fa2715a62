"""The geometry of the embedded rows: which pool rows are repeats, and which are neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

TINY = 1e-9
_BLOCK_ROWS = 1024
# Squared distances, as shares of the usual one between a pool row and a labeled row or description.
_SAME, _NEARLY_SAME = 1e-4, 0.06
# Neighbours say little about a row unless its class has several times as many rows.
_ROWS_PER_NEIGHBOR = 3
_MOST_WORDS = 1500


class Space(NamedTuple):
    """The labeled rows and then the pool's, centred and in the basis of their principal axes.

    Attributes:
      features: [rows, width].
      variances: [width], the variance along each axis.
      names: [classes, width], how each class's description differs from the mean description.
      graph: [rows, rows], whose product with an array averages each row's neighbours.
    """

    features: np.ndarray
    variances: np.ndarray
    names: np.ndarray
    graph: sparse.csr_array

    def smoothed(self, values: np.ndarray, share: float) -> np.ndarray:
        """Mixes `share` of its neighbours' mean into each row of `values`."""
        return values + share * (self.graph @ values - values)


def build_space(embeddings: np.ndarray, described: np.ndarray, k: int) -> Space:
    """`described` [classes, width] holds the descriptions' embeddings, or zeros without any."""
    features = unit(embeddings - embeddings.mean(axis=0))
    features -= features.mean(axis=0)
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    names = described - described.mean(axis=0)
    names /= np.sqrt(np.square(names).sum(axis=1).mean()) + TINY
    k = min(k, len(features) // (_ROWS_PER_NEIGHBOR * len(described)))
    return Space(features @ axes, np.maximum(variances, TINY), names @ axes, _graph(features, k))


def first_copies(pool: np.ndarray, references: np.ndarray | None) -> np.ndarray:
    """For each pool row, the earliest row that it repeats, or else its own index.

    A row is a repeat if its embedding is very close to another's. What counts as close is measured
    against the `references`, such as the labeled rows, because repeats distort the pool's own
    spread. Without references, only equal embeddings count.
    """
    centred = pool - pool.mean(axis=0)
    norms = np.square(centred).sum(axis=1)
    limit = _SAME * norms.mean() + TINY
    if references is not None:
        spread = np.square(references - pool.mean(axis=0)).sum(axis=1).mean()
        limit = _NEARLY_SAME * (norms.mean() + spread) + TINY
    first = np.arange(len(pool))
    for start in range(0, len(pool), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        distances = (
            norms[rows, None] + norms[: rows.stop] - 2 * centred[rows] @ centred[: rows.stop].T
        )
        is_close = np.tril(distances < limit, start - 1)
        first[rows] = np.where(is_close.any(axis=1), is_close.argmax(axis=1), first[rows])
    while (first != first[first]).any():  # The earlier row may be a repeat itself.
        first = first[first]
    return first


def word_features(tokens: Sequence[np.ndarray], labeled: int) -> np.ndarray:
    """Which tokens each row holds, as vectors [rows, words] of about unit length.

    Sentence embeddings blur single words that decide a class, such as "who" or "inhibits". Only the
    tokens of the first `labeled` rows are kept, since no other can get a weight from the labels.
    """
    present = [np.unique(ids) for ids in tokens]
    sizes = np.array([len(ids) for ids in present])
    values = np.repeat(sizes**-0.5, sizes).astype(np.float32)
    bags = sparse.csr_array((values, np.concatenate(present), np.append(0, sizes.cumsum())))
    frequencies = np.bincount(bags.indices)
    words = np.unique(bags[:labeled].indices)
    words = words[np.argsort(-frequencies[words], kind="stable")[:_MOST_WORDS]]
    return bags[:, words].toarray()


def _graph(features: np.ndarray, k: int) -> sparse.csr_array:
    """Links each row with its `k` nearest, in both directions."""
    rows = len(features)
    if k < 2:
        return sparse.eye_array(rows, dtype=np.float32, format="csr")
    nearest = []
    for start in range(0, rows, _BLOCK_ROWS):
        similarities = features[start : start + _BLOCK_ROWS] @ features.T
        np.fill_diagonal(similarities[:, start:], -np.inf)
        nearest.append(np.argpartition(similarities, -k, axis=1)[:, -k:].copy())  # Frees the block.
    ends = np.repeat(np.arange(rows), k), np.concatenate(nearest).ravel()
    links = sparse.csr_array((np.ones(rows * k, np.float32), ends), shape=(rows, rows))
    links += links.T
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + TINY)
