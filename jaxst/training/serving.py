"""Forward passes in a few fixed shapes, so that a service compiles nothing after its warm-up.

`passes.run_pass` chooses the best shape for a whole corpus, and compiles it. Here the shapes are
known in advance, and a request is cut into the ones that waste the fewest tokens.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxst.data import packing, windows
from jaxst.data.batches import Source, build_batch
from jaxst.data.tokenizing import Corpus
from jaxst.training.mesh import shard_rows, to_host
from jaxst.training.model import Model, Outputs
from jaxst.training.passes import pass_step
from jaxst.training.seen import Seen

# On a CPU the time follows the tokens, so a short request gets a short row.
_CPU_LENGTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384)
# Longer rows would spend more on attention than packing saves.
_CPU_PACKED_LENGTH = 128
_CPU_ROWS, _ACCELERATOR_ROWS = (1, 2, 4, 16), (1, 16, 128)
_TOKENS_PER_SLOT = 8


class Shapes(NamedTuple):
    """The batch shapes of a served model.

    Attributes:
      lengths: the lengths that a row may have, ascending. The last holds the longest text.
      packed_length: the one length whose rows are batched. A row of another length runs alone.
      rows: the numbers of rows that a batch may have, ascending.
      pads: whether to pad a request up to one batch, or to split it into batches that are full.
    """

    lengths: tuple[int, ...]
    packed_length: int
    rows: tuple[int, ...]
    pads: bool

    def all(self) -> list[tuple[int, int]]:
        """Every (rows, length) that `batches` can yield."""
        batched = [(rows, self.packed_length) for rows in self.rows[1:]]
        return [(self.rows[0], length) for length in self.lengths] + batched


def shapes_for(platform: str, devices: int, max_length: int, views: int) -> Shapes:
    """Chooses the shapes for texts of up to `max_length` tokens, each with `views` model inputs."""
    longest = packing.round_up(max_length, 16)
    sizes = _CPU_ROWS if platform == "cpu" else _ACCELERATOR_ROWS
    rows = tuple(sorted({max(1, size // views) * devices for size in sizes}))
    if platform != "cpu":  # An accelerator's time follows the number of calls, not of tokens.
        return Shapes((longest,), longest, rows, pads=True)
    lengths = (*(length for length in _CPU_LENGTHS if length < longest), longest)
    return Shapes(lengths, min(_CPU_PACKED_LENGTH, longest), rows, pads=False)


def batches(lengths: np.ndarray, shapes: Shapes) -> Iterator[tuple[np.ndarray, int, int]]:
    """Cuts texts of these token `lengths` into batches, each as (layout, rows, length)."""
    fits = lengths <= shapes.packed_length
    row_shape = packing.RowShape(shapes.packed_length, _slots(shapes.packed_length))
    layout = packing.pack(np.flatnonzero(fits), lengths, row_shape)
    used = np.where(layout == packing.EMPTY, 0, lengths[layout]).sum(axis=1)
    layout = layout[np.argsort(-used, kind="stable")]  # The emptiest row comes last, to run alone.
    while len(layout) > 1:
        at_most = [size for size in shapes.rows if size <= len(layout)] or shapes.rows[:1]
        at_least = [size for size in shapes.rows if size >= len(layout)] or shapes.rows[-1:]
        rows = at_least[0] if shapes.pads else at_most[-1]
        yield layout[:rows], rows, shapes.packed_length
        layout = layout[rows:]
    for row in [*layout, *np.flatnonzero(~fits)[:, None]]:
        texts = row[row != packing.EMPTY]
        needed = max(lengths[texts].sum(), len(texts) * _TOKENS_PER_SLOT)
        length = next(length for length in shapes.lengths if length >= needed)
        padded = np.pad(texts, (0, _slots(length) - len(texts)), constant_values=packing.EMPTY)
        yield padded[None], shapes.rows[0], length


def serve(model: Model, corpus: Corpus, shapes: Shapes) -> Outputs:
    """Returns the logits [texts, classes] and embeddings [texts, width] of a non-empty corpus."""
    texts, numbers = windows.each_window(np.arange(len(corpus)), corpus.windows)
    launched = [
        (layout.ravel(), _launch(model, corpus, windows.at(texts, layout), numbers[layout], *size))
        for layout, *size in batches(corpus.lengths[texts], shapes)
    ]
    index, parts = [], []
    for places, seen in launched:
        slots = np.flatnonzero(places != packing.EMPTY)
        index.append(places[slots])
        parts.append([array[slots] for array in to_host((seen.logits, seen.embeddings))])
    order = np.argsort(np.concatenate(index))
    found = (np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True))
    return Outputs._make(windows.averaged(values, corpus.windows) for values in found)


def warm_up(model: Model, corpus: Corpus, shapes: Shapes) -> None:
    """Compiles every shape, on empty batches. `corpus` only supplies the number of views."""
    for rows, length in shapes.all():
        empty = np.zeros((0, _slots(length)), np.int32)
        _launch(model, corpus, empty, empty, rows, length).logits.block_until_ready()


def _launch(
    model: Model, corpus: Corpus, layout: np.ndarray, numbers: np.ndarray, rows: int, length: int
) -> Seen:
    build = functools.partial(build_batch, Source(corpus), layout, length=length, windows=numbers)
    batch = shard_rows(model.mesh, build, rows)
    return pass_step(model, batch, None, 0)


def _slots(length: int) -> int:
    return length // _TOKENS_PER_SLOT
