"""The classifier that a method's loss calls: a transformer together with its parameters."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util
from jax.sharding import Mesh

from jaxst.data.batches import Batch
from jaxst.models import Tokens, Transformer
from jaxst.training.compute import product_precision
from jaxst.training.mesh import by_rows

Params = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Entailment:
    """Computes class logits from an NLI head's entailment and contradiction logits.

    Attributes:
      entailment, contradiction: The positions of those two labels among the head's outputs.
      true_class: For a binary task with a single hypothesis, the class that gets the entailment
        logit; the other class gets the contradiction logit. None if each class has a hypothesis
        of its own, in which case its logit is entailment minus contradiction.
    """

    entailment: int
    contradiction: int
    true_class: int | None = None

    def __call__(self, logits: jax.Array) -> jax.Array:
        """Maps logits [..., views, NLI labels] to [..., classes]."""
        true, false = logits[..., self.entailment], logits[..., self.contradiction]
        if self.true_class is None:
            return true - false
        return jnp.concatenate([false, true] if self.true_class else [true, false], axis=-1)


class Outputs(NamedTuple):
    """`logits` [rows, slots, classes], and the head's input `embeddings` [rows, slots, width]."""

    logits: jax.Array
    embeddings: jax.Array


class Model(struct.PyTreeNode):
    """A classifier over batches of packed texts. Passing a `key` turns dropout on.

    `model(batch, key)` runs the whole network. To perturb or mix intermediate values, call
    `embed` and then either `from_words`, or `prepare`, `layers`, `pool` and `head` in turn. Word
    vectors and hidden states have the shape [rows, views, length, width].

    Attributes:
      params: The parameters being trained. `model.replace(params=...)` swaps them.
      frozen: The parameters that get no gradient.
      transformer: The Flax module.
      entailment: How to read an NLI head, or None for a linear head with a logit per class.
      mesh: The devices over which a batch's rows are sharded.
    """

    params: Params
    frozen: Params
    transformer: Transformer = struct.field(pytree_node=False)
    entailment: Entailment | None = struct.field(pytree_node=False)
    mesh: Mesh = struct.field(pytree_node=False)

    def __call__(self, batch: Batch, key: jax.Array | None = None) -> Outputs:
        return self.from_words(self.embed(batch), batch, key)

    def together(self, *batches: Batch, key: jax.Array | None = None) -> list[Outputs]:
        """Runs several batches as one, which is faster, and returns the outputs of each."""
        # The model reads no labels, and those of two batches may differ in shape.
        inputs = (batch._replace(labels=batch.index) for batch in batches)
        joint = jax.tree.map(lambda *parts: self._by_rows(jnp.concatenate(parts)), *inputs)
        ends = np.cumsum([len(batch.index) for batch in batches])[:-1]
        pieces = (jnp.split(output, ends) for output in self(joint, key))
        return [Outputs(*outputs) for outputs in zip(*pieces, strict=True)]

    @property
    def num_layers(self) -> int:
        return self.transformer.architecture.num_layers

    @property
    def all_params(self) -> Params:
        flatten = traverse_util.flatten_dict
        return traverse_util.unflatten_dict(flatten(self.frozen) | flatten(self.params))

    def embed(self, batch: Batch) -> jax.Array:
        """The word vectors, before positions are added."""
        return self._apply("embed", batch, _tokens(batch))

    def from_words(self, words: jax.Array, batch: Batch, key: jax.Array | None = None) -> Outputs:
        slots = batch.index.shape[1]
        pooled = self._apply(
            "encode", batch, _flat_views(words), _tokens(batch), slots, _seeds(batch, key)
        )
        return self.head(pooled, batch, key)

    def prepare(self, words: jax.Array, batch: Batch, key: jax.Array | None = None) -> jax.Array:
        """The hidden states that enter the first layer."""
        return self._apply("prepare", batch, _flat_views(words), _tokens(batch), _seeds(batch, key))

    def layers(
        self,
        hidden: jax.Array,
        batch: Batch,
        key: jax.Array | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> jax.Array:
        """Applies the encoder layers `[start:stop]`."""
        seeds = _seeds(batch, key)
        return self._apply("layers", batch, _flat_views(hidden), _tokens(batch), seeds, start, stop)

    def pool(self, hidden: jax.Array, batch: Batch, key: jax.Array | None = None) -> jax.Array:
        """One vector for each text and view: [rows, views, slots, width]."""
        slots = batch.index.shape[1]
        return self._apply(
            "pool", batch, _flat_views(hidden), _tokens(batch), slots, _seeds(batch, key)
        )

    def head(self, pooled: jax.Array, batch: Batch, key: jax.Array | None = None) -> Outputs:
        logits = self._apply("head", batch, _flat_views(pooled), _seeds(batch, key)).swapaxes(1, 2)
        class_logits = self.entailment(logits) if self.entailment else logits[:, :, 0]
        return Outputs(class_logits, pooled.mean(axis=1))

    def _apply(self, piece: str, batch: Batch, *args: Any) -> jax.Array:
        with product_precision(self.mesh, self.transformer.dtype):
            result: Any = self.transformer.apply({"params": self.all_params}, *args, method=piece)
        return self._by_rows(result.reshape(*batch.ids.shape[:2], *result.shape[1:]))

    def _by_rows(self, array: jax.Array) -> jax.Array:
        return jax.lax.with_sharding_constraint(array, by_rows(self.mesh))


def _flat_views(array: jax.Array) -> jax.Array:
    """Merges the row and view axes, since the transformer treats each view as a row."""
    return array.reshape(-1, *array.shape[2:])


def _tokens(batch: Batch) -> Tokens:
    return Tokens(*map(_flat_views, (batch.ids, batch.types, batch.positions, batch.segments)))


def _seeds(batch: Batch, key: jax.Array | None) -> jax.Array | None:
    """One dropout seed per view of a row, the same on whichever device or micro-batch it lands."""
    if key is None:
        return None
    views = batch.ids.shape[1]
    row_keys = jax.vmap(jax.random.fold_in, (None, 0))(key, batch.place)
    return _flat_views(jax.vmap(lambda k: jax.random.bits(k, (views,), jnp.uint32))(row_keys))
