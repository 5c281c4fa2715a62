"""A head fitted to frozen embeddings, as the starting point of fine-tuning."""

from typing import Any

import numpy as np

from jaxst.training.model import Params


def fit_head(
    embeddings: np.ndarray,
    labels: np.ndarray,
    inverse_penalty: float,
    weights: np.ndarray | None = None,
    rough: bool = False,
) -> Params:
    """Logistic regression, as a head's kernel and bias. Every class must occur in `labels`.

    A random head would spend its first steps bending the encoder towards noise.
    """
    from sklearn.linear_model import LogisticRegression  # Late: predicting never needs it.

    # At unit scale, one penalty suits every encoder.
    scale = np.sqrt(np.mean(np.sum(np.square(embeddings, dtype=np.float64), axis=1))) or 1.0
    # Weighting every row equals setting `C`, whose name differs between scikit-learn's versions.
    weights = inverse_penalty * (np.ones(len(labels)) if weights is None else weights)
    fit = LogisticRegression(tol=1e-5 if rough else 1e-7, max_iter=2000)
    fit.fit(embeddings.astype(np.float64) / scale, labels, sample_weight=weights)
    kernel, bias = fit.coef_.T / scale, fit.intercept_
    if len(fit.classes_) == 2:
        kernel, bias = np.hstack([-kernel, kernel]) / 2, np.hstack([-bias, bias]) / 2
    return {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}


def head_logits(head: Params, embeddings: Any) -> Any:
    return embeddings @ head["kernel"] + head["bias"]
