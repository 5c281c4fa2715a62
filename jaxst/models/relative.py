"""Relative positions in attention: DeBERTa's scores, MPNet's bias, and rotary embeddings.

A text is contiguous in its row, so the distance between two of its tokens is that between their
columns. The distances are therefore known when tracing, and scores need no gather.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxst.models.architecture import Architecture, RelativePositions

_FARTHEST_BUCKET = 128  # MPNet's buckets grow logarithmically up to this distance.


def distance_rows(arch: Architecture, length: int) -> np.ndarray | None:
    """The embedding index of each distance (query minus key), from `length - 1` to `-length`.

    It is None for a model that has no embeddings of distances.
    """
    distances = np.arange(length - 1, -length - 1, -1)
    if arch.relative:
        return _deberta_rows(arch.relative, distances)
    return _mpnet_rows(arch.distance_buckets, distances) if arch.distance_buckets else None


def _mpnet_rows(buckets: int, distances: np.ndarray) -> np.ndarray:
    """Half of the buckets are for each direction, and half of those for a single distance each."""
    side, near = buckets // 2, buckets // 4
    ratios = np.maximum(abs(distances), near) / near
    far = near + (np.log2(ratios) / np.log2(_FARTHEST_BUCKET / near) * (side - near)).astype(int)
    return side * (distances < 0) + np.minimum(np.minimum(abs(distances), far), side - 1)


def _deberta_rows(relative: RelativePositions, distances: np.ndarray) -> np.ndarray:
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


def distance_bias(biases: jax.Array) -> jax.Array:
    """`biases[distance i - j]`, from `[2 * length, heads]` to `[1, heads, length, length]`."""
    distances, heads = biases.shape
    length = distances // 2
    return skew(
        jnp.broadcast_to(biases.T[None, :, None], (1, heads, length, distances)), length - 1
    )


def rotary_frequencies(theta: float, width: int) -> np.ndarray:
    """The angle by which each pair of a head's features turns from one position to the next."""
    return theta ** -(np.arange(0, width, 2) / width)


def rotate(x: jax.Array, theta: float) -> jax.Array:
    """Applies rotary embeddings to queries or keys of shape `[rows, length, heads, width]`.

    A score depends only on the difference between two positions, so a token's column in the row
    can stand in for its position in its text.
    """
    _, length, _, width = x.shape
    angles = np.outer(np.arange(length), rotary_frequencies(theta, width))[None, :, None]
    cos, sin = np.float32(np.cos(angles)), np.float32(np.sin(angles))
    first, second = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    turned = first * cos - second * sin, second * cos + first * sin
    return jnp.concatenate(turned, axis=-1).astype(x.dtype)
