"""Builds the batches of a round's training steps, and places them on the mesh."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.data import packing
from jaxst.data.batches import Batch, Source, build_batch
from jaxst.training.mesh import shard_rows

# Dropout is seeded by `Batch.place`. The batches of a step start their places this far apart, so
# that no two rows get the same mask.
_PLACES_PER_BATCH = 2**20


class Stream(NamedTuple):
    """A set of texts that training goes through repeatedly, shuffled anew for each epoch.

    Attributes:
      sources: Versions of the texts, such as the originals and their paraphrases. Each gives the
        step one batch under its name, and those batches hold the same text in the same slot.
      texts: The indices of the texts to train on.
      lengths: The tokens in each text of the corpus, in its longest version.
      rows: The packed rows in a step.
    """

    sources: Mapping[str, Source]
    texts: np.ndarray
    lengths: np.ndarray
    rows: int


@dataclasses.dataclass(frozen=True)
class Feed:
    """The batches of one round.

    They depend only on the seed and the step's number, so a run can resume at any step.
    """

    streams: tuple[Stream, ...]
    shape: packing.RowShape
    seed: tuple[int, ...]
    mesh: Mesh
    accumulation: int = 1

    @property
    def steps_an_epoch(self) -> int:
        """An epoch is one pass over the first stream. The others repeat as needed."""
        return len(next(self._epochs(0)))

    def batches(self, start: int, stop: int) -> Iterator[dict[str, Batch]]:
        """Yields the batches of steps `start` to `stop`, with a leading micro-batch axis."""
        for layouts in itertools.islice(self._layouts(), start, stop):
            yield self._step_batches(layouts, functools.partial(shard_rows, self.mesh, axis=1))

    def first_on_host(self) -> dict[str, Batch]:
        """The first step's batches as NumPy arrays, to compile for devices that are absent."""
        return self._step_batches(next(self._layouts()), lambda build, n: build(np.arange(n)))

    def _step_batches(self, layouts: tuple[np.ndarray, ...], place: Callable) -> dict[str, Batch]:
        batches: dict[str, Batch] = {}
        for stream, layout, texts in zip(self.streams, layouts, self._texts_per_step, strict=True):
            rows = packing.round_up(-(-stream.rows // self.accumulation), self.mesh.size)
            for name, source in stream.sources.items():
                build = functools.partial(self._micro_batches, source, layout, len(batches), texts)
                batches[name] = place(build, rows)
        return batches

    @functools.cached_property
    def _texts_per_step(self) -> list[float]:
        return [len(s.texts) / len(next(self._epochs(i))) for i, s in enumerate(self.streams)]

    def _layouts(self) -> Iterator[tuple[np.ndarray, ...]]:
        epochs = map(self._epochs, range(len(self.streams)))
        return zip(*map(itertools.chain.from_iterable, epochs), strict=True)

    def _epochs(self, number: int) -> Iterator[list[np.ndarray]]:
        _, texts, lengths, rows = self.streams[number]
        return packing.epochs(texts, lengths, self.shape, rows, (*self.seed, number))

    def _micro_batches(
        self, source: Source, layout: np.ndarray, number: int, texts: float, rows: np.ndarray
    ) -> Batch:
        """Splits a step's rows into micro-batches: row `r` goes to number `r % accumulation`."""
        numbers = rows * self.accumulation + np.arange(self.accumulation)[:, None]
        batch = build_batch(
            source, layout, numbers.ravel(), self.shape.length, number * _PLACES_PER_BATCH, texts
        )
        return jax.tree.map(lambda leaf: leaf.reshape(*numbers.shape, *leaf.shape[1:]), batch)
