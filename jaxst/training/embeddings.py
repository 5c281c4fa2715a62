"""Keeps the pretrained encoder's embeddings, so that no row passes through that encoder twice."""

import hashlib
from collections.abc import Callable, Mapping

import numpy as np

from jaxst.data.tokenizing import Corpus
from jaxst.training.frozen import FrozenOutputs

# A larger corpus is not kept, which bounds the memory.
_MOST_ROWS = 100_000


class EmbeddingCache:
    """The embeddings of one run's corpora, and those that an `earlier` run stored, by token hash.

    Corpora share no entries. An embedding's rounding depends on its batch, so sharing would let the
    test rows influence the training.

    Attributes:
      is_current: whether the run's encoder is still the pretrained one. The trainer clears it,
        and every row is then embedded anew.
      lengths: those of the pool's texts. Every pass uses their shapes, which compile only once.
      frozen: what the frozen layers made of the texts, if the upper ones are to be trained.
    """

    def __init__(
        self,
        earlier: Mapping[bytes, np.ndarray] | None = None,
        lengths: np.ndarray | None = None,
        frozen: FrozenOutputs | None = None,
    ) -> None:
        self.is_current, self.lengths, self.frozen = True, lengths, frozen
        self._earlier = earlier or {}
        self._by_corpus: dict[Corpus, dict[bytes, np.ndarray]] = {}

    def serves(self, corpus: Corpus) -> bool:
        return len(corpus) <= _MOST_ROWS

    def embeddings(
        self, corpus: Corpus, texts: np.ndarray, embed: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Returns [texts, width]. `embed` computes the missing rows, each distinct one once."""
        keys = [_token_hash(corpus, row) for row in texts]
        known = {}
        if self.is_current:
            known = self._by_corpus.setdefault(corpus, {})
            known |= {key: self._earlier[key] for key in keys if key in self._earlier}
        if missing := {key: row for key, row in zip(keys, texts, strict=True) if key not in known}:
            known.update(zip(missing, embed(np.array(list(missing.values()))), strict=True))
        return np.stack([known[key] for key in keys])

    def tokens_to_embed(self, corpus: Corpus) -> int:
        """How many tokens are in the rows that the earlier run did not store."""
        stored = [
            row
            for row in range(len(corpus) if self._earlier else 0)
            if _token_hash(corpus, row) in self._earlier
        ]
        return int(corpus.costs.sum() - corpus.costs[stored].sum())

    def entries(self) -> dict[bytes, np.ndarray]:
        parts = (self._earlier, *self._by_corpus.values())
        return {key: embedding for part in parts for key, embedding in part.items()}


def _token_hash(corpus: Corpus, row: int) -> bytes:
    ids, types, _, sizes = corpus.gather(
        corpus.inputs(np.array(row), np.arange(corpus.windows[row]))
    )
    return hashlib.blake2b(
        b"".join(a.tobytes() for a in (ids, types, sizes)), digest_size=16
    ).digest()
