"""Reads a long text in windows, each of which the encoder sees as a text of its own."""

import numpy as np

from jaxst.data import packing

LENGTHS, MOST_TOKENS = (128, 256, 512), 2048
_SHARE_IN_ONE_WINDOW = 0.9


def window_length(sizes: np.ndarray, limit: int) -> int:
    """The shortest of `LENGTHS` that holds most texts of these `sizes`, up to the model's `limit`.

    A text is understood best in one piece, but long rows slow down the short texts in them.
    """
    needed = np.quantile(sizes, _SHARE_IN_ONE_WINDOW) if len(sizes) else 0
    return min(next((length for length in LENGTHS if length >= needed), LENGTHS[-1]), limit)


def spans(tokens: int, room: int, most: int, overlap: bool) -> list[range]:
    """Evenly spaced spans of one size, from the first of a text's `tokens` to the last.

    Args:
      room: the most tokens in a span. The text has more.
      most: the most spans, at least 2. If they cannot hold the text, there are gaps between them.
      overlap: whether to take the `most` spans at full size, even if fewer would hold the text.
    """
    count = most if overlap else min(-(-tokens // room), most)
    size = room if overlap else min(-(-tokens // count), room)
    starts = ((tokens - size) * number // (count - 1) for number in range(count))
    return [range(start, start + size) for start in starts]


def each_window(texts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists the windows of `texts`, each by its text and its number. A text has `counts[text]`."""
    own = counts[texts]
    return np.repeat(texts, own), np.arange(own.sum()) - np.repeat(np.cumsum(own) - own, own)


def at(values: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """Replaces each index in a layout with its entry of `values`. Empty slots stay empty."""
    return np.where(layout == packing.EMPTY, packing.EMPTY, values[layout]).astype(np.int32)


def averaged(values: np.ndarray, counts: np.ndarray, axis: int = 0) -> np.ndarray:
    """Each text's mean of `values`, along whose `axis` its `counts` windows are adjacent."""
    sums = np.add.reduceat(values, np.cumsum(counts) - counts, axis)
    return (sums / counts.reshape(-1, *[1] * (values.ndim - axis - 1))).astype(values.dtype)
