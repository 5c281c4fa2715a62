"""Groups of similar texts, and the words that tell each group from the others.

Texts of one class often form a chain of neighbours and not a ball, which k-means would cut. So the
groups come from spectral clustering of the nearest-neighbour graph (Ng, Jordan and Weiss 2002).
"""

import collections
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
import scipy.sparse

_TINY = 1e-9
# The graph holds a sample of this many rows. Every other row joins its neighbours' group.
_SAMPLE_ROWS, _VOTERS, _BLOCK_ROWS = 5000, 5, 1024
_FEWEST_NEIGHBORS, _MOST_NEIGHBORS, _NEIGHBORS_PER_GROUP_ROW = 5, 25, 0.6
_SPARE_VECTORS, _POWER_STEPS = 20, 60
_MOST_UNASKED_GROUPS, MOST_GROUPS = 60, 500
_FEWEST_ROWS, _EXAMPLES_SHOWN = 5, 3
_TEXTS_READ, _CHARACTERS_READ = 500, 1000
# Scripts that put no spaces between words are read two characters at a time.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"(?=({_UNSPACED}{{2}}))|((?:(?!{_UNSPACED})[\p{{L}}\p{{M}}]){{2,}})")


class Group(NamedTuple):
    """Similar texts: how many there are, and the indices of the most central ones."""

    rows: int
    examples: list[int]


def find_groups(
    embeddings: np.ndarray, count: int | None = None, seed: int = 0
) -> list[np.ndarray]:
    """Returns each group's rows, the most typical first. The largest group comes first.

    Args:
      embeddings: [rows, width].
      count: the most groups to make. The default errs towards too many, because two groups can
        be given one name, but a mixed group has no name.
    """
    if not len(embeddings):
        return []
    if count is None:
        count = min(math.ceil(math.sqrt(len(embeddings) / 2)), _MOST_UNASKED_GROUPS)
    points = _unit(embeddings - embeddings.mean(axis=0)).astype(np.float32)
    sample = np.random.default_rng(seed).permutation(len(points))[:_SAMPLE_ROWS]
    # Copies of a text would be each other's only neighbours.
    sample = sample[np.sort(np.unique(points[sample].round(3), axis=0, return_index=True)[1])]
    of_sample = _cluster(points[sample], count, seed)
    of_row = np.full(len(points), -1)
    of_row[sample] = of_sample
    for rows in _blocks(np.flatnonzero(of_row < 0)):
        nearest, cosines = _nearest(points[rows], points[sample], min(_VOTERS, len(sample)))
        votes = np.zeros((len(rows), count))
        weights = 1 / (1.001 - cosines)  # A copy outvotes all other neighbours.
        np.add.at(votes, (np.arange(len(rows))[:, None], of_sample[nearest]), weights)
        of_row[rows] = votes.argmax(axis=1)
    groups = [np.flatnonzero(of_row == group) for group in np.unique(of_row)]
    groups = [g[np.argsort(-points[g] @ points[g].mean(axis=0), kind="stable")] for g in groups]
    return sorted(groups, key=len, reverse=True)


def largest_groups(embeddings: np.ndarray, rows: np.ndarray, most: int = 6) -> list[Group]:
    """Sums up the largest groups of `embeddings`, and names each text by its entry in `rows`."""
    groups = [rows[group] for group in find_groups(embeddings) if len(group) >= _FEWEST_ROWS]
    return [Group(len(group), group[:_EXAMPLES_SHOWN].tolist()) for group in groups[:most]]


def telling_words(groups: Sequence[Sequence[str]], count: int = 5) -> list[list[str]]:
    """For each group of texts, the words that many of its texts have and few others do."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    groups = [texts[:_TEXTS_READ] for texts in groups]
    counts = [collections.Counter(itertools.chain(*map(_words, texts))) for texts in groups]
    overall, total = sum(counts, collections.Counter[str]()), sum(map(len, groups))
    found = []
    for texts, own in zip(groups, counts, strict=True):
        scores = {}
        for word, rows in own.items():
            inside, outside = rows / len(texts), (overall[word] - rows) / max(total - len(texts), 1)
            if rows > 1 and inside > 2 * outside and word not in ENGLISH_STOP_WORDS:
                scores[word] = (inside - outside) * (rows / overall[word]) ** 0.5
        found.append(sorted(scores, key=lambda word: (-scores[word], word))[:count])
    return found


def _words(text: str) -> set[str]:
    return {pair or word for pair, word in _WORD.findall(text[:_CHARACTERS_READ].lower())} - {""}


def _cluster(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans  # It is slow to import, and predicting skips it.

    if count == 1 or len(points) <= count:
        return np.arange(len(points)) % count
    if len(points) >= _FEWEST_NEIGHBORS * count:
        k = _NEIGHBORS_PER_GROUP_ROW * len(points) / count
        graph = _graph(points, int(np.clip(k, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS)))
        points = _unit(_leading_eigenvectors(graph, count, seed))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        return KMeans(count, n_init=3, random_state=seed).fit(points).labels_


def _graph(points: np.ndarray, k: int) -> scipy.sparse.csr_array:
    """The normalised adjacency matrix, in which a nearer neighbour has a heavier edge."""
    size = len(points)
    nearest = np.vstack([_nearest(block, points, k + 1)[0][:, 1:] for block in _blocks(points)])
    weights = np.tile(np.arange(1, k + 1) ** -0.5, size)
    edges = scipy.sparse.csr_array((weights, nearest.ravel(), np.arange(size + 1) * k), (size,) * 2)
    edges += edges.T
    scale = scipy.sparse.diags_array(edges.sum(axis=1) ** -0.5)
    return scale @ edges @ scale


def _leading_eigenvectors(graph: scipy.sparse.csr_array, count: int, seed: int) -> np.ndarray:
    """Subspace iteration. Lanczos would miss the equal eigenvalues of a graph in several pieces."""
    basis = np.random.default_rng(seed).normal(size=(graph.shape[0], count + _SPARE_VECTORS))
    for step in range(1, _POWER_STEPS + 1):
        basis = graph @ basis if step % 10 else np.linalg.qr(graph @ basis)[0]
    return basis @ np.linalg.eigh(basis.T @ (graph @ basis))[1][:, -count:]


def _nearest(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    cosines = queries @ points.T
    nearest = np.argpartition(cosines, -k, axis=1)[:, -k:]
    order = np.argsort(-np.take_along_axis(cosines, nearest, axis=1), axis=1, kind="stable")
    nearest = np.take_along_axis(nearest, order, axis=1)
    return nearest, np.take_along_axis(cosines, nearest, axis=1)


def _blocks(values: np.ndarray) -> list[np.ndarray]:
    return [values[start : start + _BLOCK_ROWS] for start in range(0, len(values), _BLOCK_ROWS)]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _TINY)
