"""A model small enough to check by hand, and batches for it."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxst.data.batches import Source, build_batch
from jaxst.data.tokenizing import Corpus
from jaxst.methods import Outputs

LENGTH, WORDS, WIDTH, CLASSES = 8, 12, 4, 3


class Bag(struct.PyTreeNode):
    """Word vectors, layers of `tanh`, a mean over each text, and a linear head. No dropout."""

    params: dict
    num_layers: int = struct.field(pytree_node=False)

    def __call__(self, batch, key=None):
        return self.from_words(self.embed(batch), batch)

    def together(self, *batches, key=None):
        return [self(batch) for batch in batches]

    def from_words(self, words, batch, key=None):
        return self.head(self.pool(self.layers(words, batch), batch), batch)

    def embed(self, batch):
        return self.params["words"][batch.ids]

    def prepare(self, words, batch, key=None):
        return words

    def layers(self, hidden, batch, key=None, start=0, stop=None):
        for _ in range(self.num_layers)[start:stop]:
            hidden = jnp.tanh(2 * hidden)
        return hidden

    def pool(self, hidden, batch, key=None):
        members = jax.nn.one_hot(batch.segments - 1, batch.index.shape[1]).mT
        return members @ hidden / jnp.maximum(members.sum(axis=-1, keepdims=True), 1)

    def head(self, pooled, batch, key=None):
        return Outputs(pooled[:, 0] @ self.params["head"], pooled[:, 0])


def bag(seed=0, layers=0):
    normal = np.random.default_rng(seed).normal
    params = {"words": normal(size=(WORDS, WIDTH)), "head": normal(size=(WIDTH, CLASSES))}
    return Bag({name: array.astype(np.float32) for name, array in params.items()}, layers)


def probs(model, texts):
    """What `model` predicts, worked out apart from it."""
    hidden = model.params["words"]
    for _ in range(model.num_layers):
        hidden = np.tanh(2 * hidden)
    odds = np.exp(np.array([hidden[text].mean(axis=0) for text in texts]) @ model.params["head"])
    return odds / odds.sum(axis=1, keepdims=True)


def kl(p, q):
    return np.sum(p * np.log(np.maximum(p, 1e-30) / q), axis=-1)


def _corpus(texts):
    ids, offsets = np.concatenate(texts), np.cumsum([0, *map(len, texts)])
    return Corpus(ids, np.zeros_like(ids), offsets, views=1, truncated=0)


def batch(texts, labels=None, slots=1, padding=0, first_place=0):
    """`texts` are lists of word numbers. `padding` adds empty rows, as more devices would."""
    layout = np.pad(np.arange(len(texts)), (0, -len(texts) % slots), constant_values=-1)
    layout = layout.reshape(-1, slots)
    source = Source(_corpus(texts), None if labels is None else np.array(labels))
    return build_batch(source, layout, np.arange(len(layout) + padding), LENGTH, first_place)


LABELED, LABELS = [[1, 2], [3], [4, 5, 6]], [0, 1, 2]
DRAWN, COPIES = [[7, 8, 9], [10], [11, 1], [2, 2, 5, 7]], [[7, 3], [10, 4], [11, 6], [2, 9, 5]]


def batches(**layout):
    return {
        "drawn": batch(DRAWN, [0, 1, 0, 1], **layout),
        "augmented": batch(COPIES, first_place=100, **layout),
        "labeled": batch(LABELED, LABELS, first_place=200, **layout),
    }
