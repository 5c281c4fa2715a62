"""Applies a saved model to texts. `jaxst.Classifier` and the commands are built on it."""

import functools
import numbers
import tempfile
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.data.tokenizing import tokenize
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.evaluation.scores import abstention, scores
from jaxst.runs.classes import label_indices
from jaxst.runs.folder import copy_tree, open_folder
from jaxst.runs.inputs import only_labeled
from jaxst.runs.locks import is_remote
from jaxst.runs.saved_model import SPEC_FILE, SavedModel, read_model
from jaxst.training import passes
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model


class Predictor:
    """A saved model, which moves to this host's devices when it is first used."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.spec = saved, saved.spec
        self.truncated = 0  # how many texts so far were longer than the model reads

    def probabilities(self, texts: Sequence[Text], track: passes.Track = iter) -> np.ndarray:
        """Returns [texts, classes]. The row of a blank text is NaN."""
        present = np.array([all(t) if isinstance(t, tuple) else bool(t) for t in texts], bool)
        result = np.full((len(texts), len(self.spec.classes)), np.nan, np.float32)
        if present.any():
            self.check_kind(is_pair=not isinstance(texts[0], str))
            kept = (text for text, is_kept in zip(texts, present, strict=True) if is_kept)
            corpus = tokenize(kept, self.saved.pretrained.tokenizer, self.spec.wording)
            self.truncated += corpus.truncated
            with explaining_exhaustion():
                result[present] = passes.predict(self._model, corpus, ComputeConfig(), track)
        return result

    def labels(self, probabilities: np.ndarray, min_confidence: float) -> list[str | None]:
        """Returns each row's likeliest class, or None if it is blank or below `min_confidence`."""
        classes = self.spec.classes
        return [classes[p.argmax()] if p.max() >= min_confidence else None for p in probabilities]

    def scores(
        self,
        source: Any,
        options: tables.ReadOptions,
        tell: Callable[[Sequence[str]], None],
        min_confidence: float,
        track: passes.Track = iter,
    ) -> dict[str, Any]:
        """Scores the labeled rows of `source`. `tell` gets the notes on how they were read."""
        rows = tables.read(source, options, labels="required", trained=self.spec.columns)
        notes = list(rows.notes)
        rows = only_labeled(rows, notes)
        tell(notes)
        truth = label_indices(rows, self.spec.classes)
        predicted = self.probabilities(rows.texts(), track)
        abstained = abstention(truth, predicted, min_confidence) if min_confidence else {}
        return {**scores(truth, predicted), **abstained}

    @functools.cached_property
    def _model(self) -> Model:
        pretrained, mesh = self.saved.pretrained, make_mesh(jax.local_devices(), fsdp=1)
        transformer = ComputeConfig().transformer(pretrained.architecture, mesh)
        params = shard_state(mesh, pretrained.params)
        return Model(params, {}, transformer, self.spec.entailment, mesh)

    def check_kind(self, is_pair: bool) -> None:
        """Refuses pairs for a model of single texts, and the reverse."""
        if is_pair != self.spec.is_pair:
            kinds = ("single texts", "pairs of texts")
            raise JaxstError(
                f"This model takes {kinds[self.spec.is_pair]}, but was given {kinds[is_pair]}. "
                "For a file, choose its columns with --text-column and --pair-column."
            )


def check_min_confidence(value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise JaxstError(
            f"The minimum confidence is {value!r}. Give a number from 0 to 1, like 0.8."
        )


def open_model(path: str | PathLike[str]) -> SavedModel:
    """Reads a finished run's folder or the model folder in it, from disk or from a bucket."""
    folder = open_folder(path)
    if not folder.is_dir():
        raise JaxstError(f"There is no folder {path}. Give the --out folder of a jaxst run.")
    if (folder / "model" / SPEC_FILE).exists():
        folder = folder / "model"
    elif (folder / "run.json").exists():
        raise JaxstError(f"The run in {path} has no model yet. Repeat its command to finish it.")
    if not is_remote(folder):
        return read_model(Path(folder))
    with tempfile.TemporaryDirectory() as copy:
        copy_tree(folder, epath.Path(copy))
        return read_model(Path(copy))
