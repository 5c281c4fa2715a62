"""Self-attention over packed rows, in which a token attends only to its own text."""

import functools
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from jaxst.models.architecture import Architecture, RotaryLayer
from jaxst.models.dense import Dense
from jaxst.models.dropout import Seeds, dropout
from jaxst.models.relative import content_to_position, distance_bias, position_to_content, rotate

Implementation = Literal["xla", "cudnn"]

_MASKED = -1e30  # After the softmax, this score has a weight of exactly zero.


def _softmax_average(
    scores: jax.Array, values: jax.Array, mask: jax.Array, rate: float, seeds: Seeds
) -> jax.Array:
    """`dropout(softmax(scores, where=mask)) @ values`.

    Adding the mask and dividing last lets XLA on CPU fuse both products and the softmax.
    """
    scores += jnp.where(mask, 0, _MASKED)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    kept = dropout(weights, rate, seeds).astype(values.dtype)
    sums = jnp.matmul(kept, values, preferred_element_type=jnp.float32)
    return (sums / weights.sum(axis=-1, keepdims=True)).astype(values.dtype)


def _cudnn_accepts(queries: jax.Array) -> bool:
    """Whether cuDNN has a masked kernel, forward and backward, for these queries."""
    _, length, _, width = queries.shape
    return (
        jax.default_backend() == "gpu"
        and queries.dtype in (jnp.bfloat16, jnp.float16)
        and length % 2 == 0
        and width % 8 == 0
        and width <= 128
    )


def _cudnn_attention(
    queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array
) -> jax.Array:
    """cuDNN's kernel, with its inputs and its output split over the devices by rows alone.

    Left to itself, XLA splits them like the weights. That may cut through a head, or differ
    between the inputs, and the kernel can be partitioned in neither case.
    """
    mesh = jax.typeof(queries).sharding.mesh

    def by_rows(array: jax.Array) -> jax.Array:
        if mesh.empty:
            return array
        rows = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        return jax.lax.with_sharding_constraint(array, rows)

    queries, keys, values, mask = map(by_rows, (queries, keys, values, mask))
    mixed = jax.nn.dot_product_attention(queries, keys, values, mask=mask, implementation="cudnn")
    return by_rows(mixed)


class Attention(nn.Module):
    """Multi-head attention, without the output projection, which belongs to the layer."""

    architecture: Architecture
    dtype: DTypeLike
    implementation: Implementation
    rotary: RotaryLayer | None = None

    @nn.compact
    def __call__(
        self, hidden: jax.Array, segments: jax.Array, distances: jax.Array | None, seeds: Seeds
    ) -> jax.Array:
        arch, relative = self.architecture, self.architecture.relative
        dense = functools.partial(Dense, arch.hidden_size, dtype=self.dtype, use_bias=arch.bias)
        query, key = dense(name="query"), dense(name="key", use_bias=arch.key_bias)

        def heads(x: jax.Array) -> jax.Array:
            return x.reshape(*x.shape[:-1], arch.num_heads, -1)

        queries, keys = heads(query(hidden)), heads(key(hidden))
        values = heads(dense(name="value")(hidden))
        # Padding attends to padding, so every softmax has at least one unmasked score.
        mask = segments[:, None, :, None] == segments[:, None, None, :]
        if self.rotary:
            queries, keys = rotate(queries, self.rotary.theta), rotate(keys, self.rotary.theta)
            if self.rotary.window is not None:
                columns = jnp.arange(segments.shape[1])
                mask &= (abs(columns[:, None] - columns[None]) <= self.rotary.window)[None, None]

        plain = distances is None and (seeds is None or arch.attention_dropout == 0)
        if self.implementation == "cudnn" and plain and _cudnn_accepts(queries):
            return _cudnn_attention(queries, keys, values, mask).reshape(hidden.shape)

        terms = 1 + relative.to_position + relative.from_position if relative else 1
        scale = (terms * queries.shape[-1]) ** -0.5
        queries, keys, values = (x.swapaxes(1, 2) for x in (queries * scale, keys, values))
        scores = jnp.matmul(queries, keys.mT, preferred_element_type=jnp.float32)
        if relative and distances is not None:
            if not relative.shared:
                query = dense(name="position_query")
                key = dense(name="position_key", use_bias=arch.key_bias)
            if relative.to_position:
                scores += content_to_position(queries, heads(key(distances)))
            if relative.from_position:
                scores += position_to_content(heads(query(distances)) * scale, keys)
        elif distances is not None:
            scores += distance_bias(distances)
        mixed = _softmax_average(scores, values, mask, arch.attention_dropout, seeds)
        return mixed.swapaxes(1, 2).reshape(hidden.shape)
