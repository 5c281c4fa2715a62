"""The Flax module of a text classifier, which can be called whole or stage by stage."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxst.models.activations import ACTIVATIONS
from jaxst.models.architecture import Architecture
from jaxst.models.attention import Implementation
from jaxst.models.dropout import Seeds, dropout, fold_in
from jaxst.models.families import FAMILIES
from jaxst.models.layers import Embeddings, layer_norm
from jaxst.models.tokens import Tokens, first_tokens, mean_tokens

# The numbers that `fold_in` gets for dropout outside the layers. A layer uses its index.
_EMBEDDINGS, _POOLER, _HEAD = -1, -2, -3


class Transformer(nn.Module):
    """An encoder of any supported family with a linear head, over rows of packed texts.

    `slots` is the most texts that a row holds. `seeds`, uint32 `[rows]`, turns dropout on. A
    row's masks depend only on its seed, so they are the same on any number of devices.

    Attributes:
        architecture: The model's sizes, design and dropout rates.
        dtype: The type of activations. Parameters, softmax, LayerNorm statistics, pooled
            vectors and logits are float32 regardless.
        remat: Whether the backward pass recomputes each layer, to save memory.
        attention: "cudnn" uses the fused kernel wherever it applies, and "xla" elsewhere.
    """

    architecture: Architecture
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    attention: Implementation = "xla"

    def setup(self) -> None:
        arch = self.architecture
        block = FAMILIES[arch.family].block
        block = nn.remat(block, static_argnums=(5,)) if self.remat else block
        self.embeddings = Embeddings(arch, self.dtype)
        self.layer = [block(arch, self.dtype, self.attention, i) for i in range(arch.num_layers)]
        if arch.pooler_activation:
            self.pooler = nn.Dense(arch.hidden_size, use_bias=arch.bias)
        if arch.pooler_norm:
            self.pooler_norm = layer_norm(arch, jnp.float32)
        self.projection = [nn.Dense(each.size, use_bias=each.bias) for each in arch.projections]

    def __call__(
        self, tokens: Tokens, slots: int, seeds: Seeds = None
    ) -> tuple[jax.Array, jax.Array]:
        """Logits `[rows, slots, num_labels]` and pooled vectors `[rows, slots, embedding_size]`."""
        pooled = self.encode(self.embed(tokens), tokens, slots, seeds)
        return self.head(pooled, seeds), pooled

    def embed(self, tokens: Tokens) -> jax.Array:
        """The word vectors, float32 `[rows, length, hidden]`."""
        return self.embeddings.words(tokens.ids)

    def prepare(self, words: jax.Array, tokens: Tokens, seeds: Seeds = None) -> jax.Array:
        """Adds position and type embeddings to `words` and normalises: the first layer's input."""
        return self.embeddings(words, tokens, fold_in(seeds, _EMBEDDINGS))

    def layers(
        self,
        hidden: jax.Array,
        tokens: Tokens,
        seeds: Seeds = None,
        start: int = 0,
        stop: int | None = None,
    ) -> jax.Array:
        """Applies the layers `[start:stop]`."""
        for index in range(self.architecture.num_layers)[start:stop]:
            hidden = self._apply_layer(index, hidden, tokens, seeds)
        return hidden

    def pool(self, hidden: jax.Array, tokens: Tokens, slots: int, seeds: Seeds = None) -> jax.Array:
        """The vector of each text that the head reads, float32 `[rows, slots, embedding_size]`."""
        gather = mean_tokens if self.architecture.pooling == "mean" else first_tokens
        return self._after_pooling(gather(hidden, tokens.segments, slots), seeds)

    @nn.compact
    def head(self, pooled: jax.Array, seeds: Seeds = None) -> jax.Array:
        """Logits, float32 `[rows, slots, num_labels]`."""
        arch = self.architecture
        pooled = dropout(pooled, arch.head_dropout, fold_in(seeds, _HEAD))
        return nn.Dense(arch.num_labels, precision="highest", name="head")(pooled)

    def encode(
        self, words: jax.Array, tokens: Tokens, slots: int, seeds: Seeds = None
    ) -> jax.Array:
        """Runs `prepare`, `layers` and `pool` in turn.

        When pooling takes the first token, the last layer computes only that token's output.
        """
        hidden = self.prepare(words, tokens, seeds)
        if self.architecture.pooling == "mean":
            return self.pool(self.layers(hidden, tokens, seeds), tokens, slots, seeds)
        top = self.architecture.num_layers - 1
        hidden = self.layers(hidden, tokens, seeds, stop=top)
        return self._after_pooling(self._apply_layer(top, hidden, tokens, seeds, slots), seeds)

    def _apply_layer(
        self, index: int, hidden: jax.Array, tokens: Tokens, seeds: Seeds, slots: int | None = None
    ) -> jax.Array:
        distances = self.embeddings.distance_vectors(hidden.shape[1])
        return self.layer[index](hidden, tokens.segments, distances, fold_in(seeds, index), slots)

    def _after_pooling(self, vectors: jax.Array, seeds: Seeds) -> jax.Array:
        arch = self.architecture
        vectors = vectors.astype(jnp.float32)
        if arch.pooler_activation:
            vectors = dropout(vectors, arch.pooler_dropout, fold_in(seeds, _POOLER))
            vectors = ACTIVATIONS[arch.pooler_activation](self.pooler(vectors))
        if arch.pooler_norm:
            vectors = self.pooler_norm(vectors)
        for dense, projection in zip(self.projection, arch.projections, strict=True):
            vectors = ACTIVATIONS[projection.activation](dense(vectors))
        if arch.normalize:
            # Clamping before the square root keeps an empty slot's gradient finite.
            squares = jnp.square(vectors).sum(axis=-1, keepdims=True)
            vectors *= jax.lax.rsqrt(jnp.maximum(squares, 1e-12))
        return vectors
