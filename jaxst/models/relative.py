"""The attention scores that DeBERTa computes from relative positions.

A text is contiguous in its row, so the distance between two of its tokens is that between their
columns. The distances are therefore known when tracing, and scores need no gather.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxst.models.architecture import RelativePositions


def table_rows(relative: RelativePositions, length: int) -> np.ndarray:
    """The embedding index of each distance (query minus key), from `length - 1` to `-length`."""
    distances = np.arange(length - 1, -length - 1, -1)
    if relative.log_limit is not None:
        near = relative.span // 2
        # The checkpoints were trained with float32's rounding at the edges of the buckets.
        ratios = np.float32(np.maximum(abs(distances), near) / near)
        scale = np.log(np.float32((relative.log_limit - 1) / near))
        far = np.ceil(np.log(ratios) / scale * np.float32(near - 1)).astype(int) + near
        distances = np.where(abs(distances) <= near, distances, np.sign(distances) * far)
    return np.clip(distances + relative.span, 0, 2 * relative.span - 1)


def skew(scores: jax.Array, start: int) -> jax.Array:
    """`out[..., i, j] = scores[..., i, start + j - i]`, from `[..., n, 2n]` to `[..., n, n]`.

    Reshaping the flattened matrix into rows that are one element shorter shifts row `i` by `i`.
    """
    *batch, n, width = scores.shape
    flat = scores.reshape(*batch, n * width)[..., start : start + n * (width - 1)]
    return flat.reshape(*batch, n, width - 1)[..., :n]


def content_to_position(queries: jax.Array, position_keys: jax.Array) -> jax.Array:
    """`queries[i] . position_keys[distance i - j]`: float32 `[rows, heads, length, length]`."""
    scores = jnp.einsum(
        "rhqd,phd->rhqp", queries, position_keys, preferred_element_type=jnp.float32
    )
    return skew(scores, queries.shape[2] - 1)


def position_to_content(position_queries: jax.Array, keys: jax.Array) -> jax.Array:
    """`position_queries[distance i - j] . keys[j]`: float32 `[rows, heads, length, length]`."""
    scores = jnp.einsum(
        "rhkd,phd->rhkp", keys, position_queries[::-1], preferred_element_type=jnp.float32
    )
    return skew(scores, keys.shape[2]).swapaxes(-1, -2)
