"""The shape of the embedded rows, which no label changes: their axes and their neighbours."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst import kernels
from jaxst.labeler._arrays import TINY, mean

# Neighbours say little about a row unless the pool has many more rows than it has neighbours.
_ROWS_PER_NEIGHBOR = 12


class Geometry(NamedTuple):
    """The rows on their principal axes.

    Attributes:
        rows: How many rows are not padding.
        centre, axes: `[width]` and `[width, width]`. A row is `(embedding - centre) @ axes`.
        features: `[rows, width]`, with a mean square length of 1.
        variances: `[width]`, the features' variance along each axis.
        smoothed: The features, mixed with those of their neighbours and scaled like them.
        isolation: `[rows]`, the log of each row's square distance from its neighbours' mean.
        words: `[rows, words]`, which words each row holds.
    """

    rows: jax.Array
    centre: jax.Array
    axes: jax.Array
    features: jax.Array
    variances: jax.Array
    smoothed: jax.Array
    isolation: jax.Array
    words: jax.Array


@functools.partial(jax.jit, static_argnames="k")
def prepare(
    embeddings: jax.Array,
    words: jax.Array,
    is_row: jax.Array,
    k: int = 10,
    smoothing: ArrayLike = 0.5,
) -> Geometry:
    """Finds the rows' axes and neighbours.

    Args:
        embeddings: `[rows, width]`.
        words: `[rows, words]`, vectors of about unit length. There may be no columns.
        is_row: `[rows]`, 0 on padding and else 1.
        k: How many neighbours a row has. A small pool gets fewer, and 0 skips the search.
        smoothing: The neighbours' part in a smoothed row.
    """
    centre = mean(embeddings, is_row)
    centred = (embeddings - centre) * is_row[:, None]
    variances, axes = jnp.linalg.eigh(centred.T @ centred / is_row.sum())
    total = jnp.maximum(variances.sum(), TINY)
    axes /= jnp.sqrt(total)
    features = smoothed = centred @ axes
    isolation = jnp.zeros_like(is_row)
    if k:
        gaps = _neighbors_mean(features, is_row, k) - features
        smoothed += smoothing * gaps
        smoothed *= jax.lax.rsqrt(mean(smoothed**2, is_row).sum() + TINY)
        isolation = jnp.log(jnp.sum(gaps**2, axis=1) + 1e-2)
    variances = jnp.maximum(variances / total, TINY)
    return Geometry(is_row.sum(), centre, axes, features, variances, smoothed, isolation, words)


def _neighbors_mean(features: jax.Array, is_row: jax.Array, k: int) -> jax.Array:
    k = min(k, len(features) - 1)
    _, nearest = kernels.knn(features, features, k + 1, metric="cosine", mask=is_row > 0)
    usable = jnp.minimum(k, is_row.sum() // _ROWS_PER_NEIGHBOR).astype(int)

    # One neighbour at a time, so that no array of [rows, k, width] is held. The first is the row.
    def add(rank: int, total: jax.Array) -> jax.Array:
        return total + (rank <= usable) * features[nearest[:, rank]]

    total = jax.lax.fori_loop(1, k + 1, add, jnp.zeros_like(features))
    return jnp.where(usable > 0, total / jnp.maximum(usable, 1), features)
