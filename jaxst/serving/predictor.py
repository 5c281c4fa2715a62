"""Applies a saved model to texts. `jaxst.Classifier` and the commands are built on it."""

import functools
import itertools
import numbers
import tempfile
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

import jax
import numpy as np
from etils import epath

from jaxst.common.options import validated
from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Corpus, tokenize, tokenize_in_memory
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.evaluation.explaining import Examples, Explanation, explain
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.label_spaces import Answer, abstention, scores
from jaxst.store.card import example_text
from jaxst.store.examples import read_examples
from jaxst.store.folder import copy_tree, open_folder
from jaxst.store.locks import is_remote
from jaxst.store.saved_model import SPEC_FILE, SavedModel, read_model
from jaxst.task.classes import true_labels
from jaxst.task.inputs import only_labeled
from jaxst.training import forks, passes, serving
from jaxst.training.compute import ComputeConfig
from jaxst.training.mesh import make_mesh, shard_state
from jaxst.training.model import Model, Outputs

# A request is tokenised and run in parts of this many texts, to bound memory.
_TEXTS_AT_ONCE = 1024

Reason: TypeAlias = Literal["blank", "unsure", "no_class"]


class Predictor:
    """A saved model, which moves to this host's devices when it is first used.

    `outputs` serves requests in fixed shapes. `file_outputs` compiles the best shape for its
    texts, which pays off for a file.
    """

    def __init__(self, saved: SavedModel, dtype: str = "float32") -> None:
        self.saved, self.spec = saved, saved.spec
        self.truncated = 0  # how many texts so far were longer than the model reads
        self._compute = validated(ComputeConfig, {"dtype": dtype})

    def outputs(
        self, texts: Sequence[Text], tell: Callable[[Sequence[str]], None] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns logits [texts, classes] and embeddings [texts, width], with NaN for a blank.

        `tell` gets a note if some texts are cut.
        """
        present = np.flatnonzero(self._present(texts))
        widths = len(self.spec.classes), self.saved.pretrained.architecture.embedding_size
        logits, embeddings = (np.full((len(texts), width), np.nan, np.float32) for width in widths)
        cut = 0
        for start in range(0, len(present), _TEXTS_AT_ONCE):
            rows = present[start : start + _TEXTS_AT_ONCE]
            corpus = self._tokenize([texts[row] for row in rows])
            logits[rows], embeddings[rows] = self._run(corpus)
            cut += corpus.truncated
        if tell:
            tell(self.truncation_notes(cut, len(texts)))
        return logits, embeddings

    def probabilities(self, texts: Sequence[Text], track: passes.Track = iter) -> np.ndarray:
        """Returns [texts, classes]. The row of a blank text is NaN."""
        return self.spec.space.probabilities(self.file_outputs(texts, track)[0])

    def file_outputs(
        self, texts: Sequence[Text], track: passes.Track = iter
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns logits [texts, classes] and unfamiliarities [texts], with NaN for a blank."""
        present = self._present(texts)
        logits = np.full((len(texts), len(self.spec.classes)), np.nan, np.float32)
        unfamiliarity = logits[:, 0].copy()
        if present.any():
            kept = itertools.compress(texts, present)
            corpus = tokenize(kept, self.saved.pretrained.tokenizer, self.spec.wording)
            self.truncated += corpus.truncated
            measure = functools.partial(_measure, familiarity=self.saved.familiarity)
            with explaining_exhaustion():
                seen = passes.run_pass(self._model(), corpus, measure, self._compute, track=track)
            passes.check_finite(seen["logits"])
            logits[present], unfamiliarity[present] = (
                seen["logits"],
                seen.get("unfamiliarity", np.nan),
            )
        return logits, unfamiliarity

    def unfamiliarity(self, embeddings: np.ndarray) -> np.ndarray:
        known = self.saved.familiarity
        return known.unfamiliarity(embeddings) if known else np.full(len(embeddings), np.nan)

    def explain(self, texts: Sequence[Text]) -> list[Explanation | None]:
        """Explains the prediction for each text that is not blank."""
        wording = self.spec.wording
        length = wording.max_length * wording.windows  # No text has more words than tokens.
        reach = (
            (length, 0)
            if wording.truncation == "head" and wording.windows == 1
            else (length // 2,) * 2
        )
        return [
            explain(text, self._serve, self.spec.classes, self.spec.space, self._examples, reach)
            if kept
            else None
            for text, kept in zip(texts, self._present(texts), strict=True)
        ]

    def warm_up(self) -> None:
        """Compiles every shape that `outputs` and `explain` can use."""
        example = example_text(self.spec)
        serving.warm_up(self._model(), self._tokenize([example]), self._shapes)
        self._serve([example])

    def labels(self, probabilities: np.ndarray, min_confidence: float) -> list[Answer | None]:
        """Returns each row's answer, or None if it is blank or below `min_confidence`."""
        space = self.spec.space
        rows = zip(space.decide(probabilities), space.confidence(probabilities), strict=True)
        return [
            space.answer(mask, self.spec.classes) if sure >= min_confidence else None
            for mask, sure in rows
        ]

    def reasons(self, probabilities: np.ndarray, min_confidence: float) -> list[Reason | None]:
        """Says why a row got no ordinary class, or gives None if it did."""
        space = self.spec.space
        rows = zip(
            space.is_none(space.decide(probabilities)), space.confidence(probabilities), strict=True
        )
        return [
            "blank"
            if np.isnan(sure)
            else "unsure"
            if sure < min_confidence
            else "no_class"
            if is_none
            else None
            for is_none, sure in rows
        ]

    def truncation_notes(self, cut: int, texts: int) -> list[str]:
        wording = self.spec.wording
        reach = wording.max_length * wording.windows
        return [f"{cut} of {texts} rows are truncated to {reach} tokens (max_length)."] * bool(cut)

    def scores(
        self,
        source: Any,
        options: tables.ReadOptions,
        tell: Callable[[Sequence[str]], None],
        min_confidence: float,
        track: passes.Track = iter,
    ) -> dict[str, Any]:
        """Scores the labeled rows of `source`. `tell` gets the notes on how they were read."""
        space = self.spec.space
        rows = tables.read(
            source,
            self.spec.reading(options),
            labels="required",
            trained=self.spec.columns,
            lists=space.multi_label,
            classes=self.spec.classes,
        )
        notes, cut_before = list(rows.notes), self.truncated
        rows = self._not_trained_on(only_labeled(rows, notes), notes)
        truth = true_labels(rows, self.spec.classes, notes)
        tell(notes)
        predicted = self.probabilities(rows.texts(), track)
        tell(self.truncation_notes(self.truncated - cut_before, len(rows)))
        abstained = abstention(space, truth, predicted, min_confidence) if min_confidence else {}
        return {**scores(space, truth, predicted), **abstained}

    def _not_trained_on(self, rows: tables.Rows, notes: list[str]) -> tables.Rows:
        """Leaves out the run's own labeled rows. A model without its run does not know them."""
        trained = {tables.text_key(text) for text, _ in self.saved.examples}
        is_new = np.array([tables.text_key(text) not in trained for text in rows.each_text()])
        if not is_new.any():
            raise JaxstError(
                f"The model was trained on every text in {rows.name}, so a score on them would be "
                "too high. Give rows that were not among its labeled rows."
            )
        if count := int((~is_new).sum()):
            notes.append(f"{rows.name}: {count} rows were trained on, and are not scored.")
        return rows.masked(is_new)

    def _serve(self, texts: Sequence[Text]) -> Outputs:
        return self._run(self._tokenize(texts))

    def _run(self, corpus: Corpus) -> Outputs:
        with explaining_exhaustion():
            outputs = serving.serve(self._model(), corpus, self._shapes)
        passes.check_finite(outputs.logits)
        return outputs

    def _tokenize(self, texts: Sequence[Text]) -> Corpus:
        return tokenize_in_memory(texts, self.saved.pretrained.tokenizer, self.spec.wording)

    def _model(self) -> Model:
        forks.check_usable()
        return self._placed

    @functools.cached_property
    def _placed(self) -> Model:
        pretrained, mesh = self.saved.pretrained, make_mesh(jax.local_devices(), fsdp=1)
        transformer = self._compute.transformer(pretrained.architecture, mesh)
        params = shard_state(mesh, pretrained.params)
        return Model(params, {}, transformer, self.spec.entailment, mesh)

    @functools.cached_property
    def _shapes(self) -> serving.Shapes:
        devices, wording = jax.local_devices(), self.spec.wording
        platform = devices[0].platform
        return serving.shapes_for(platform, len(devices), wording.max_length, wording.views)

    @functools.cached_property
    def _examples(self) -> Examples | None:
        if not self.saved.examples:
            return None
        texts, labels = zip(*self.saved.examples, strict=True)
        return Examples(texts, labels, self.outputs(texts)[1])

    def _present(self, texts: Sequence[Text]) -> np.ndarray:
        """Masks the texts that are not blank, and checks that they are of the model's kind."""
        present = np.array([all(t) if isinstance(t, tuple) else bool(t) for t in texts], bool)
        if present.any():
            self.check_kind(is_pair=not isinstance(texts[0], str))
        return present

    def check_kind(self, is_pair: bool) -> None:
        """Refuses pairs for a model of single texts, and the reverse."""
        if is_pair != self.spec.is_pair:
            kinds = ("single texts", "pairs of texts")
            raise JaxstError(
                f"This model takes {kinds[self.spec.is_pair]}, but was given {kinds[is_pair]}. "
                "For a file, choose its columns with --text-column and --pair-column."
            )


@jax.jit
def _measure(seen: passes.Seen, familiarity: Familiarity | None) -> passes.Measures:
    scored = {"unfamiliarity": familiarity.unfamiliarity(seen.embeddings)} if familiarity else {}
    return {"logits": seen.logits, **scored}


def check_min_confidence(value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise JaxstError(
            f"The minimum confidence is {value!r}. Give a number from 0 to 1, like 0.8."
        )


def optional_floats(values: np.ndarray) -> list[float | None]:
    """Converts through strings, so that float32's 0.1 stays 0.1. NaN becomes None."""
    return [None if np.isnan(value) else float(str(value)) for value in values]


def open_model(path: str | PathLike[str]) -> SavedModel:
    """Reads a finished run's folder or the model folder in it, from disk or from a bucket."""
    folder = open_folder(path)
    if not folder.is_dir():
        raise JaxstError(f"There is no folder {path}. Give the --out folder of a jaxst run.")
    is_run = (folder / "model" / SPEC_FILE).exists()
    if not is_run and (folder / "run.json").exists():
        raise JaxstError(f"The run in {path} has no model yet. Repeat its command to finish it.")
    model = _read_anywhere(folder / "model" if is_run else folder)
    return model._replace(examples=read_examples(folder)) if is_run else model


def _read_anywhere(folder: epath.Path) -> SavedModel:
    if not is_remote(folder):
        return read_model(Path(folder))
    with tempfile.TemporaryDirectory() as copy:
        copy_tree(folder, epath.Path(copy))
        return read_model(Path(copy))
