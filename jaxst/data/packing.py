"""Sequence packing: assigns several short texts to each fixed-length row, and rows to steps.

A layout is an int32 array [rows, slots] of text indices, with -1 in the empty slots. Layouts do
not depend on the devices.
"""

import bisect
import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

EMPTY = -1
# The row length at which attention costs as much as the rest of a small encoder, on a CPU.
_ATTENTION_DOUBLES_AT = 500
# For fewer texts than this, a better row length saves less time than compiling for it takes.
_MIN_TEXTS_TO_SEARCH = 256
_BUCKET_LENGTHS = (32, 48, 64, 80, 96, 112, 128, 192, 256, 384)


class RowShape(NamedTuple):
    """A row holds `length` tokens, from at most `slots` texts."""

    length: int
    slots: int


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def row_shape(lengths: np.ndarray, packed: bool = True) -> RowShape:
    """The row shape that holds texts of these `lengths` at the lowest cost.

    Lengths are multiples of 16 or 32 and slots are powers of 2, so that few shapes get compiled.
    """
    longest = int(lengths.max())
    multiple = 16 if longest <= 64 else 32
    shortest = round_up(longest, multiple)
    if not packed:
        return RowShape(shortest, 1)
    extras = range(1 if len(lengths) < _MIN_TEXTS_TO_SEARCH else 3)
    shapes = [_shape(shortest + extra * multiple, lengths) for extra in extras]
    return min(shapes, key=lambda shape: _cost(lengths, shape)) if shapes[1:] else shapes[0]


def buckets(lengths: np.ndarray, shape_cost: float) -> tuple[RowShape, ...]:
    """Row shapes of rising length, such that short texts don't attend over the longest rows.

    A shape must be compiled, so it is added only if it saves the time of `shape_cost` tokens.
    """
    shapes, saving = [row_shape(lengths)], np.inf

    def total(shapes: list[RowShape]) -> float:
        places = bucket_of(lengths, shapes)
        return sum(_cost(lengths[places == at], shape) for at, shape in enumerate(shapes))

    while lengths.sum() > shape_cost and saving > shape_cost:
        tried = [
            sorted([*shapes, _shape(length, lengths[lengths <= length])])
            for length in _BUCKET_LENGTHS
            if lengths.min() <= length < shapes[0].length
        ]
        best = min(tried, key=total, default=shapes)
        saving = total(shapes) - total(best)
        shapes = best if saving > shape_cost else shapes
    return tuple(shapes)


def bucket_of(lengths: np.ndarray, shapes: Sequence[RowShape]) -> np.ndarray:
    """For each text, the index of the first of the `shapes` that holds it."""
    return np.searchsorted([shape.length for shape in shapes], lengths)


def _shape(length: int, lengths: np.ndarray) -> RowShape:
    return RowShape(length, 1 << int(np.ceil(np.log2(1.5 * length / lengths.mean()))))


def _cost(lengths: np.ndarray, shape: RowShape) -> float:
    """Longer rows can be filled better, but cost more attention for each token."""
    rows = len(pack(np.arange(len(lengths)), lengths, shape))
    return rows * shape.length * (1 + shape.length / _ATTENTION_DOUBLES_AT)


def pack(texts: np.ndarray, lengths: np.ndarray, shape: RowShape) -> np.ndarray:
    """Packs `texts`, which are indices into `lengths`, into a layout with few rows.

    It finds one well-filled combination of lengths at a time and repeats it while such texts last,
    so the search hardly grows with the number of texts. Texts of equal length keep their order.
    """
    texts = texts[np.argsort(lengths[texts], kind="stable")]
    sizes, starts, counts = np.unique(lengths[texts], return_index=True, return_counts=True)
    left = dict(zip(sizes.tolist(), counts.tolist(), strict=True))
    cursor = dict(zip(sizes.tolist(), starts.tolist(), strict=True))
    blocks = [np.zeros((0, shape.slots), np.int32)]
    while left:
        pattern = _best_row(left, shape)
        repeats = min(left[size] // uses for size, uses in collections.Counter(pattern).items())
        block = np.full((repeats, shape.slots), EMPTY, np.int32)
        for slot, size in enumerate(pattern):
            block[:, slot] = texts[cursor[size] : cursor[size] + repeats]
            cursor[size] += repeats
            left[size] -= repeats
        left = {size: count for size, count in left.items() if count}
        blocks.append(block)
    return np.concatenate(blocks)


def _best_row(available: dict[int, int], shape: RowShape) -> list[int]:
    """The lengths of one row's texts, given how many texts of each length are `available`.

    The row starts with the longest text. Each next text is the one that, together with the best
    text to follow it, leaves the least room.
    """
    left = dict(available)
    pattern: list[int] = []
    room = shape.length
    while len(pattern) < shape.slots:
        fitting = [size for size, count in left.items() if count and size <= room]
        if not fitting:
            break
        size = fitting[-1]
        if pattern and len(pattern) + 1 < shape.slots:
            size = max(reversed(fitting), key=lambda s: s + _next_fit(s, room - s, fitting, left))
        pattern.append(size)
        left[size] -= 1
        room -= size
    return pattern


def _next_fit(size: int, room: int, sizes: list[int], left: dict[int, int]) -> int:
    """The longest of `sizes` that fits in `room` once a text of `size` is taken, or 0."""
    place = bisect.bisect_right(sizes, room) - 1
    if place >= 0 and sizes[place] == size and left[size] == 1:
        place -= 1
    return sizes[place] if place >= 0 else 0


def rows_for(batch_size: int, lengths: np.ndarray, shape: RowShape) -> int:
    """How many rows hold `batch_size` texts on average."""
    rows = len(pack(np.arange(len(lengths)), lengths, shape))
    return int(np.clip(round(batch_size * rows / len(lengths)), 1, rows))


def epoch(
    texts: np.ndarray, lengths: np.ndarray, shape: RowShape, rows: int, seed: tuple[int, ...]
) -> list[np.ndarray]:
    """Shuffles and packs `texts` into one layout for each step, of at most `rows` rows."""
    rng = np.random.default_rng(seed)
    layout = rng.permutation(pack(rng.permutation(texts), lengths, shape))
    # Split evenly, because Adam would take a full-size step even on a last batch of one row.
    return np.array_split(layout, -(-len(layout) // rows))
