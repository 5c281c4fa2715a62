"""Samples sized by their cost, so that long texts do not make a run long."""

import jax
import numpy as np


def affordable(costs: np.ndarray, budget: float, key: jax.Array) -> np.ndarray:
    """Draws random rows whose costs add up to at most `budget`, but at least one row."""
    order = np.asarray(jax.random.permutation(key, len(costs)))
    return np.sort(order[: max(1, int(np.sum(np.cumsum(costs[order]) <= budget)))])
