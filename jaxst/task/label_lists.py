"""Reads a scikit-learn `y` that gives a text several labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxst.data.labels import label_key
from jaxst.errors import JaxstError

_CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
_UNLABELED = {"", "-1", "<na>"}
_BITS = {"0": False, "false": False, "1": True, "true": True}


def label_lists(
    y: Any, classes: Sequence[Any]
) -> tuple[list[list[Any] | None] | None, list[Any] | None]:
    """Returns each row's labels or None, and the classes of the columns if `y` is a matrix.

    Both results are None if `y` has one label for each row.
    """
    if y is None:
        return None, None
    cells = np.asarray(y.toarray() if hasattr(y, "toarray") else y, object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        return None, None
    if cells.ndim == 2 and set(map(label_key, cells.flat)) <= _UNLABELED | _BITS.keys():
        names = list(getattr(y, "columns", classes or range(cells.shape[1])))
        if len(names) != cells.shape[1]:
            raise JaxstError(
                f"y has {cells.shape[1]} columns for {len(names)} classes. Give each class one."
            )
        return [_marked(row, names) for row in cells], names
    if not any(isinstance(row, _CONTAINERS) for row in cells):
        return None, None
    return [_listed(row) for row in cells], None


def _marked(row: np.ndarray, names: list[Any]) -> list[Any] | None:
    keys = list(map(label_key, row))
    if set(keys) <= _UNLABELED:
        return None
    if set(keys) & _UNLABELED:
        raise JaxstError("A row of y is only partly labeled. Fill it with 0 and 1, or all with -1.")
    return [name for name, key in zip(names, keys, strict=True) if _BITS[key]]


def _listed(row: Any) -> list[Any] | None:
    if isinstance(row, _CONTAINERS):
        return list(row)
    return None if label_key(row) in _UNLABELED else [row]
