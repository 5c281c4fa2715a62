"""A trained classifier, ready to use."""

import tempfile
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxst.data import tables
from jaxst.errors import JaxstError
from jaxst.runs.predictor import Predictor, check_min_confidence, open_model
from jaxst.runs.saved_model import SavedModel, new_folder, read_model


class Classifier:
    """A trained text classifier, from `jaxst.load` or `run.model`.

    `texts` may be a list of strings or of (a, b) pairs, a DataFrame, a Dataset or a `Path`.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._predictor = Predictor(saved)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `predict_proba`'s columns."""
        return list(self._predictor.spec.classes)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """Probabilities [texts, classes]. A blank text's row is NaN."""
        if isinstance(texts, str):
            raise JaxstError("Pass a list of texts, such as [text], or a file as a pathlib.Path.")
        if isinstance(texts, Sequence | np.ndarray) and len(texts) == 0:
            return np.zeros((0, len(self.classes)), np.float32)
        rows = tables.read(texts, labels="ignored", trained=self._predictor.spec.columns)
        if not isinstance(texts, Sequence | np.ndarray):  # A list has no columns to choose from.
            _warn(rows.notes)
        return self._predictor.probabilities(rows.texts())

    def predict(self, texts: Any, *, min_confidence: float = 0.0) -> list[str | None]:
        """The likeliest class of each text; None if it is blank, or less likely than asked for."""
        check_min_confidence(min_confidence)
        return self._predictor.labels(self.predict_proba(texts), min_confidence)

    def evaluate(self, rows: Any, *, min_confidence: float = 0.0) -> dict[str, Any]:
        """Scores on labeled rows, from any source that `jaxst.train` takes.

        With `min_confidence`, also the share of rows answered and the accuracy on those.
        """
        check_min_confidence(min_confidence)
        return self._predictor.scores(rows, tables.ReadOptions(), _warn, min_confidence)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes a model folder that `jaxst.load`, and other libraries, can open."""
        self._predictor.saved.write(new_folder(folder))

    def __repr__(self) -> str:
        return f"Classifier(classes={self.classes!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files of a saved model, whose format later releases can read."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            paths = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return _from_files, (files,)


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def load(path: str | PathLike[str]) -> Classifier:
    """Opens a finished run's folder, or the model folder in it."""
    return Classifier(open_model(path))


def _from_files(files: dict[str, bytes]) -> Classifier:
    """Stored pickles call this by its name and module, so neither may change."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Classifier(read_model(Path(folder)))
