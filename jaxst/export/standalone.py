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

    def predict(self, texts: Sequence[Text], min_confidence: float = 0.0) -> list[str | None]:
        """Returns each text's likeliest class, or None if it is blank or below `min_confidence`."""
        rows = self.predict_proba(texts)
        return [self.classes[p.argmax()] if p.max() >= min_confidence else None for p in rows]

    def rows(self, parts: Sequence[str]) -> list[str | tuple[str, ...]]:
        """Fills in the patterns with one text. Each of them gives one row of the graph's input."""
        parts = [unicodedata.normalize("NFC", part).replace("\xa0", " ") for part in parts]
        rows = [tuple(side.format(*parts) for side in pattern) for pattern in self.patterns]
        return [row if len(row) == 2 else row[0] for row in rows]

    def _run(self, rows: list[str | tuple[str, ...]]) -> np.ndarray:
        encodings = self.tokenizer.encode_batch(rows)
        arrays = {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": [encoding.attention_mask for encoding in encodings],
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, {name: np.array(arrays[name], np.int64) for name in names})[0]
