"""The embeddings, and the post-norm layer of BERT and its descendants."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxst.models.activations import ACTIVATIONS
from jaxst.models.architecture import Architecture
from jaxst.models.attention import Attention, Implementation
from jaxst.models.dense import Dense
from jaxst.models.dropout import Seeds, dropout, fold_in
from jaxst.models.relative import distance_rows
from jaxst.models.tokens import Tokens, first_tokens


def layer_norm(arch: Architecture, dtype: DTypeLike, name: str | None = None) -> nn.LayerNorm:
    """The model's LayerNorm. Flax's fast variance is too imprecise to agree with PyTorch."""
    return nn.LayerNorm(
        arch.layer_norm_eps, dtype=dtype, use_bias=arch.bias, use_fast_variance=False, name=name
    )


class Embeddings(nn.Module):
    """The embedding tables of words, positions, token types and relative distances."""

    architecture: Architecture
    dtype: DTypeLike

    def setup(self) -> None:
        arch = self.architecture
        self.words = nn.Embed(arch.vocab_size, arch.hidden_size)
        self.norm = layer_norm(arch, self.dtype)
        if arch.num_positions:
            self.positions = nn.Embed(arch.num_positions, arch.hidden_size)
        if arch.num_types:
            self.types = nn.Embed(arch.num_types, arch.hidden_size)
        if arch.relative:
            self.distances = nn.Embed(2 * arch.relative.span, arch.hidden_size)
            self.distance_norm = layer_norm(arch, self.dtype)
        if arch.distance_buckets:
            self.distances = nn.Embed(arch.distance_buckets, arch.num_heads)

    def __call__(self, words: jax.Array, tokens: Tokens, seeds: Seeds) -> jax.Array:
        arch = self.architecture
        if arch.num_positions:
            words += self.positions(tokens.positions + arch.position_offset)
        if arch.num_types:
            words += self.types(tokens.types)
        return dropout(self.norm(words), arch.hidden_dropout, seeds)

    def distance_vectors(self, length: int) -> jax.Array | None:
        """The embedding of each distance in a row, `[2 * length, width]`, if the model has any."""
        arch = self.architecture
        if (rows := distance_rows(arch, length)) is None:
            return None
        vectors = self.distances(jnp.asarray(rows))
        return (
            self.distance_norm(vectors) if arch.relative and arch.relative.normalized else vectors
        )


def _windows(hidden: jax.Array, segments: jax.Array, size: int) -> jax.Array:
    """Concatenates the `size` vectors around each token, with zeros beyond its text's ends."""
    length, reach = hidden.shape[1], size // 2
    padded = jnp.pad(hidden, ((0, 0), (reach, reach), (0, 0)))
    owners = jnp.pad(segments, ((0, 0), (reach, reach)))
    shifts = [slice(shift, shift + length) for shift in range(size)]
    return jnp.concatenate(
        [jnp.where((owners[:, s] == segments)[..., None], padded[:, s], 0) for s in shifts], axis=-1
    )


class Layer(nn.Module):
    """Attention, then a feed-forward block, each added to its input and then normalised.

    Attributes:
        index: The layer's place in the encoder, from 0.
    """

    architecture: Architecture
    dtype: DTypeLike
    attention: Implementation
    index: int

    @nn.compact
    def __call__(
        self,
        inputs: jax.Array,
        segments: jax.Array,
        distances: jax.Array | None,
        seeds: Seeds,
        slots: int | None = None,
    ) -> jax.Array:
        """Returns a vector for every token or, given `slots`, only for each text's first token."""
        arch = self.architecture
        dense = functools.partial(Dense, dtype=self.dtype)
        norm = functools.partial(layer_norm, arch, self.dtype)

        def wanted(x: jax.Array) -> jax.Array:
            return x if slots is None else first_tokens(x, segments, slots)

        def project(x: jax.Array, name: str, site: int, rate: float | None = None) -> jax.Array:
            x = dense(arch.hidden_size, name=name)(x)
            return dropout(x, arch.hidden_dropout if rate is None else rate, fold_in(seeds, site))

        attention = Attention(arch, self.dtype, self.attention, name="attention")
        mixed = wanted(attention(inputs, segments, distances, fold_in(seeds, 0)))
        mixed = project(mixed, "attention_output", 1, arch.attention_output_dropout)
        hidden = norm("attention_norm")(wanted(inputs) + mixed)

        wide = ACTIVATIONS[arch.activation](dense(arch.intermediate_size, name="expand")(hidden))
        hidden = norm("output_norm")(hidden + project(wide, "contract", 2))

        if self.index == 0 and arch.convolution_size:
            windows = wanted(_windows(inputs, segments, arch.convolution_size))
            local = ACTIVATIONS[arch.convolution_activation](project(windows, "convolution", 3))
            hidden = norm("convolution_norm")(hidden + local)
        return hidden
