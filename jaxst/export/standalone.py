"""Runs an exported model without jaxst. The model's card holds a copy of the code below."""

import json
import os
import re
import string
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Encoding, Tokenizer

Text = str | tuple[str, str]
BATCH_TOKENS = 2048


class OnnxClassifier:
    """Classifies strings, or (a, b) pairs of strings if the model was trained on pairs."""

    def __init__(self, folder: str | Path) -> None:
        settings = json.loads(Path(folder, "classifier.json").read_bytes())
        self.classes, self.patterns = settings["classes"], settings["patterns"]
        self.thresholds, self.reach = settings["decision"].get("thresholds"), settings.get("reach")
        self.windows = settings.get("windows") or settings.get("window")
        self.cut, self.html = settings.get("cut"), settings.get("html")
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        if self.windows:
            self.tokenizer.no_truncation()
        # onnxruntime would start a thread for each of the machine's cores, allowed or not.
        options = onnxruntime.SessionOptions()
        if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
            options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        elif hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) != os.cpu_count():
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self.session = onnxruntime.InferenceSession(str(Path(folder, "model.onnx")), options)

    def predict_proba(self, texts: Sequence[Text], batch_rows: int = 32) -> np.ndarray:
        """Returns probabilities [texts, classes]. The row of a blank text is NaN."""
        if isinstance(texts, str):
            raise TypeError("Pass a list of texts, such as [text].")
        parts = [[text] if isinstance(text, str) else text for text in texts]
        parts = [list(map(self._visible, text)) for text in parts]
        present = [i for i, text in enumerate(parts) if all(part.strip() for part in text)]
        present.sort(key=lambda i: sum(map(len, parts[i])))  # Similar lengths need less padding.
        result = np.full((len(parts), len(self.classes)), np.nan, np.float32)
        step = max(1, batch_rows // len(self.patterns))
        for start in range(0, len(present), step):
            batch = [parts[i] for i in present[start : start + step]]
            result[present[start : start + step]] = self.run(batch, self.encode(batch), step)[0]
        return result

    def predict(
        self, texts: Sequence[Text], min_confidence: float = 0.0
    ) -> list[str | list[str] | None]:
        """Returns each text's answer, or None if it is blank or below `min_confidence`."""
        return [self._answer(row, min_confidence) for row in self.predict_proba(texts)]

    def rows(self, parts: Sequence[str]) -> list[str | tuple[str, ...]]:
        """Fills in the patterns with one text. Each of them gives one row of the graph's input."""
        parts = [self._cleaned(part) for part in parts]
        rows = [tuple(side.format(*parts) for side in pattern) for pattern in self.patterns]
        return [row if len(row) == 2 else row[0] for row in rows]

    def _visible(self, text: str) -> str:
        """The visible text of an HTML body, if the model was trained on that. Others stay."""
        if not (self.html and re.match(self.html, text)):
            return text
        import inscriptis

        return " ".join(inscriptis.get_text(text).split())

    def _cleaned(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        is_huge = self.reach and len(text) > 2 * self.reach
        return f"{text[: self.reach]} {text[-self.reach :]}" if is_huge else text

    def _answer(self, probabilities: np.ndarray, least: float) -> str | list[str] | None:
        if self.thresholds is None:
            return self.classes[probabilities.argmax()] if probabilities.max() >= least else None
        chosen = probabilities >= np.array(self.thresholds, np.float32)
        is_sure = np.where(chosen, probabilities, 1 - probabilities).min() >= least
        return [self.classes[number] for number in np.flatnonzero(chosen)] if is_sure else None

    def _window_places(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cuts encoded rows of these `sizes` into evenly spaced windows.

        Returns each window's row, the places of its tokens in that row, and its attention mask.
        """
        before, after = self.windows["before"], self.windows["after"]
        room, tokens = self.windows["length"] - before - after, sizes - before - after
        if "most" in self.windows:
            counts = np.clip(-(-tokens // room), 1, self.windows["most"])
            kept = np.minimum(-(-tokens // counts), room)
            if self.windows["overlap"]:
                counts = np.where(counts > 1, self.windows["most"], 1)
                kept = np.minimum(tokens, room)
            rows = np.repeat(np.arange(len(sizes)), counts)
            numbers = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        else:  # In format 1, each of the patterns gives a row for one window.
            counts, kept = np.full_like(sizes, len(self.patterns)), np.minimum(tokens, room)
            rows = np.arange(len(sizes))
            numbers = rows % counts
        excess, end = (tokens - kept)[rows, None], before + kept[rows, None]
        shifts = excess * numbers[:, None] // np.maximum(counts[rows, None] - 1, 1)
        places = np.arange(end.max() + after)
        mask = places < end + after
        shifts = np.where(places >= end, excess, shifts * (places >= before))
        return rows, (places + shifts) * mask, mask

    def _kept(self, encoding: Encoding, pattern: list[str], parts: Sequence[str]) -> np.ndarray:
        """Masks the tokens of a row that the model reads. Only the texts' own tokens are cut."""
        keep = np.array(encoding.attention_mask, bool)
        if keep.sum() <= self.cut["length"]:
            return keep
        sides, ends = np.array(encoding.sequence_ids), np.array(encoding.offsets)[:, 1]
        texts = []  # For each field of the pattern: whether it is a premise, and its tokens.
        for side, form in enumerate(pattern):
            stop = 0
            for literal, field, _, _ in string.Formatter().parse(form):
                start = stop + len(literal)
                stop = start + (len(self._cleaned(parts[int(field)])) if field else 0)
                if field:
                    tokens = np.flatnonzero((sides == side) & (ends > start) & (ends <= stop))
                    texts.append((int(field) not in self.cut["hypothesis"], tokens))
        room = self.cut["length"] - keep.sum() + sum(len(tokens) for _, tokens in texts)
        # The texts share the room evenly, but a hypothesis leaves each premise only an eighth.
        texts.sort(key=lambda text: (text[0], len(text[1])))
        while texts:
            is_premise, tokens = texts.pop(0)
            share = room // (1 + len(texts))
            if not is_premise and all(premise for premise, _ in texts):
                share = room - sum(min(len(other), max(1, room // 8)) for _, other in texts)
            quota = min(len(tokens), share)
            tail = quota // 2 if self.cut["tail"] else 0
            keep[tokens[quota - tail : len(tokens) - tail]] = False
            room -= quota
        return keep

    def encode(self, texts: Sequence[Sequence[str]]) -> list[Encoding]:
        return self.tokenizer.encode_batch([row for text in texts for row in self.rows(text)])

    def run(
        self, texts: Sequence[Sequence[str]], encodings: list[Encoding], step: int
    ) -> list[np.ndarray]:
        """The probabilities of some encoded texts, and their embeddings if the graph has those.

        The graph gets up to `step` windows at a time, each with a row for each of the patterns.
        """
        masks = np.array([each.attention_mask for each in encodings])
        rows, places = np.arange(len(masks)), np.arange(masks.shape[1])[None]
        if self.windows:
            rows, places, masks = self._window_places(masks.sum(axis=1))
        elif self.cut:
            filled = [(pattern, text) for text in texts for pattern in self.patterns]
            keep = np.array([self._kept(e, *row) for e, row in zip(encodings, filled, strict=True)])
            places = np.argsort(~keep, axis=1, kind="stable")[:, : keep.sum(axis=1).max()]
            masks = np.take_along_axis(keep, places, axis=1)
        arrays = {
            "input_ids": np.array([each.ids for each in encodings])[rows[:, None], places],
            "attention_mask": masks,
            "token_type_ids": np.array([each.type_ids for each in encodings])[
                rows[:, None], places
            ],
        }
        # Long rows go a few at a time, so that short ones are not padded to their length.
        fitting = BATCH_TOKENS // (len(self.patterns) * masks.shape[1])
        outputs, size = [], max(1, min(step, fitting)) * len(self.patterns)
        for start in range(0, len(rows), size):
            used = np.s_[start : start + size, : masks[start : start + size].sum(axis=1).max()]
            part = {name: array[used].astype(np.int64) for name, array in arrays.items()}
            inputs = {each.name: part[each.name] for each in self.session.get_inputs()}
            outputs.append(self.session.run(None, inputs))
        probabilities, *others = map(np.concatenate, zip(*outputs, strict=True))
        # A text's logits and embedding are the means over its rows.
        owners = rows // len(self.patterns) == np.arange(len(texts))[:, None]
        mean = owners / owners.sum(axis=1, keepdims=True)
        if len(probabilities) > len(texts):
            logits = mean @ others[1]
            total = np.logaddexp(0, logits)
            if self.thresholds is None:
                total = np.logaddexp.reduce(logits, axis=1, keepdims=True)
            probabilities = np.exp(logits - total)
        return [probabilities, *(mean @ embeddings for embeddings in others[:1])]
