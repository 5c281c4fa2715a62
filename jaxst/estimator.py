"""jaxst as a scikit-learn estimator."""

import collections
import dataclasses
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
from jaxst.data.cells import parsed
from jaxst.data.labels import cell_votes
from jaxst.data.marks import no_label_marks
from jaxst.errors import JaxstError
from jaxst.methods import Method
from jaxst.task.label_lists import label_lists

_WEAK = "weak"


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Self-training behind `fit` and `predict`. In `y`, -1, None or "N/A" marks an unlabeled row.

    For several labels a text, `y` holds lists of classes, or is a matrix of 0 and 1 in which a row
    of -1 is unlabeled. `predict` answers in the same form.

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

    _options = tables.ReadOptions(clean=False)  # for an estimator that the first release pickled
    _is_matrix, _weak_columns = False, tuple[str, ...]()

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

    def fit(self, X: Any, y: Any = None, weak_labels: Any = None) -> "TextClassifier":
        """`weak_labels` has an untrusted label, a list of votes or None for each row.

        Columns of a DataFrame `X` can be named as weak labels in `config` instead.
        """
        given = {} if self.classes is None else {"classes": self.classes}
        settings = configs.parse(self.config, given)
        records = _records(X, settings, weak_labels, has_y=y is not None)
        lists, columns = label_lists(y, list(settings.classes or ()))
        self._is_matrix = columns is not None
        if lists is None:
            labels, classes, described = self._one_label_each(y, len(records), settings)
        else:
            found = [name for row in lists for name in row or ()]
            marks = _marks(found, columns or settings.named_classes, settings.data, "y")
            lists = [
                row and ([name for name in row if tables.label_key(name) not in marks] or None)
                for row in lists
            ]
            labels = [row and list(map(str, row)) for row in lists]
            names = columns or sorted({name for row in lists for name in row or ()})
            classes = np.array(names if columns or not settings.classes else list(settings.classes))
            described = {_key(name): text for name, text in (settings.classes or {}).items()}
        if len(labels) != len(records):
            raise JaxstError(
                f"X has {len(records)} rows and y has {len(labels)}. Give one y a row."
            )
        rows = list(zip(records, labels, strict=True))
        unlabeled = [record for record, label in rows if label is None]
        weak = [name for name in records[0] if name.startswith(_WEAK)]
        if weak and not unlabeled:
            raise JaxstError(
                "Every row has a trusted label in y, so the weak labels have no use. Mark the "
                "other rows with -1 in y, or leave y out."
            )
        run = train(
            self.config,
            labeled=[record | {"label": label} for record, label in rows if label is not None]
            or None,
            unlabeled=unlabeled or None,
            classes={str(name): described.get(_key(name)) for name in classes.tolist()} or None,
            method=self.method
            or (None if unlabeled or settings.method != "auto" else "supervised"),
            model=self.model,
            seed=self.random_state,
            multi_label=True if lists is not None else None,
            weak_labels=weak or None,
            # The records have their own columns, and each y is one class, even "[2, 5]".
            data=dataclasses.asdict(
                tables.ReadOptions(label_separator="none", clean=settings.data.clean)
            ),
        )
        self._options, self._weak_columns = settings.data, settings.weak_labels
        self.model_, self.metrics_ = run.model, run.metrics
        if not len(classes):  # The classes are the votes, and keep their type.
            votes = {_key(vote): vote for row in records for name in weak for vote in row[name]}
            classes = np.array([votes.get(_key(name), name) for name in run.model.classes])
        self.classes_ = classes
        return self

    def _one_label_each(
        self, y: Any, rows: int, settings: configs.Config
    ) -> tuple[list[Any], np.ndarray, dict[str, str | None]]:
        """Returns each row's label as a string or None, the classes, and their descriptions."""
        labels = [None] * rows if y is None else np.asarray(y, object).ravel().tolist()
        originals = _before_encoding(labels)
        marks = _marks(originals, settings.named_classes, settings.data, "y")
        known = [tables.label_key(label) not in marks for label in originals]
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
        if settings.none_class and (values := values or seen):
            values = {_key(settings.none_class): settings.none_class} | values
        classes = np.unique([seen.get(key, value) for key, value in (values or seen).items()])
        return (
            [str(label) if k else None for label, k in zip(labels, known, strict=True)],
            classes,
            described,
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities in the order of `classes_`.

        A blank text gets uniform ones, or with several labels zeros.
        """
        check_is_fitted(self)
        blank = 0 if self.model_.multi_label else 1 / len(self.classes_)
        return np.nan_to_num(self.model_.predict_proba(self._texts(X)), nan=blank)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if not self.model_.multi_label:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        masks = self._masks(self.model_.predict(self._texts(X)))
        if self._is_matrix:
            return masks.astype(int)
        return np.fromiter((self.classes_[mask].tolist() for mask in masks), object)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows, so that cross-validation can split a partly labeled set.

        With several labels, a row is right only if all its labels are.
        """
        check_is_fitted(self)
        truth, texts = label_lists(y, self.classes_.tolist())[0], self._texts(X)
        if truth is None:
            labels = np.asarray(y, object).ravel().tolist()
            marks = _marks(labels, self.classes_.tolist(), self._options, "y")
            truth = [None if tables.label_key(label) in marks else [label] for label in labels]
        if not (known := [i for i, row in enumerate(truth) if row is not None]):
            raise JaxstError(
                "These rows have no label to score against. Mark unlabeled rows with -1, or pass "
                "cv=KFold(shuffle=True)."
            )
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        asked = [texts[i] for i in known]
        answers = (
            self.model_.predict(asked)
            if self.model_.multi_label
            else self.predict(asked)[:, None].tolist()
        )
        right = [_keys(answer) == _keys(truth[i]) for answer, i in zip(answers, known, strict=True)]
        return float(np.average(right, weights=weights))

    def _texts(self, X: Any) -> Any:
        return _read(X, self._options, self._weak_columns).texts()

    def _masks(self, answers: list[list[str] | None]) -> np.ndarray:
        rows = [[name in (answer or ()) for name in self.model_.classes] for answer in answers]
        return np.array(rows, bool).reshape(-1, len(self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.target_tags.required = False
        return tags


def _key(label: Any) -> str:
    return tables.label_key(str(label))


def _keys(labels: Iterable[Any] | None) -> set[str]:
    return set(map(_key, labels or ()))


def _records(
    X: Any, settings: configs.Config, weak_labels: Any, has_y: bool
) -> list[dict[str, Any]]:
    """Each row's texts and weak labels."""
    rows = _read(X, settings.data, settings.weak_labels)
    columns = {name: rows.table[name].to_pylist() for name in rows.text_columns}
    if missing := [name for name in settings.weak_labels if name not in rows.extras]:
        raise JaxstError(
            f"X has no column {missing[0]!r} of weak labels. Add it, or pass weak_labels to fit."
        )
    # A DataFrame's own cells keep their type, which the classes then take.
    weak = {
        f"{_WEAK} {name}": X[name] if name in getattr(X, "columns", ()) else rows.extra(name)
        for name in settings.weak_labels
    }
    for name, given in (weak | ({} if weak_labels is None else {_WEAK: weak_labels})).items():
        cells = [_votes(cell, settings.data) for cell in np.asarray(given, object).tolist()]
        if len(cells) != len(rows):
            raise JaxstError(
                f"X has {len(rows)} rows and weak_labels has {len(cells)}. Give one a row."
            )
        votes = [vote for cell in cells for vote in cell]
        # With `y`, the run knows the classes, and counts no other value as a vote.
        marks = set() if has_y else _marks(votes, settings.named_classes, settings.data, name)
        marks |= tables.label_keys(["", "<NA>", *settings.data.no_label])
        columns[name] = [[None if tables.label_key(v) in marks else v for v in c] for c in cells]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _votes(cell: Any, options: tables.ReadOptions) -> list[Any]:
    """A cell's votes, in their own type. A string may hold several, as in a file."""
    if isinstance(cell, str) and options.label_separator != "none":
        cell = parsed(cell)
        if options.label_separator and isinstance(cell, str):
            return cell_votes(cell, options) or []
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]


def _read(X: Any, options: tables.ReadOptions, extra: Sequence[str] = ()) -> tables.Rows:
    rows = tables.read(X, options, labels="ignored", extra=extra, merged=False)
    if rows.unused and not options.text_column:
        warnings.warn(
            f"X has several columns, and only some are read: {rows.columns}. To choose or join "
            "columns, pass config={'data.text_column': ['title', 'body']}.",
            stacklevel=4,
        )
    return rows


def _marks(
    values: list[Any], classes: Sequence[Any], options: tables.ReadOptions, name: str
) -> set[str]:
    """The keys of the values that mean no label. A missing value's key is ""."""
    # NumPy turns -1 among strings into "-1", so compare keys.
    keys = collections.Counter(map(tables.label_key, values))
    marks = tables.label_keys(["", "<NA>", *options.no_label])
    # This is scikit-learn's form of a binary task, in which -1 marks the large pool.
    is_usual = keys.keys() == {"-1", "0", "1"} and 2 * keys["-1"] > len(values)
    if is_usual and not classes and "-1" not in marks:
        warnings.warn(
            f"In {name}, -1 is taken as unlabeled. If it is a class, pass classes=[-1, 0, 1]. "
            "If it is not, classes=[0, 1] turns this warning off.",
            stacklevel=4,
        )
        return marks | {"-1"}
    try:
        return marks | set(no_label_marks([key for key in keys if key not in marks], classes, name))
    except JaxstError as error:
        hint = "In the estimator, these are classes=[...] and config={'no_label': ...}."
        raise JaxstError(f"{error} {hint}") from None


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
