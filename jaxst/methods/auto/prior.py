"""Estimates the classes' shares of the pool from held-out scores of the labeled rows.

The pool's mean score is the mean of the classes' mean scores, weighted by their shares. Solving
that for the shares is black-box shift estimation (Lipton et al. 2018). A few labels give noisy
class means, so the solution here is a posterior: it stays near equal shares unless the scores
clearly say otherwise.
"""

import numpy as np
from scipy.special import softmax

from jaxst.methods.auto.held_out import FEWEST_ROWS
from jaxst.methods.auto.space import TINY

# The variances of the log shares in a balanced, an uneven and a very skewed pool.
_VARIANCES = (0.02, 0.3, 1.5)
# The prior probability that labels with unequal counts are a random sample of the pool.
_RANDOM_SAMPLE = 0.9
_MOST_UNMEASURED = 0.4
_NEWTON_STEPS = 12
_SHRINKAGE = 0.2


def estimate_prior(held_out: np.ndarray, labels: np.ndarray, pool_mean: np.ndarray) -> np.ndarray:
    """Returns the shares [classes], averaged over hypotheses by their posterior probability.

    Args:
      held_out: [labeled, classes], each row's scores from a model that did not train on it.
      labels: [labeled], in which every class occurs.
      pool_mean: [classes], the mean of the same scores over the pool.
    """
    classes = len(pool_mean)
    counts = np.bincount(labels, minlength=classes)
    # Too few labels cannot measure the scores' noise, and a single one cannot measure its class.
    # Unequal counts are evidence themselves, so they need fewer rows.
    has_unequal_counts = np.ptp(counts) > 1
    fewest = max(classes + 2, 0 if has_unequal_counts else FEWEST_ROWS)
    if len(labels) < fewest or np.mean(counts == 1) > _MOST_UNMEASURED:
        return np.full(classes, 1 / classes)
    # Adding a constant to a row's scores means nothing, so only their contrasts are compared.
    contrasts = np.linalg.svd(np.eye(classes) - 1 / classes)[0][:, :-1]
    scores = (held_out - pool_mean) @ contrasts
    means = np.eye(classes)[labels].T @ scores / counts[:, None]
    residuals = scores - means[labels]
    covariance = residuals.T @ residuals / (len(labels) - classes)
    sphere = (np.trace(covariance) / (classes - 1) + TINY) * np.eye(classes - 1)
    covariance += _SHRINKAGE * (sphere - covariance)

    hypotheses = [(np.zeros(classes), np.full(classes, variance)) for variance in _VARIANCES]
    chances = [(1 - _RANDOM_SAMPLE) / len(_VARIANCES)] * len(_VARIANCES)
    if has_unequal_counts:
        hypotheses.append((np.log(counts), 1 / counts))
        chances.append(_RANDOM_SAMPLE)
    fits = [_posterior(means, covariance, counts, *hypothesis) for hypothesis in hypotheses]
    shares, evidence = map(np.array, zip(*fits, strict=True))
    return softmax(evidence + np.log(chances)) @ shares


def _posterior(
    means: np.ndarray,
    covariance: np.ndarray,
    counts: np.ndarray,
    centre: np.ndarray,
    variances: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The likeliest shares and the log evidence, for log shares that are Gaussian a priori.

    Damped Gauss-Newton steps find the shares, and Laplace's approximation gives the evidence.
    """
    offsets = np.zeros(len(counts))
    for _ in range(_NEWTON_STEPS):
        shares = softmax(centre + offsets)
        jacobian = means.T @ (np.diag(shares) - np.outer(shares, shares))
        spread = (jacobian * variances) @ jacobian.T + covariance * np.sum(shares**2 / counts)
        gap = jacobian @ offsets - shares @ means
        pull = np.linalg.solve(spread, gap)
        offsets += (variances * (pull @ jacobian) - offsets) / 2
    return softmax(centre + offsets), -(gap @ pull + np.linalg.slogdet(spread)[1]) / 2
