"""Fixed-shape batches of packed texts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst.data.packing import EMPTY, RowShape
from jaxst.data.tokenizing import Corpus


class Batch(NamedTuple):
    """Rows of packed texts. Slot `s` of a row is the text whose tokens have segment `s + 1`.

    Attributes:
      ids, types, positions, segments: [rows, views, length]. A text has one view, or with an
        entailment head one for each hypothesis. Segment 0 is padding.
      index: [rows, slots], each text's row in the labeled set or the pool; -1 in an empty slot.
      labels, weights: [rows, slots], from the user or from the round's plan. In a multi-label
        task, the user's labels are masks [rows, slots, classes].
      share: [rows, slots], a text's weight in `mean`: 1 / (texts in an average step), or 0 in an
        empty slot.
      place: [rows], a number unique to the row within its step. It seeds the row's dropout.
    """

    ids: jax.Array
    types: jax.Array
    positions: jax.Array
    segments: jax.Array
    index: jax.Array  # type: ignore[assignment]  # It shadows `tuple.index`.
    labels: jax.Array
    weights: jax.Array
    share: jax.Array
    place: jax.Array

    def mean(self, values: jax.Array) -> jax.Array:
        """The mean of `values` [rows, slots] over the step's texts, ignoring empty slots.

        It divides by the number of texts in an average step, not in this one. A packed step holds
        many short texts or a few long ones, and a constant divisor weighs them equally. Under
        gradient accumulation, the results of the micro-batches add up to the step's mean.
        """
        return jnp.sum(jnp.where(self.index != EMPTY, values, 0.0) * self.share)


class Source(NamedTuple):
    """Tokenised texts, with a label and a loss weight for each where they are known."""

    corpus: Corpus
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None


def build_batch(
    source: Source,
    layout: np.ndarray,
    rows: np.ndarray,
    length: int,
    first_place: int = 0,
    texts_per_step: float | None = None,
    windows: np.ndarray | int = 0,
) -> Batch:
    """Fills some rows of a layout with tokens, and returns them as a batch of NumPy arrays.

    Args:
      source: The texts, with their labels and weights.
      layout: [all rows, slots], the texts of the whole step.
      rows: The rows of `layout` to build. A number past its end gives an empty row.
      length: The tokens in a row.
      first_place: The `Batch.place` of the layout's first row.
      texts_per_step: The divisor of `Batch.mean`; by default the number of texts in `layout`.
      windows: Which window of its text each slot of `layout` holds.
    """
    index, window = np.full((2, len(rows), layout.shape[1]), EMPTY, np.int32)
    is_row = rows < len(layout)
    index[is_row] = layout[rows[is_row]]
    window[is_row] = np.broadcast_to(windows, layout.shape)[rows[is_row]]
    present = index != EMPTY
    ids, types, positions, segments = _fill_rows(source.corpus, index, window, length)
    labels = np.zeros_like(index) if source.labels is None else source.labels[index]
    labels[~present] = 0
    weights = np.where(present, 1 if source.weights is None else source.weights[index], 0)
    labels, weights = labels.astype(np.int32), weights.astype(np.float32)
    share = (present / (texts_per_step or max(1, np.sum(layout != EMPTY)))).astype(np.float32)
    place = (first_place + rows).astype(np.int32)
    return Batch._make((ids, types, positions, segments, index, labels, weights, share, place))


def blank_batch(rows: int, views: int, shape: RowShape) -> Batch:
    """A batch of padding, for compiling a step before there are texts."""
    tokens = np.zeros((4, rows, views, shape.length), np.int32)
    index = np.full((rows, shape.slots), EMPTY, np.int32)
    zeros, place = np.zeros(index.shape, np.float32), np.arange(rows, dtype=np.int32)
    return Batch._make((*tokens, index, np.zeros_like(index), zeros, zeros, place))


def _fill_rows(corpus: Corpus, index: np.ndarray, window: np.ndarray, length: int) -> np.ndarray:
    """The ids, types, positions and segments of rows that hold the texts `index` [rows, slots]."""
    rows, views = len(index), corpus.views
    # In the order of their tokens in the result: by row, then view, then slot.
    row, view, slot = np.nonzero(np.repeat(index[:, None] != EMPTY, views, axis=1))
    inputs = corpus.inputs(index[row, slot], window[row, slot], view)
    ids, types, positions, sizes = corpus.gather(inputs)
    filled = np.bincount(row * views + view, sizes, rows * views).reshape(rows, views, 1)
    is_token = np.arange(length) < filled
    result = np.zeros((4, rows, views, length), np.int32)
    for field, values in zip(
        result, (ids, types, positions, np.repeat(slot + 1, sizes)), strict=True
    ):
        field[is_token] = values
    return result
