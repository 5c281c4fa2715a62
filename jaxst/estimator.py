"""jaxst as a scikit-learn estimator."""

import traceback
import warnings
from collections.abc import Iterable, Mapping, Sequence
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
      classes: names, or {name: description}. Needed only when `y` lacks some, or to make -1 a
        class, as in `classes=[-1, 0, 1]`.
      random_state: the run's seed.
      config: other settings, as a mapping or a YAML file. Its `data.text_column` and
        `data.pair_column` choose the columns of a DataFrame.

    Attributes:
      classes_: the sorted classes, of the type that they had in `y`.
      model_: the trained `jaxst.Classifier`.
      metrics_: the run's metrics.
    """

    _options = tables.ReadOptions()  # for an estimator that the first release pickled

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
        given = {} if self.classes is None else {"classes": self.classes}
        settings = configs.parse(self.config, given)
        texts = _texts(X, settings.data)
        labels = [None] * len(texts) if y is None else np.asarray(y, object).ravel().tolist()
        if len(labels) != len(texts):
            raise JaxstError(f"X has {len(texts)} rows and y has {len(labels)}. Give one y a row.")
        originals = _before_encoding(labels)
        known = _are_labeled(originals, settings.classes or (), settings.data)
        _warn_if_minus_one_may_be_a_class(originals, settings)
        rows = [(text,) if isinstance(text, str) else text for text in texts]
        labeled = [(*row, str(c)) for row, c, k in zip(rows, labels, known, strict=True) if k]
        unlabeled = [text for text, k in zip(texts, known, strict=True) if not k]

        described = {_key(name): text for name, text in (settings.classes or {}).items()}
        # A class takes its spelling and type from `y` if it occurs there.
        values: dict[str, Any] = {_key(name): name for name in settings.classes or ()}
        if not isinstance(self.classes, str | None):
            values |= {_key(name): name for name in self.classes}
        seen = {_key(label): label for label, k in zip(labels, known, strict=True) if k}
        if originals is not labels:  # The given classes are known by their codes now.
            codes = zip(originals, labels, strict=True)
            described = {_key(code): described.get(_key(name)) for name, code in codes}
            values = seen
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
            data={"label_separator": "none"},  # Each y is one class, even "[2, 5]".
        )
        self._options = settings.data
        self.model_, self.metrics_ = run.model, run.metrics
        self.classes_ = classes if len(classes) else np.array(run.model.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities in the order of `classes_`. A blank text gets uniform probabilities."""
        check_is_fitted(self)
        texts = _texts(X, self._options)
        return np.nan_to_num(self.model_.predict_proba(texts), nan=1 / len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows, so that cross-validation can split a partly labeled set."""
        check_is_fitted(self)
        labels, texts = np.asarray(y, object).ravel(), _texts(X, self._options)
        known = np.flatnonzero(_are_labeled(labels.tolist(), self.classes_, self._options))
        if not len(known):
            raise JaxstError("These rows have no label to score against. Use stratified folds.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        predicted = self.predict([texts[i] for i in known]).tolist()
        right = [_key(a) == _key(b) for a, b in zip(predicted, labels[known], strict=True)]
        return float(np.average(right, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.target_tags.required = False
        return tags


def _key(label: Any) -> str:
    return tables.label_key(str(label))


def _texts(X: Any, options: tables.ReadOptions) -> Any:
    rows = tables.read(X, options, labels="ignored")
    if rows.unused and not options.text_column:
        warnings.warn(
            f"X has several columns, and only some are read: {rows.columns}. To choose or join "
            "columns, pass config={'data.text_column': ['title', 'body']}.",
            stacklevel=3,
        )
    return rows.texts()


def _are_labeled(
    labels: list[Any], classes: Iterable[Any], options: tables.ReadOptions
) -> list[bool]:
    # NumPy turns -1 among strings into "-1", so compare keys. A missing value's key is "".
    marks = {"-1"} - tables.label_keys(classes)
    marks |= tables.label_keys(["", "<NA>", *options.no_label])
    return [tables.label_key(label) not in marks for label in labels]


def _warn_if_minus_one_may_be_a_class(labels: list[Any], settings: configs.Config) -> None:
    keys = set(map(tables.label_key, labels)) - {""}
    is_scale = keys <= {"-1", "0", "1"} or "-2" in keys
    if "-1" in keys and "1" in keys and is_scale and not settings.classes:
        warnings.warn(
            "Rows with y = -1 are taken as unlabeled. If -1 is a class, list it, as in "
            "classes=[-1, 0, 1]. If it is not, classes=[0, 1] turns this warning off.",
            stacklevel=3,
        )


def _before_encoding(labels: list[Any]) -> list[Any]:
    """The user's own `y`, if `cross_val_predict` has replaced it with codes, or else `labels`.

    With method="predict_proba" it turns -1 and None into ordinary class numbers, and does not tell
    the estimator. Its label encoder can only be found on the call stack.
    """
    frames = {frame.f_code.co_name: frame for frame, _ in traceback.walk_stack(None)}
    fold, caller = frames.get("_fit_and_predict"), frames.get("cross_val_predict")
    if fold is None or fold.f_locals.get("method") != "predict_proba":
        return labels
    if caller is None or "le" not in caller.f_locals:
        warnings.warn(
            "With n_jobs, cross_val_predict(method='predict_proba') makes a class of the unlabeled "
            "rows. If y has any, leave out n_jobs.",
            stacklevel=3,
        )
        return labels
    return caller.f_locals["le"].classes_[labels].tolist()
