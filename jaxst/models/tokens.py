"""Rows of packed texts, and pooling over each text in a row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Tokens(NamedTuple):
    """Tokenised texts, several to a row. Every field is int32 `[rows, length]`.

    Attributes:
        ids: Indices into the vocabulary. Padding may hold any index.
        types: Which half of a pair each token belongs to.
        positions: Each token's position within its own text, from 0.
        segments: Which text of the row each token belongs to, from 1, and 0 for padding. The
            tokens of a text are contiguous.
    """

    ids: jax.Array
    types: jax.Array
    positions: jax.Array
    segments: jax.Array


def membership(segments: jax.Array, slots: int) -> jax.Array:
    """Whether each token belongs to each text: bool `[rows, slots, length]`."""
    return segments[:, None, :] == jnp.arange(1, slots + 1, dtype=jnp.int32)[None, :, None]


def first_tokens(hidden: jax.Array, segments: jax.Array, slots: int) -> jax.Array:
    """The vector of each text's first token: `[rows, slots, width]`."""
    starts = membership(segments, slots).argmax(axis=-1)
    return jnp.take_along_axis(hidden, starts[..., None], axis=1)


def mean_tokens(hidden: jax.Array, segments: jax.Array, slots: int) -> jax.Array:
    """The mean of each text's vectors, zero for an empty slot: float32 `[rows, slots, width]`."""
    members = membership(segments, slots).astype(jnp.float32)
    sums = jnp.einsum("rsl,rlw->rsw", members, hidden.astype(jnp.float32), precision="highest")
    return sums / jnp.maximum(members.sum(axis=-1, keepdims=True), 1)
