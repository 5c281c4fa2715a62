"""A linear probe: a head fitted to frozen embeddings, from which fine-tuning starts."""

import warnings
from typing import Any

import numpy as np

from jaxst.training.model import Params

# The logit of a class without rows. The logits of the other classes add up to 0.
_ABSENT = -20.0


def fit_head(
    embeddings: np.ndarray,
    labels: np.ndarray,
    inverse_penalty: float,
    weights: np.ndarray | None = None,
    rough: bool = False,
    classes: int | None = None,
) -> Params:
    """Fits a logistic regression, and returns it as a head's `kernel` and `bias`.

    Fine-tuning from a random head would distort the encoder in its first steps.

    Args:
      embeddings: [n, width].
      labels: [n] class indices.
      inverse_penalty: scikit-learn's `C`. A smaller value regularises more.
      weights: [n] weights of the rows; by default all 1.
      rough: Whether to stop at a looser tolerance, which is faster.
      classes: The number of outputs, if some classes may have no row. Those are never predicted.
    """
    from sklearn.linear_model import LogisticRegression  # Slow to import; prediction skips it.

    if classes and np.ptp(labels) == 0:  # scikit-learn refuses a single class.
        bias = np.where(np.arange(classes) == labels[0], 0, _ABSENT).astype(np.float32)
        return {"kernel": np.zeros((embeddings.shape[1], classes), np.float32), "bias": bias}
    # Scaling the embeddings to an average norm of 1 lets one penalty suit every encoder.
    scale = np.sqrt(np.mean(np.sum(np.square(embeddings, dtype=np.float64), axis=1))) or 1.0
    # Weighting every row equals setting `C`, whose name differs between scikit-learn's versions.
    weights = inverse_penalty * (np.ones(len(labels)) if weights is None else weights)
    fit = LogisticRegression(tol=1e-5 if rough else 1e-7, max_iter=2000)
    with warnings.catch_warnings():
        # With one or two rows of each class, scikit-learn suspects a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fit.fit(embeddings.astype(np.float64) / scale, labels, sample_weight=weights)
    kernel, bias = fit.coef_.T / scale, fit.intercept_
    if len(fit.classes_) == 2:
        kernel, bias = np.hstack([-kernel, kernel]) / 2, np.hstack([-bias, bias]) / 2
    classes = classes or len(bias)
    head = {
        "kernel": np.zeros((len(kernel), classes), np.float32),
        "bias": np.full(classes, _ABSENT, np.float32),
    }
    head["kernel"][:, fit.classes_], head["bias"][fit.classes_] = kernel, bias
    return head


def head_logits(head: Params, embeddings: Any) -> Any:
    return embeddings @ head["kernel"] + head["bias"]
