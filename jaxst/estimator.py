"""jaxst as a scikit-learn estimator."""

import numbers
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from jaxst import config as configs
from jaxst.api import train
from jaxst.data import tables
from jaxst.errors import JaxstError
from jaxst.methods import Method


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Self-training behind `fit` and `predict`. In `y`, -1, None and NaN mark unlabeled rows.

    Args:
      method: as in `jaxst.train`. By default `auto`, or `supervised` if every row has a label.
      model: a hub name or folder.
      classes: names, or {name: description}. Needed only when `y` lacks some.
      random_state: the run's seed.
      config: other settings, as a mapping or a YAML file.

    Attributes:
      classes_: the sorted classes, of the type that they had in `y`.
      model_: the trained `jaxst.Classifier`.
      metrics_: the run's metrics.
    """

    def __init__(
        self,
        method: str | Method | None = None,
        model: str | None = None,
        classes: Sequence[Any] | Mapping[Any, str] | None = None,
        random_state: int | None = None,
        config: Mapping[str, Any] | str | PathLike[str] | None = None,
    ) -> None:
        self.method = method
        self.model = model
        self.classes = classes
        self.random_state = random_state
        self.config = config

    def fit(self, X: Any, y: Any = None) -> "TextClassifier":
        texts = _texts(X)
        labels = [None] * len(texts) if y is None else np.asarray(y, object).ravel().tolist()
        if len(labels) != len(texts):
            raise JaxstError(f"X has {len(texts)} rows and y has {len(labels)}. Give one y a row.")
        known = [not _is_unlabeled(label) for label in labels]
        rows = [(text,) if isinstance(text, str) else text for text in texts]
        labeled = [(*row, str(c)) for row, c, k in zip(rows, labels, known, strict=True) if k]
        unlabeled = [text for text, k in zip(texts, known, strict=True) if not k]

        settings = configs.parse(
            self.config, {} if self.classes is None else {"classes": self.classes}
        )
        described = {_key(name): text for name, text in (settings.classes or {}).items()}
        # A class takes its spelling and type from `y` if it occurs there.
        values: dict[str, Any] = {_key(name): name for name in settings.classes or ()}
        if not isinstance(self.classes, str | None):
            values |= {_key(name): name for name in self.classes}
        seen = {_key(label): label for label, k in zip(labels, known, strict=True) if k}
        classes = np.unique([seen.get(key, value) for key, value in (values or seen).items()])
        run = train(
            self.config,
            labeled=labeled or None,
            unlabeled=unlabeled or None,
            classes={str(name): described.get(_key(name)) for name in classes.tolist()} or None,
            method=self.method
            or (None if unlabeled or settings.method != "auto" else "supervised"),
            model=self.model,
            seed=self.random_state,
        )
        self.model_, self.metrics_ = run.model, run.metrics
        self.classes_ = classes if len(classes) else np.array(run.model.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities in the order of `classes_`. A blank text gets uniform probabilities."""
        check_is_fitted(self)
        return np.nan_to_num(self.model_.predict_proba(_texts(X)), nan=1 / len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows, so that cross-validation can split a partly labeled set."""
        labels, texts = np.asarray(y, object).ravel(), _texts(X)
        known = np.flatnonzero([not _is_unlabeled(label) for label in labels])
        if not len(known):
            raise JaxstError("These rows have no label to score against. Use stratified folds.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        right = self.predict([texts[i] for i in known]).astype(object) == labels[known]
        return float(np.average(right, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.target_tags.required = False
        return tags


def _key(label: Any) -> str:
    return tables.label_key(str(label))


def _texts(X: Any) -> Any:
    return tables.read(X, labels="ignored").texts()


def _is_unlabeled(label: Any) -> bool:
    if isinstance(label, numbers.Real):
        return bool(label == -1 or label != label)
    # NumPy turns -1 among strings into "-1", and pandas has a missing value of its own.
    return label is None or str(label).strip() in ("", "-1", "<NA>")
