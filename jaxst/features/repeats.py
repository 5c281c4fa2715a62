"""Finds the texts that repeat, or nearly repeat, an earlier one."""

import numpy as np

_BLOCK_ROWS = 1024
# Squared distances, as shares of the usual one between a pool row and a reference.
_SAME, _NEARLY_SAME = 1e-4, 0.06


def first_copies(pool: np.ndarray, references: np.ndarray | None) -> np.ndarray:
    """For each pool row, the earliest row that it repeats, or else its own index.

    A row is a repeat if its embedding is very close to another's. What counts as close is measured
    against the `references`, such as the labeled rows, because repeats distort the pool's own
    spread. Without references, only equal embeddings count.
    """
    centred = pool - pool.mean(axis=0)
    norms = np.square(centred).sum(axis=1)
    limit = _SAME * norms.mean() + 1e-9
    if references is not None:
        spread = np.square(references - pool.mean(axis=0)).sum(axis=1).mean()
        limit = _NEARLY_SAME * (norms.mean() + spread) + 1e-9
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
