"""A multi-label head on frozen embeddings: a ridge score for each class, calibrated by Platt."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from jaxst.labeler import fit_ridge, pad_rows
from jaxst.training.model import Params

_RIDGE_PENALTY = 1.0
_TINY = 1e-6
# The penalties on the shared slopes, and on each class's own slopes and intercept.
_SHARED, _OWN_SLOPE, _OWN_INTERCEPT = 0.05, 5.0, 1.0
_LOWEST_THRESHOLD, _HIGHEST_THRESHOLD = 0.05, 0.5


class Platt(NamedTuple):
    """Turns scores [kinds, rows, classes] into logits, by `slopes` [kinds, classes]."""

    slopes: np.ndarray
    intercepts: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.einsum("krc,kc->rc", scores, self.slopes) + self.intercepts


def fit_platt(scores: np.ndarray, targets: np.ndarray) -> Platt:
    """Fits held-out `scores`, each of variance about 1, to `targets` [rows, classes].

    A rare class has too few rows for a fit of its own, so all classes are drawn towards shared
    slopes, and towards intercepts that follow their log-odds among the targets.
    """
    kinds, rows, classes = scores.shape
    positives = targets.sum(axis=0)
    odds = np.log((positives + 0.5) / (rows - positives + 0.5))
    sizes = [kinds, kinds * classes, 2, classes]
    penalties = np.repeat([_SHARED, _OWN_SLOPE, _SHARED, _OWN_INTERCEPT], sizes)

    def unpacked(vector: np.ndarray) -> Platt:
        shared, own, (gain, offset), intercepts = np.split(vector, np.cumsum(sizes)[:-1])
        slopes = shared[:, None] + own.reshape(kinds, classes)
        return Platt(slopes, (1 + gain) * odds + offset + intercepts)

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        logits = unpacked(vector).logits(scores)
        errors = expit(logits) - targets
        by_slope, by_class = np.einsum("krc,rc->kc", scores, errors), errors.sum(axis=0)
        parts = by_slope.sum(axis=1), by_slope.ravel(), [by_class @ odds, by_class.sum()], by_class
        loss = np.sum(np.logaddexp(0, logits) - targets * logits) + penalties @ vector**2
        return loss, np.concatenate(parts) + 2 * penalties * vector

    first = np.zeros(sum(sizes))
    fit = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return unpacked(fit.x)


def fit_sigmoid_head(
    embeddings: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> tuple[Params, np.ndarray]:
    """Fits a head to `targets` [rows, classes], which may be probabilities.

    Returns:
      The head, and each row's probabilities with its own targets left out of the ridge fit.
    """
    spread = np.sqrt(embeddings.var(axis=0).sum()) + _TINY
    weights = np.ones(len(targets)) if weights is None else weights
    padded = map(pad_rows, (embeddings / spread, targets, weights))
    kernel, bias, held_out = map(np.asarray, fit_ridge(*padded, _RIDGE_PENALTY))
    held_out = held_out[: len(targets)]
    centre, scale = targets.mean(axis=0), held_out.std(axis=0) + _TINY
    scores = ((held_out - centre) / scale)[None]
    platt = fit_platt(scores, targets)
    slopes = platt.slopes[0] / scale
    head = {"kernel": kernel / spread * slopes, "bias": (bias - centre) * slopes + platt.intercepts}
    return {name: v.astype(np.float32) for name, v in head.items()}, expit(platt.logits(scores))


def best_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Thresholds [classes] for calibrated `probabilities` [rows, classes].

    Each lies halfway between the one that maximises the expected micro-F1, and the one that
    maximises the class's own expected F1.
    """
    own, shared = _best_cut(probabilities), _best_cut(probabilities.reshape(-1, 1))
    return np.clip((own + shared) / 2, _LOWEST_THRESHOLD, _HIGHEST_THRESHOLD).astype(np.float32)


def _best_cut(probabilities: np.ndarray) -> np.ndarray:
    """For each column, half the best expected F1, which is its threshold (Lipton et al. 2014)."""
    hits = np.cumsum(np.sort(probabilities, axis=0)[::-1], axis=0)
    answered = np.arange(1, len(hits) + 1)[:, None]
    return np.max(hits / (answered + hits[-1]), axis=0)
