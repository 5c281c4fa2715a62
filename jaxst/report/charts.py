"""What the report's plots show, as plain numbers. The page's macros draw them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# More classes than this cannot be told apart by colour.
_COLOURS = 9


class Shares(NamedTuple):
    """`bars` pairs a caption with the share of each of `names`."""

    names: list[str]
    bars: list[tuple[str, list[float]]]


class Quantiles(NamedTuple):
    """For each round, five quantiles of a value that lies between `low` and `high`."""

    rounds: list[tuple[int, list[float]]]
    low: float
    high: float


def class_shares(counts: Mapping[str, Sequence[float]], classes: Sequence[str]) -> Shares | None:
    """Makes a bar of each entry. Of many classes, the smaller ones are merged into one."""
    if not counts:
        return None
    shares = np.array(list(counts.values()), float)
    shares /= shares.sum(axis=1, keepdims=True)
    names = list(classes)
    if len(classes) > _COLOURS + 1:
        shown = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[:_COLOURS])
        others = np.delete(shares, shown, axis=1).sum(axis=1, keepdims=True)
        shares = np.hstack([shares[:, shown], others])
        names = [*(classes[c] for c in shown), f"the other {len(classes) - _COLOURS} classes"]
    return Shares(names, list(zip(counts, shares.tolist(), strict=True)))


def spread(
    rounds: Sequence[Mapping[str, Any]], key: str, at_least: float = 0.0
) -> Quantiles | None:
    found = [(r["round"], r[key]) for r in rounds if np.isfinite(r.get(key, np.nan)).all()]
    if not found:
        return None
    values = np.array([quantiles for _, quantiles in found])
    low = min(0.0, float(values.min()))
    return Quantiles(found, low, max(float(values.max()), at_least, low + 1e-6))


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray) -> list[tuple[int, int, int, float]]:
    """Lists the non-empty cells, as (true class, predicted class, rows, share of that class)."""
    pairs, counts = np.unique(np.stack([truth, predicted], axis=1), axis=0, return_counts=True)
    shares = counts / np.bincount(truth)[pairs[:, 0]]
    return list(zip(*pairs.T.tolist(), counts.tolist(), shares.tolist(), strict=True))
