"""A model's accuracy on a pool, estimated from a few labeled rows that it did not train on."""

from typing import NamedTuple

import numpy as np

from jaxst.common.paired import Z_95, as_in_pool, effective_rows

FEWEST_ROWS, _FEWEST_WEIGHTED_ROWS = 12, 6
_MOST_UNMEASURED = 0.25
# Held-out rows share their folds' models, so each is worth less than a test row. Those models also
# differ from the saved one, by about this much accuracy.
_WORTH, _SLACK = 0.7, 0.02
# The strays' share is itself an estimate, which may be off by this factor.
_STRAY_DOUBT = 1.6
# A none class without examples has about this recall, give or take the second number.
_NONE_RECALL, _NONE_DOUBT = 0.7, 0.3


class Estimate(NamedTuple):
    """An accuracy and its 95% interval. `rows` is how many random rows the evidence is worth."""

    value: float
    low: float
    high: float
    rows: float


def wilson(value: float, rows: float) -> Estimate:
    """Wilson's interval for a share `value` of `rows` random rows."""
    pull = Z_95**2 / rows
    centre = (value + pull / 2) / (1 + pull)
    margin = float(np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull))
    return Estimate(value, max(0.0, centre - margin), min(1.0, centre + margin), rows)


def estimate(
    hits: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray | None = None,
    none_class: int | None = None,
) -> Estimate | None:
    """Weights each class's hits by its share. Returns None if the rows say too little.

    A class without rows may be all wrong or all right, so it widens the interval by its share.

    Args:
      hits, labels: [rows], whether each held-out row was answered right, and its class.
      shares: [classes], of the pool; by default those of `labels`. What they lack of 1 is the
        share of strays, which are of no class and so are always answered wrong.
      none_class: the class that strays are answered with, if there is one.
    """
    if len(labels) < FEWEST_ROWS:
        return None
    shares = np.bincount(labels) / len(labels) if shares is None else shares.astype(float)
    strays, is_measured = max(1 - shares.sum(), 0), np.isin(np.arange(len(shares)), labels)
    shares = shares / shares.sum()
    none = 0.0 if none_class is None or is_measured[none_class] else shares[none_class]
    weights, measured = as_in_pool(labels, shares), shares[is_measured].sum()
    unmeasured, rows = 1 - measured - none, effective_rows(weights)
    if rows < _FEWEST_WEIGHTED_ROWS or unmeasured > _MOST_UNMEASURED * (1 - none):
        return None
    value, low, high, _ = wilson(float(np.average(hits, weights=weights)), _WORTH * rows)
    low, high = max(low - _SLACK, 0), min(high + _SLACK, 1)
    value = (1 - none) * value + none * _NONE_RECALL
    low = measured * low + none * (_NONE_RECALL - _NONE_DOUBT)
    high = measured * high + unmeasured + none * (_NONE_RECALL + _NONE_DOUBT)
    low, high = (
        low * max(1 - strays * _STRAY_DOUBT, 0),
        min(high * (1 - strays / _STRAY_DOUBT**2), 1),
    )
    return Estimate(float(value * (1 - strays)), float(low), float(high), rows)
