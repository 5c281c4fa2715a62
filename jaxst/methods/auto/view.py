"""The labeled rows and the pool as one set of arrays, which is what the labelers work on."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxst.methods.auto.space import Space, build_space
from jaxst.methods.records import Evidence, Folds


class View(NamedTuple):
    """The labeled rows, and then the pool rows that repeat no earlier row.

    Attributes:
      embeddings, logits: [rows, width] and [rows, classes], under the current model.
      labels: [labeled].
      is_picked: [labeled], a mask of the rows that were labeled because a model was unsure of them.
      tokens: each row's token ids, or None to use the embeddings alone.
      descriptions, folds: as in `Evidence`.
      hints, votes: as in `Evidence`, for these rows.
    """

    embeddings: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    is_picked: np.ndarray
    tokens: list[np.ndarray] | None = None
    descriptions: np.ndarray | None = None
    folds: Folds | None = None
    hints: np.ndarray | None = None
    votes: np.ndarray | None = None

    @classmethod
    def of(cls, evidence: Evidence, rows: np.ndarray) -> "View":
        """Gathers the labeled rows and the pool's `rows`."""
        embeddings, logits = (evidence.measures[name][rows] for name in ("embeddings", "logits"))
        labels, tokens = np.zeros(0, np.int32), None
        if anchors := evidence.anchors:
            embeddings, labels = np.concatenate([anchors.embeddings, embeddings]), anchors.labels
            logits = np.concatenate([np.asarray(anchors.logits), logits])
        if evidence.labeled and evidence.pool:
            tokens = [evidence.labeled.tokens(row)[0] for row in range(len(labels))]
            tokens += [evidence.pool.tokens(row)[0] for row in rows]
        is_picked = np.zeros(len(labels), bool) if evidence.picked is None else evidence.picked
        hints = None if evidence.hints is None else evidence.hints[rows]
        votes = evidence.votes
        if votes is not None:
            votes = np.concatenate([votes[: len(labels)], votes[len(labels) + rows]])
        optional = tokens, evidence.descriptions, evidence.folds, hints, votes
        return cls(embeddings, logits, labels, is_picked, *optional)

    @property
    def labeled(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> int:
        return self.logits.shape[1]

    def in_fold(self, fold: int) -> "View":
        """The labeled rows and a sample of the pool, under one of the warm start's models."""
        assert self.folds
        pairs = zip(self.folds.labeled, self.folds.pool, strict=True)
        logits, embeddings = (np.concatenate([known[fold], pool[fold]]) for known, pool in pairs)
        return View(embeddings, logits, self.labels, self.is_picked, None, self.descriptions)

    def of_classes(self, is_kept: np.ndarray) -> "View":
        """Drops the other classes with their labeled rows, and numbers the rest anew."""
        view = self._of_rows(is_kept[self.labels], np.ones(len(self.logits) - self.labeled, bool))
        return view._replace(
            logits=view.logits[:, is_kept],
            labels=(np.cumsum(is_kept) - 1)[view.labels],
            descriptions=None if view.descriptions is None else view.descriptions[is_kept],
        )

    def of_pool_rows(self, is_kept: np.ndarray) -> "View":
        return self._of_rows(np.ones(self.labeled, bool), is_kept)

    def _of_rows(self, labeled: np.ndarray, pool: np.ndarray) -> "View":
        rows = np.concatenate([labeled, pool])
        tokens = self.tokens and list(itertools.compress(self.tokens, rows))
        arrays = self.embeddings[rows], self.logits[rows], self.labels[labeled]
        return View(*arrays, self.is_picked[labeled], tokens, self.descriptions)

    def space(self, k: int) -> Space:
        blank = np.zeros((self.classes, self.embeddings.shape[1]), np.float32)
        return build_space(
            self.embeddings, blank if self.descriptions is None else self.descriptions, k
        )
