"""Runs an exported model without jaxst. The model's card holds a copy of the code below."""

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

Text = str | tuple[str, str]


class OnnxClassifier:
    """Classifies strings, or (a, b) pairs of strings if the model was trained on pairs."""

    def __init__(self, folder: str | Path) -> None:
        settings = json.loads(Path(folder, "classifier.json").read_bytes())
        self.classes, self.patterns = settings["classes"], settings["patterns"]
        self.thresholds, self.window = settings["decision"].get("thresholds"), settings["window"]
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.session = onnxruntime.InferenceSession(str(Path(folder, "model.onnx")))

    def predict_proba(self, texts: Sequence[Text], batch_rows: int = 32) -> np.ndarray:
        """Returns probabilities [texts, classes]. The row of a blank text is NaN."""
        if isinstance(texts, str):
            raise TypeError("Pass a list of texts, such as [text].")
        parts = [[text] if isinstance(text, str) else text for text in texts]
        present = [i for i, text in enumerate(parts) if all(part.strip() for part in text)]
        present.sort(key=lambda i: sum(map(len, parts[i])))  # Similar lengths need less padding.
        result = np.full((len(parts), len(self.classes)), np.nan, np.float32)
        step = max(1, batch_rows // len(self.patterns))
        for start in range(0, len(present), step):
            batch = present[start : start + step]
            result[batch] = self._run([row for i in batch for row in self.rows(parts[i])])
        return result

    def predict(
        self, texts: Sequence[Text], min_confidence: float = 0.0
    ) -> list[str | list[str] | None]:
        """Returns each text's answer, or None if it is blank or below `min_confidence`."""
        return [self._answer(row, min_confidence) for row in self.predict_proba(texts)]

    def rows(self, parts: Sequence[str]) -> list[str | tuple[str, ...]]:
        """Fills in the patterns with one text. Each of them gives one row of the graph's input."""
        parts = [unicodedata.normalize("NFC", part).replace("\xa0", " ") for part in parts]
        rows = [tuple(side.format(*parts) for side in pattern) for pattern in self.patterns]
        return [row if len(row) == 2 else row[0] for row in rows]

    def _answer(self, probabilities: np.ndarray, least: float) -> str | list[str] | None:
        if self.thresholds is None:
            return self.classes[probabilities.argmax()] if probabilities.max() >= least else None
        chosen = probabilities >= np.array(self.thresholds, np.float32)
        is_sure = np.where(chosen, probabilities, 1 - probabilities).min() >= least
        return [self.classes[number] for number in np.flatnonzero(chosen)] if is_sure else None

    def _window_places(self, sizes: np.ndarray) -> np.ndarray:
        """The places of each row's tokens. A text's rows are evenly spaced windows over it."""
        length, count = min(self.window["length"], sizes.max()), len(self.patterns)
        excess, places = np.maximum(sizes - length, 0)[:, None], np.arange(length)
        shifts = excess * (np.arange(len(sizes))[:, None] % count) // (count - 1)
        shifts = np.where(places >= length - self.window["after"], excess, shifts)
        return places + shifts * (places >= self.window["before"])

    def _run(self, rows: list[str | tuple[str, ...]]) -> np.ndarray:
        encodings = self.tokenizer.encode_batch(rows)
        arrays = {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": [encoding.attention_mask for encoding in encodings],
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
        inputs = {
            each.name: np.array(arrays[each.name], np.int64) for each in self.session.get_inputs()
        }
        if self.window:
            places = self._window_places(np.sum(arrays["attention_mask"], axis=1))
            inputs = {name: np.take_along_axis(v, places, axis=1) for name, v in inputs.items()}
        return self.session.run(None, inputs)[0]
