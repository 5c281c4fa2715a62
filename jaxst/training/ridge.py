"""Weighted ridge regression, with each row's leave-one-out prediction in closed form."""

from typing import NamedTuple

import numpy as np


class Ridge(NamedTuple):
    """`held_out` [rows, outputs] predicts each row from a fit to all the others."""

    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray


def fit_ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float
) -> Ridge:
    """Fits `targets` [rows, outputs] from `features` [rows, width]. The bias has no penalty.

    A row of weight 0 is predicted without being fitted.
    """
    weights = weights.astype(np.float32)
    centre, mean = (np.average(a, axis=0, weights=weights) for a in (features, targets))
    roots = np.sqrt(weights)[:, None]
    inputs = roots * (features - centre)
    rows, width = inputs.shape
    identity = np.eye(min(rows, width), dtype=np.float32)
    if rows < width:  # The two systems are equivalent, so the smaller one is solved.
        solved = np.linalg.solve(inputs @ inputs.T + penalty * identity, inputs)
    else:
        solved = inputs @ np.linalg.inv(inputs.T @ inputs + penalty * identity)
    kernel = solved.T @ (roots * (targets - mean)).astype(np.float32)
    bias = (mean - centre @ kernel).astype(np.float32)
    leverage = (np.sum(solved * inputs, axis=1) + weights / weights.sum())[:, None]
    held_out = (features @ kernel + bias - leverage * targets) / np.maximum(1 - leverage, 1e-6)
    return Ridge(kernel, bias, held_out.astype(np.float32))
