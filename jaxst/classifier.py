"""A trained classifier, ready to use."""

import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxst.data import tables
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.evaluation.explaining import Explanation
from jaxst.evaluation.reference import Tally
from jaxst.serving import counting
from jaxst.serving.base import Served, check_float32, check_min_confidence, optional_floats
from jaxst.serving.student import STUDENT_FILE, read_student
from jaxst.store.interface import new_folder


class Classifier:
    """A trained text classifier, from `jaxst.load` or `run.model`.

    `texts` may be a list of strings or of (a, b) pairs, a DataFrame, a Dataset or a `Path`.
    """

    def __init__(self, predictor: Served) -> None:
        self._predictor = predictor

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `predict_proba`'s columns."""
        return list(self._predictor.spec.classes)

    @property
    def multi_label(self) -> bool:
        """Whether a text's answer is a list of classes."""
        return self._predictor.spec.space.multi_label

    def predict_proba(self, texts: Any) -> np.ndarray:
        """Probabilities [texts, classes]. A blank text's row is NaN."""
        logits, _ = self._predictor.outputs(self._read(texts), _warn)
        return self._predictor.spec.space.probabilities(logits)

    def predict(self, texts: Any, *, min_confidence: float = 0.0) -> list[Any]:
        """Each text's class, or for a multi-label model its list of classes.

        The answer is None if the text is blank, or if the confidence is less than asked for.
        """
        check_min_confidence(min_confidence)
        return self._predictor.labels(self.predict_proba(texts), min_confidence)

    def predict_details(self, texts: Any, *, min_confidence: float = 0.0) -> Any:
        """Like `predict`, with the grounds for each answer.

        Returns:
          For each text a dict. `label` is `predict`'s answer, and `confidence` its probability.
          `reason` is "blank" or "unsure" if the label is None, "no_class" if the text is of none of
          the classes, and else None. `unfamiliarity` is about 0.5 for a typical text of some class
          and 1 for a text unlike any. It is None if the model has nothing to compare with.
          Given a pandas DataFrame, it returns a DataFrame of those columns, with the same index.
        """
        check_min_confidence(min_confidence)
        model = self._predictor
        logits, embeddings = model.outputs(self._read(texts), _warn)
        found = model.spec.space.probabilities(logits)
        columns = {
            "label": model.labels(found, min_confidence),
            "confidence": optional_floats(model.spec.space.confidence(found)),
            "reason": model.reasons(found, min_confidence),
            "unfamiliarity": optional_floats(model.unfamiliarity(embeddings)),
        }
        if (pandas := sys.modules.get("pandas")) and isinstance(texts, pandas.DataFrame):
            numbers = dict.fromkeys(("confidence", "unfamiliarity"), float)
            return pandas.DataFrame(columns, index=texts.index).astype(numbers)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def embed(self, texts: Any) -> np.ndarray:
        """The vectors that the head reads, [texts, width]. A blank text's row is NaN."""
        if not self._predictor.width:
            raise JaxstError("This ONNX folder has no embeddings. Export the model again.")
        return self._predictor.outputs(self._read(texts))[1]

    def explain(self, texts: Any) -> list[Explanation | None]:
        """Says why each text got its class. It takes a forward pass for each distinct word.

        Returns:
          For each text a dict, or None if it is blank. `label` is the likeliest class, also in a
          multi-label task, and `confidence` its probability. `words` lists up to ten words, each
          with the fall in the class's log-odds when it is deleted. `examples` lists the three most
          similar labeled rows, unless the model was saved without them.
        """
        return self._predictor.explain(self._read(texts))

    def warm_up(self) -> None:
        """Compiles now, so that no later `predict`, `embed` or `explain` has to."""
        self._predictor.warm_up()

    def evaluate(self, rows: Any, *, min_confidence: float = 0.0) -> dict[str, Any]:
        """Scores on labeled rows, from any source that `jaxst.train` takes.

        The run's own labeled rows are left out.
        With `min_confidence`, also the share of rows answered and the accuracy on those.
        """
        check_min_confidence(min_confidence)
        return self._predictor.scores(rows, tables.ReadOptions(), _warn, min_confidence)

    def shares(self, texts: Any, labeled: Any = None) -> dict[str, tuple[float, float, float]]:
        """Each class's share of the texts, corrected for the model's mistakes.

        Blank texts are not counted. Texts of no class count towards the none class, and without
        one the shares add up to less than 1.

        Args:
          labeled: a random sample of these texts with their labels, from any source that
            `jaxst.train` takes. With it the intervals hold whatever has changed since training.
            Without it they assume that each class's texts look as they did then.

        Returns:
          {class: (estimate, low, high)}, as fractions of 1 with a 95% interval.
        """
        model, sample = self._predictor, None
        counting.check_countable(model, labeled is not None)
        if labeled is not None:
            sample = counting.read_sample(model, labeled, tables.ReadOptions(), _warn)
        tally, space = Tally.empty(len(self.classes)), model.spec.space
        for part in self._parts(texts):
            logits, embeddings = model.outputs(part)
            found = space.probabilities(logits)
            tally = tally.plus(Tally.of(space, found, model.unfamiliarity(embeddings)))
        estimates = counting.estimate(model, tally, sample, _warn).classes
        if sample is None:
            _warn([counting.ASSUMPTION])
        rows = zip(*(values.tolist() for values in estimates), strict=True)
        return dict(zip(self.classes, rows, strict=True))

    def save(self, folder: str | PathLike[str], *, with_examples: bool = False) -> None:
        """Writes a model folder that `jaxst.load`, and other libraries, can open.

        The folder holds none of your texts, unless `with_examples` adds the labeled rows for
        `explain`.
        """
        self._predictor.write(new_folder(folder), with_examples)

    def __repr__(self) -> str:
        return f"Classifier(classes={self.classes!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files of a saved model, whose format later releases can read."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            paths = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return _from_files, (files,)

    def _read(self, texts: Any) -> list[Text]:
        return [text for part in self._parts(texts) for text in part]

    def _parts(self, texts: Any) -> Iterator[Sequence[Text]]:
        if isinstance(texts, str):
            raise JaxstError("Pass a list of texts, such as [text], or a file as a pathlib.Path.")
        is_list = isinstance(texts, Sequence | np.ndarray)
        if is_list and len(texts) == 0:
            return
        spec = self._predictor.spec
        for chunk in tables.stream(texts, spec.reading(tables.ReadOptions()), spec.columns):
            if not is_list:  # A list has no columns to choose from.
                _warn(chunk.notes)
            yield chunk.texts


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def load(path: str | PathLike[str], *, dtype: str = "float32") -> Classifier:
    """Opens a finished run's folder, the model folder in it, a student or an ONNX export.

    With `dtype="bfloat16"` the model is faster on an accelerator, and less exact.
    """
    return Classifier(open_predictor(path, dtype))


def open_predictor(path: str | PathLike[str], dtype: str = "float32") -> Served:
    """Imports JAX or onnxruntime only for a folder that needs it."""
    folder = Path(path).expanduser()
    if (folder / STUDENT_FILE).is_file():
        return read_student(folder, dtype)
    if (folder / "classifier.json").is_file():
        check_float32(dtype)
        try:
            from jaxst.export.served import OnnxPredictor
        except ModuleNotFoundError as error:
            raise JaxstError(
                f"An ONNX model needs onnxruntime. Run: pip install {error.name}"
            ) from error
        return OnnxPredictor(folder)
    from jaxst.serving.predictor import Predictor, open_model

    return Predictor(open_model(path), dtype)


def _from_files(files: dict[str, bytes]) -> Classifier:
    """Stored pickles call this by its name and module, so neither may change."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return load(folder)
