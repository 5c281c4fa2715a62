"""What a trained model, an ONNX folder and a student do alike. This file imports no JAX."""

import abc
import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.evaluation.explaining import Examples, Explanation, explain
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.label_spaces import Answer, abstention, scores
from jaxst.evaluation.reference import Reference
from jaxst.store.examples import Labeled
from jaxst.store.interface import Interface
from jaxst.task.classes import only_labeled, true_labels

# Embeddings take more memory than probabilities, so only this many are held.
_TEXTS_HELD = 16384

Reason: TypeAlias = Literal["blank", "unsure", "no_class"]
Tell: TypeAlias = Callable[[Sequence[str]], None]
Track: TypeAlias = Callable[[range], Iterable[int]]


class Served(abc.ABC):
    """A model that is ready for new texts. A subclass computes its logits and embeddings.

    Attributes:
      width: the length of an embedding.
      most_tokens: how many tokens of a text it reads.
      truncated: how many texts so far were longer than that.
    """

    spec: Interface
    width: int
    most_tokens: int
    familiarity: Familiarity | None = None
    reference: Reference | None = None
    examples: tuple[Labeled, ...] = ()
    truncated = 0

    @abc.abstractmethod
    def compute(
        self, texts: Sequence[Text], track: Track | None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """The logits and embeddings of texts that are not blank, and how many texts were cut."""

    @abc.abstractmethod
    def write(self, folder: Path, with_examples: bool) -> None:
        """Saves the model in a new folder."""

    def warm_up(self) -> None:  # noqa: B027
        """Compiles now what a request would. Most kinds of model have nothing to compile."""

    def outputs(
        self, texts: Sequence[Text], tell: Tell | None = None, track: Track | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns logits [texts, classes] and embeddings [texts, width], with NaN for a blank.

        Args:
          tell: gets a note if some texts are cut.
          track: wraps the range of batches, to show progress. It also marks the texts as part of
            a file, for which it pays to compile the best shape.
        """
        present, widths = self._present(texts), (len(self.spec.classes), self.width)
        logits, embeddings = (np.full((len(texts), width), np.nan, np.float32) for width in widths)
        if present.any():
            kept = list(itertools.compress(texts, present))
            logits[present], embeddings[present], cut = self.compute(kept, track)
            self.truncated += cut
            if tell:
                tell(self.truncation_notes(cut, len(texts)))
        return logits, embeddings

    def probabilities(self, texts: Sequence[Text], track: Track | None = iter) -> np.ndarray:
        """Returns [texts, classes]. The row of a blank text is NaN."""
        starts = range(0, len(texts) or 1, _TEXTS_HELD)
        logits = [self.outputs(texts[at : at + _TEXTS_HELD], track=track)[0] for at in starts]
        return self.spec.space.probabilities(np.concatenate(logits))

    def unfamiliarity(self, embeddings: np.ndarray) -> np.ndarray:
        known = self.familiarity
        return known.unfamiliarity(embeddings) if known else np.full(len(embeddings), np.nan)

    def explain(self, texts: Sequence[Text]) -> list[Explanation | None]:
        """Explains the prediction for each text that is not blank."""
        classes, space = self.spec.classes, self.spec.space
        return [
            explain(text, self._for_explaining, classes, space, self._examples, self._words_read)
            if kept
            else None
            for text, kept in zip(texts, self._present(texts), strict=True)
        ]

    def labels(self, probabilities: np.ndarray, min_confidence: float) -> list[Answer | None]:
        """Returns each row's answer, or None if it is blank or below `min_confidence`."""
        space = self.spec.space
        is_sure = space.confidence(probabilities) >= min_confidence
        return [
            space.answer(mask, self.spec.classes) if sure else None
            for mask, sure in zip(space.decide(probabilities), is_sure.tolist(), strict=True)
        ]

    def reasons(self, probabilities: np.ndarray, min_confidence: float) -> list[Reason | None]:
        """Says why a row got no ordinary class, or gives None if it did."""
        space, sure = self.spec.space, self.spec.space.confidence(probabilities)
        cases = [np.isnan(sure), sure < min_confidence, space.is_none(space.decide(probabilities))]
        names: list[Reason | None] = ["blank", "unsure", "no_class", None]
        return [names[case] for case in np.select(cases, [0, 1, 2], 3).tolist()]

    def truncation_notes(self, cut: int, texts: int) -> list[str]:
        note = f"{cut} of {texts} rows are truncated to {self.most_tokens} tokens."
        return [note] * bool(cut)

    def read_labeled(
        self, source: Any, options: tables.ReadOptions, also: Sequence[str] = ()
    ) -> tables.Rows:
        """A label that is a class, or is in `also`, is never taken to mark an unlabeled row."""
        return tables.read(
            source,
            self.spec.reading(options),
            labels="required",
            trained=self.spec.columns,
            lists=self.spec.space.multi_label,
            classes=(*self.spec.classes, *also),
        )

    def scores(
        self,
        source: Any,
        options: tables.ReadOptions,
        tell: Tell,
        min_confidence: float,
        track: Track = iter,
    ) -> dict[str, Any]:
        """Scores the labeled rows of `source`. `tell` gets the notes on how they were read."""
        space, rows = self.spec.space, self.read_labeled(source, options)
        notes, cut_before = list(rows.notes), self.truncated
        rows = self._not_trained_on(only_labeled(rows, notes), notes)
        truth = true_labels(rows, self.spec.classes, notes)
        tell(notes)
        predicted = self.probabilities(rows.texts(), track)
        tell(self.truncation_notes(self.truncated - cut_before, len(rows)))
        abstained = abstention(space, truth, predicted, min_confidence) if min_confidence else {}
        return {**scores(space, truth, predicted), **abstained}

    def check_kind(self, is_pair: bool) -> None:
        """Refuses pairs for a model of single texts, and the reverse."""
        if is_pair != self.spec.is_pair:
            kinds = ("single texts", "pairs of texts")
            raise JaxstError(
                f"This model takes {kinds[self.spec.is_pair]}, but was given {kinds[is_pair]}. "
                "For a file, choose its columns with --text-column and --pair-column."
            )

    def _not_trained_on(self, rows: tables.Rows, notes: list[str]) -> tables.Rows:
        """Leaves out the run's own labeled rows. A model without its run does not know them."""
        trained = {tables.text_key(text) for text, _ in self.examples}
        is_new = np.array([tables.text_key(text) not in trained for text in rows.each_text()])
        if not is_new.any():
            raise JaxstError(
                f"The model was trained on every text in {rows.name}, so a score on them would be "
                "too high. Give rows that were not among its labeled rows."
            )
        if count := int((~is_new).sum()):
            notes.append(f"{rows.name}: {count} rows were trained on, and are not scored.")
        return rows.masked(is_new)

    def _for_explaining(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
        return self.compute(texts, None)[:2]

    @property
    def _words_read(self) -> tuple[int, int]:
        """At most, at each end of a text. No text has more words than tokens."""
        return self.most_tokens, self.most_tokens // 2

    @functools.cached_property
    def _examples(self) -> Examples | None:
        if not self.examples:
            return None
        texts, labels = zip(*self.examples, strict=True)
        return Examples(texts, labels, self._for_explaining(texts)[1])

    def _present(self, texts: Sequence[Text]) -> np.ndarray:
        """Masks the texts that are not blank, and checks that they are of the model's kind."""
        present = np.array([all(t) if isinstance(t, tuple) else bool(t) for t in texts], bool)
        if present.any():
            self.check_kind(is_pair=not isinstance(texts[0], str))
        return present


def check_min_confidence(value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise JaxstError(
            f"The minimum confidence is {value!r}. Give a number from 0 to 1, like 0.8."
        )


def check_float32(dtype: str) -> None:
    if dtype != "float32":
        raise JaxstError(f"This model runs without JAX, and not in {dtype}. Leave the dtype out.")


def optional_floats(values: np.ndarray) -> list[float | None]:
    """Converts through strings, so that float32's 0.1 stays 0.1. NaN becomes None."""
    return (
        pa.array(values, from_pandas=False, mask=np.isnan(values)).cast("str").cast("f8").tolist()
    )
