"""What is known about the rows' classes, as arrays of a few fixed sizes."""

from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

_FEWEST_ROWS, _FEWEST_CLASSES, _FEWEST_SUPPORT = 1024, 4, 128


class Evidence(NamedTuple):
    """Everything that `fit` learns from. Evidence that a task lacks is zero, or None if it may be.

    Attributes:
        is_row, is_class: `[rows]` and `[classes]`, 0 on padding and else 1.
        labels: `[rows, classes]`, a mask of each trusted row's classes.
        is_trusted: `[rows]`, 1 on the rows that have a trusted label.
        is_picked: `[rows]`, 1 on those that were labeled because a model was unsure of them.
        votes: `[rows, sources, classes]`, how often each source voted for each class.
        support: The indices of the rows that have a label or a vote, padded with -1.
        names: `[classes, width]`, the embeddings of the class descriptions.
        logits: `[rows, classes]`, from a teacher or from a fine-tuned model.
        prior: `[classes]`, the classes' shares of the pool, if the user knows them.
        is_none: `[classes]`, 1 on the class that stands for "none of the others".
        has_strays: The probability that a pool row is a stray if it is far from every class.
    """

    is_row: jax.Array
    is_class: jax.Array
    labels: jax.Array
    is_trusted: jax.Array
    is_picked: jax.Array
    votes: jax.Array | None
    support: jax.Array
    names: jax.Array
    logits: jax.Array
    prior: jax.Array | None
    is_none: jax.Array
    has_strays: jax.Array

    @property
    def is_pool(self) -> jax.Array:
        return self.is_row * (1 - self.is_trusted)

    @property
    def is_sample(self) -> jax.Array:
        """The trusted rows that may be like the pool's."""
        return self.is_trusted * (1 - self.is_picked)

    def without(self, is_hidden: Any) -> "Evidence":
        """Turns the hidden rows into padding, so that `fit` scores them as new texts."""
        is_kept = 1 - is_hidden
        return self._replace(
            is_row=self.is_row * is_kept,
            is_trusted=self.is_trusted * is_kept,
            labels=self.labels * is_kept[:, None],
            votes=None if self.votes is None else self.votes * is_kept[:, None, None],
        )


def gather_evidence(
    rows: int,
    names: np.ndarray,
    labels: np.ndarray,
    *,
    is_picked: np.ndarray | None = None,
    votes: np.ndarray | None = None,
    logits: np.ndarray | None = None,
    prior: ArrayLike | None = None,
    none_class: int | None = None,
    has_strays: bool = False,
) -> Evidence:
    """Builds padded `Evidence` on the host. Its docstring describes the optional arguments.

    Args:
        rows: How many rows there are, of which the trusted ones come first.
        names: `[classes, width]`, or zeros if the classes have no descriptions.
        labels: The trusted rows' class indices, or masks `[trusted, classes]`.
        none_class: The index of the class that stands for "none of the others".
    """
    classes, trusted = len(names), len(labels)
    support = np.arange(trusted)
    if votes is not None:
        support = np.union1d(support, np.flatnonzero(votes.any(axis=(1, 2))))
    height, width = _size(rows, _FEWEST_ROWS, 4), _size(classes, _FEWEST_CLASSES, 2)
    slots = _size(len(support), _FEWEST_SUPPORT, 1)
    return Evidence(
        is_row=_padded(np.ones(rows), height),
        is_class=_padded(np.ones(classes), width),
        labels=_padded(np.eye(classes)[labels] if labels.ndim == 1 else labels, height, width),
        is_trusted=_padded(np.ones(trusted), height),
        is_picked=_padded(is_picked, height),
        votes=None if votes is None else _padded(votes, height, votes.shape[1], width),
        support=_padded(support + 1, min(slots, height)).astype(np.int32) - 1,
        names=_padded(names, width, names.shape[1]),
        logits=_padded(logits, height, width),
        prior=None if prior is None else _padded(prior, width),
        is_none=_padded(np.arange(classes) == none_class, width),
        has_strays=_padded(has_strays),
    )


def pad_rows(values: np.ndarray) -> Any:
    """Adds rows of zeros to `values`, up to the size that `gather_evidence` gives them."""
    return _padded(values, _size(len(values), _FEWEST_ROWS, 4), *values.shape[1:])


def _size(count: int, fewest: int, steps: int) -> int:
    """Rounds `count` up to one of `steps` sizes between each power of 2 and the next."""
    step = max(2 ** (max(count, 1).bit_length() - 1) // steps, 1)
    return max(-(-count // step) * step, fewest)


def _padded(values: ArrayLike | None, *shape: int) -> Any:
    padded = np.zeros(shape, np.float32)
    if values is not None:
        padded[tuple(map(slice, np.shape(values)))] = values
    return padded
