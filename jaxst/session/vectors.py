"""Embeds a pool a few rows at a time, and keeps the vectors where a run can reuse them."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from jaxst.common.atomic import replacing
from jaxst.data.templates import describe
from jaxst.features import Encoded, Encoder
from jaxst.store import stored_embeddings
from jaxst.task.heads import are_words
from jaxst.training.embeddings import EmbeddingCache

_SAVE_SECONDS, _SAMPLED_TEXTS = 60, 500


class Vectors:
    """The `embeddings` and `tokens` of the rows that are `done`."""

    def __init__(self, texts: Sequence[str], model: str, folder: Path | None = None) -> None:
        self._texts, self._folder = texts, folder
        self._encoder = Encoder(model, sample=texts[:: len(texts) // _SAMPLED_TEXTS + 1])
        self._digest = stored_embeddings.encoder_digest(self._encoder.pretrained, "float32")
        stored = stored_embeddings.read(str(folder), self._digest) if folder else {}
        self._cache, self._stored, self._saved_at = (
            EmbeddingCache(stored, self._encoder.lengths),
            len(stored),
            time.time(),
        )
        # The encoder serves one call at a time, in order, so a search waits for one batch at most.
        self._queue, self._described = ThreadPoolExecutor(1), dict[str, np.ndarray]()
        width = self._encoder.pretrained.architecture.embedding_size
        self.embeddings = np.zeros((len(texts), width), np.float32)
        self.tokens: dict[int, np.ndarray] = {}
        self.done = np.zeros(len(texts), bool)

    def embed(self, rows: np.ndarray) -> None:
        found = self.encode([self._texts[row] for row in rows], self._cache)
        self.embeddings[rows] = found.embeddings
        self.tokens.update(zip(rows.tolist(), map(np.array, found.tokens), strict=True))
        self.done[rows] = True
        if time.time() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def encode(self, texts: Sequence[str], cache: EmbeddingCache | None = None) -> Encoded:
        return self._queue.submit(self._encoder.encode, texts, cache).result()

    def of_classes(self, classes: dict[str, str | None]) -> np.ndarray:
        """The embeddings of the descriptions, or zeros if the classes are only numbered."""
        if not are_words(texts := describe(classes)):
            return np.zeros((len(texts), self.embeddings.shape[1]), np.float32)
        if new := [text for text in texts if text not in self._described]:
            self._described.update(zip(new, self.encode(new).embeddings, strict=True))
        return np.stack([self._described[text] for text in texts])

    def save(self) -> None:
        entries, self._saved_at = self._queue.submit(self._cache.entries).result(), time.time()
        if self._folder and len(entries) > self._stored:
            with replacing(self._folder / stored_embeddings.EMBEDDINGS_FILE) as partial:
                partial.write_bytes(stored_embeddings.to_bytes(entries, self._digest))
            self._stored = len(entries)
