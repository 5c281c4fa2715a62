"""Keeps the outputs of the frozen layers, so that a later pass runs only the trained ones."""

import functools
from collections.abc import Hashable

import jax

from jaxst.data.batches import Batch
from jaxst.training.model import Model
from jaxst.training.seen import Seen, by_text

_MOST_BYTES = 768 * 2**20


@functools.partial(jax.jit, static_argnames="layers")
def _lower(model: Model, batch: Batch, layers: int) -> jax.Array:
    return model.layers(model.prepare(model.embed(batch), batch), batch, stop=layers)


@functools.partial(jax.jit, static_argnames="layers")
def _upper(model: Model, hidden: jax.Array, batch: Batch, layers: int) -> Seen:
    outputs = model.head(model.pool(model.layers(hidden, batch, start=layers), batch), batch)
    return by_text(batch, outputs)


class FrozenOutputs:
    """The hidden states above the lowest `layers`, for whole batches.

    A batch that is not kept goes through the same two programs, so a resumed run, which starts
    with nothing kept, gives the same bits.
    """

    def __init__(self, layers: int) -> None:
        self.layers, self._room = layers, _MOST_BYTES
        self._kept: dict[Hashable, jax.Array] = {}

    def stop_keeping(self) -> None:
        self._room = 0

    def run(self, model: Model, batch: Batch, name: Hashable) -> Seen:
        """The outputs for the batch that `name` identifies."""
        if (hidden := self._kept.get(name)) is None:
            hidden = _lower(model, batch, self.layers)
            if hidden.nbytes <= self._room:
                self._kept[name], self._room = hidden, self._room - hidden.nbytes
        return _upper(model, hidden, batch, self.layers)
