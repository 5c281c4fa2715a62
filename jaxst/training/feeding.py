"""Builds the batches of a round's training steps, and places them on the mesh."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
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
_PREFETCHED_STEPS = 4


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
        return len(self._first_epochs[0])

    def batches(self, start: int, stop: int) -> Generator[dict[str, Batch]]:
        """Yields the batches of steps `start` to `stop`, with a leading micro-batch axis.

        A thread builds them and sends them to the devices a few steps before they are needed.
        """
        place = functools.partial(shard_rows, self.mesh, axis=1)
        steps = itertools.islice(enumerate(self._layouts()), start, stop)
        return _prefetched(self._step_batches(*step, place) for step in steps)

    def first_on_host(self) -> dict[str, Batch]:
        """The first step's batches as NumPy arrays, to compile for devices that are absent."""
        return self._step_batches(0, next(self._layouts()), lambda build, n: build(np.arange(n)))

    def _step_batches(
        self, step: int, layouts: tuple[np.ndarray, ...], place: Callable
    ) -> dict[str, Batch]:
        batches: dict[str, Batch] = {}
        for stream, layout, texts in zip(self.streams, layouts, self._texts_per_step, strict=True):
            rows = packing.round_up(-(-stream.rows // self.accumulation), self.mesh.size)
            for name, source in stream.sources.items():
                build = functools.partial(
                    self._micro_batches, source, layout, step, len(batches), texts
                )
                batches[name] = place(build, rows)
        return batches

    @functools.cached_property
    def _texts_per_step(self) -> list[float]:
        epochs = zip(self.streams, self._first_epochs, strict=True)
        return [len(stream.texts) / len(epoch) for stream, epoch in epochs]

    @functools.cached_property
    def _first_epochs(self) -> list[list[np.ndarray]]:
        return [self._epoch(number, 0) for number in range(len(self.streams))]

    def _layouts(self) -> Iterator[tuple[np.ndarray, ...]]:
        return zip(*map(self._stream_layouts, range(len(self.streams))), strict=True)

    def _stream_layouts(self, number: int) -> Iterator[np.ndarray]:
        yield from self._first_epochs[number]
        for epoch in itertools.count(1):
            yield from self._epoch(number, epoch)

    def _epoch(self, number: int, epoch: int) -> list[np.ndarray]:
        _, texts, lengths, rows = self.streams[number]
        return packing.epoch(texts, lengths, self.shape, rows, (*self.seed, number, epoch))

    def _micro_batches(
        self,
        source: Source,
        layout: np.ndarray,
        step: int,
        number: int,
        texts: float,
        rows: np.ndarray,
    ) -> Batch:
        """Splits a step's rows into micro-batches: row `r` goes to number `r % accumulation`."""
        numbers = rows * self.accumulation + np.arange(self.accumulation)[:, None]
        # A step trains on one window of each text, so that long texts take no more memory.
        windows = np.random.default_rng((*self.seed, step)).integers(2**30, size=layout.shape)
        first_place = number * _PLACES_PER_BATCH
        batch = build_batch(
            source, layout, numbers.ravel(), self.shape.length, first_place, texts, windows
        )
        return jax.tree.map(lambda leaf: leaf.reshape(*numbers.shape, *leaf.shape[1:]), batch)


def _prefetched(steps: Iterator[dict[str, Batch]]) -> Generator[dict[str, Batch]]:
    with ThreadPoolExecutor(1, "jaxst-feed") as thread:
        fetch = functools.partial(thread.submit, next, steps, None)
        ahead = collections.deque(fetch() for _ in range(_PREFETCHED_STEPS))
        while (batches := ahead.popleft().result()) is not None:
            ahead.append(fetch())
            yield batches
