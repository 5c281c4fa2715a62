"""Opens an ONNX folder for `jaxst.load` and the commands. This file imports no JAX."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydantic
from scipy.special import logit

from jaxst.common import versioned
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.export.standalone import OnnxClassifier
from jaxst.serving.base import Served, Track
from jaxst.store.interface import Interface, read_baseline

_NEWEST_FORMAT, _BATCH_ROWS = 3, 32
_SMALLEST = np.finfo(np.float32)


class OnnxPredictor(Served):
    """An earlier release's export has no embeddings, and so no unfamiliarity."""

    def __init__(self, folder: Path) -> None:
        settings = versioned.read(folder / "classifier.json", _NEWEST_FORMAT) or {}
        try:
            self._model = model = OnnxClassifier(folder)
            none_class = settings["decision"].get("none_class")
            fields = {
                "classes": model.classes,
                "is_pair": any("{1}" in side for pattern in model.patterns for side in pattern),
                "columns": settings.get("columns"),
                "none_class": None if none_class is None else model.classes.index(none_class),
                "thresholds": model.thresholds,
                "clean": bool(model.html),
            }
            self.spec = pydantic.TypeAdapter(Interface).validate_python(fields)
        except Exception as error:  # onnxruntime and tokenizers raise nothing narrower.
            raise JaxstError(f"Cannot open {folder}: {error}. Export the model again.") from error
        self._folder, outputs = folder, model.session.get_outputs()
        self.width = outputs[1].shape[1] if outputs[1:] else 0
        self.familiarity, self.reference = read_baseline(folder)
        self._repeated = 0  # The special tokens and the prefix of every window after the first.
        if windows := model.windows:
            most = windows.get("most", len(model.patterns))
            self.most_tokens = windows["length"] * most
            self._repeated = (most - 1) * (windows["before"] + windows["after"])
        elif model.cut:
            self.most_tokens = model.cut["length"]
        else:
            self.most_tokens = (model.tokenizer.truncation or {}).get("max_length", 0)

    def compute(
        self, texts: Sequence[Text], track: Track | None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        model, views = self._model, len(self._model.patterns)
        parts = [[text] if isinstance(text, str) else text for text in texts]
        order = np.argsort([sum(map(len, text)) for text in parts])  # For less padding.
        found = np.zeros((len(texts), len(self.spec.classes)), np.float32)
        embeddings, step, cut = np.zeros((len(texts), self.width)), max(1, _BATCH_ROWS // views), 0
        for start in (track or iter)(range(0, len(texts), step)):
            rows = order[start : start + step]
            batch = [parts[row] for row in rows]
            encodings = model.encode(batch)
            found[rows], *vectors = model.run(batch, encodings, step)
            if vectors:
                embeddings[rows] = vectors[0]
            room = self.most_tokens - self._repeated
            is_cut = [bool(e.overflowing) or sum(e.attention_mask) > room for e in encodings]
            cut += int(np.reshape(is_cut, (-1, views)).any(axis=1).sum())
        found = found.clip(_SMALLEST.tiny, 1 - _SMALLEST.epsneg)
        return logit(found) if self.spec.space.multi_label else np.log(found), embeddings, cut

    def write(self, folder: Path, with_examples: bool) -> None:
        raise JaxstError(f"An ONNX model is not saved or pickled. Copy its folder, {self._folder}.")
