"""A trained classifier, ready to use."""

import functools
import numbers
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Corpus, tokenize
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.models import Pretrained, load_pretrained
from jaxst.report.scoring import abstention, scores
from jaxst.runs import inputs
from jaxst.runs.folder import copy_tree, open_folder
from jaxst.runs.locks import is_remote
from jaxst.runs.saved_model import SPEC_FILE, Spec, read_spec, write_model
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model


class Classifier:
    """What `jaxst.load` and `run.model` give.

    `texts` may be a list of strings or of (a, b) pairs, a DataFrame, a Dataset or a `Path`.
    """

    def __init__(self, pretrained: Pretrained, spec: Spec, card: str) -> None:
        self._pretrained, self._spec, self._card = pretrained, spec, card

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `predict_proba`'s columns."""
        return list(self._spec.classes)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """Probabilities [texts, classes]. A blank text's row is NaN."""
        if isinstance(texts, str):
            raise JaxstError("Pass a list of texts, such as [text], or a file as a pathlib.Path.")
        if isinstance(texts, Sequence | np.ndarray) and len(texts) == 0:
            return np.zeros((0, len(self.classes)), np.float32)
        rows = tables.read(texts, labels="ignored", trained=self._spec.columns)
        if not isinstance(texts, Sequence | np.ndarray):  # A list leaves nothing to guess.
            _warn(rows.notes)
        return self._probabilities(rows.texts())

    def predict(self, texts: Any, *, min_confidence: float = 0.0) -> list[str | None]:
        """The likeliest class of each text; None if it is blank, or less likely than asked for."""
        check_min_confidence(min_confidence)
        return self._labels(self.predict_proba(texts), min_confidence)

    def evaluate(self, rows: Any, *, min_confidence: float = 0.0) -> dict[str, Any]:
        """Scores on labeled rows, from any source that `jaxst.train` takes.

        With `min_confidence`, also the share of rows answered and the accuracy on those.
        """
        check_min_confidence(min_confidence)
        return self._scores(rows, tables.ReadOptions(), _warn, min_confidence)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes a model folder that `jaxst.load`, and other libraries, can open."""
        if is_remote(folder):
            raise JaxstError(f"{folder} is not a local path. Save to a local folder, and copy it.")
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise JaxstError(f"{folder} exists and is not empty. Save to a new folder.")
        write_model(folder, self._pretrained, self._spec, self._card)

    def __repr__(self) -> str:
        return f"Classifier(classes={self.classes!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files of a saved model, whose format later releases can read."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            paths = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return _from_files, (files,)

    @functools.cached_property
    def _model(self) -> Model:
        mesh = make_mesh(jax.local_devices(), fsdp=1)
        transformer = ComputeConfig().transformer(self._pretrained.architecture, mesh)
        params = shard_state(mesh, self._pretrained.params)
        return Model(params, {}, transformer, self._spec.entailment, mesh)

    def _probabilities(self, texts: Sequence[Text], track: passes.Track = iter) -> np.ndarray:
        present = np.array([all(t) if isinstance(t, tuple) else bool(t) for t in texts], bool)
        result = np.full((len(texts), len(self.classes)), np.nan, np.float32)
        if present.any():
            self._check_kind(is_pair=not isinstance(texts[0], str))
            corpus = self._tokenize(t for t, kept in zip(texts, present, strict=True) if kept)
            with explaining_exhaustion():
                result[present] = passes.predict(self._model, corpus, ComputeConfig(), track)
        return result

    def _labels(self, probabilities: np.ndarray, min_confidence: float) -> list[str | None]:
        classes = self._spec.classes
        # A blank text's NaN is below any confidence.
        return [classes[p.argmax()] if p.max() >= min_confidence else None for p in probabilities]

    def _scores(
        self,
        source: Any,
        options: tables.ReadOptions,
        tell: Callable[[Sequence[str]], None],
        min_confidence: float,
        track: passes.Track = iter,
    ) -> dict[str, Any]:
        rows = tables.read(source, options, labels="required", trained=self._spec.columns)
        notes = list(rows.notes)
        rows = inputs.only_labeled(rows, notes)
        tell(notes)
        truth = inputs.label_indices(rows, self.classes)
        predicted = self._probabilities(rows.texts(), track)
        abstained = abstention(truth, predicted, min_confidence) if min_confidence else {}
        return {**scores(truth, predicted), **abstained}

    def _tokenize(self, texts: Iterable[Text]) -> Corpus:
        return tokenize(texts, self._pretrained.tokenizer, self._spec.wording)

    def _check_kind(self, is_pair: bool) -> None:
        if is_pair != self._spec.is_pair:
            kinds = ("single texts", "pairs of texts")
            raise JaxstError(
                f"This model takes {kinds[self._spec.is_pair]}, but was given {kinds[is_pair]}. "
                "For a file, choose its columns with --text-column and --pair-column."
            )


def check_min_confidence(value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise JaxstError(f"The least confidence is {value!r}. Give a number from 0 to 1, like 0.8.")


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def load(path: str | PathLike[str]) -> Classifier:
    """Opens a finished run's folder, or the model folder in it."""
    folder = open_folder(path)
    if not folder.is_dir():
        raise JaxstError(f"There is no folder {path}. Give the --out folder of a jaxst run.")
    if (folder / "model" / SPEC_FILE).exists():
        folder = folder / "model"
    elif (folder / "run.json").exists():
        raise JaxstError(f"The run in {path} has no model yet. Repeat its command to finish it.")
    if not is_remote(folder):
        return _load_local(Path(folder))
    with tempfile.TemporaryDirectory() as copy:
        copy_tree(folder, epath.Path(copy))
        return _load_local(Path(copy))


def _from_files(files: dict[str, bytes]) -> Classifier:
    """Stored pickles call this by its name and module, so neither may change."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return _load_local(Path(folder))


def _load_local(folder: Path) -> Classifier:
    spec = read_spec(folder)
    if spec is None:
        raise JaxstError(f"{folder} has no {SPEC_FILE}. Give the --out folder of a jaxst run.")
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8", errors="replace") if card.exists() else ""
    return Classifier(load_pretrained(folder.absolute()), spec, text)
