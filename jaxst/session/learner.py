"""Keeps the live model up with a session, in steps that may run behind the person's clicks."""

import itertools
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from jaxst.data.journal import NONE, State
from jaxst.evaluation.groups import find_groups
from jaxst.labeler import Geometry
from jaxst.session import learning
from jaxst.session.folder import Folder
from jaxst.session.learning import Assessment, Fit, Task
from jaxst.session.pool import Pool
from jaxst.session.vectors import Vectors

# The labeler sees at most this many rows, and a linear head answers the others.
WORKING_ROWS, _MOST_LABELS = 6144, 2048
# While the pool is being embedded, it starts on these few, so that it compiles for few shapes.
_EARLY_ROWS = 128, 512, 1024
_BATCH_ROWS = 128


class Model(NamedTuple):
    """The live model at one moment.

    Attributes:
      state: the tables that it was fitted to.
      rows: the session's row for each of the geometry's, in ascending order.
      classes: the session's number for each of the task's classes.
      fit: None while there are too few classes or labels.
      ranked: the session's rows, by how much their label would teach.
    """

    state: State
    rows: np.ndarray
    geometry: Geometry
    classes: list[int]
    task: Task
    fit: Fit | None
    ranked: np.ndarray


class Learner:
    """`embed`, `refit` and `assess` each do one short step, and return False if none was left."""

    def __init__(self, folder: Folder, pool: Pool) -> None:
        self._folder, self._pool = folder, pool
        self.vectors: Vectors | None = None
        self.model: Model | None = None
        self.assessed: tuple[Model, Assessment] | None = None
        self._assessing: tuple[Model, Generator[None, None, Assessment]] | None = None
        self._groups: list[np.ndarray] = []
        self._grouped = 0

    @property
    def embedded(self) -> np.ndarray:
        """The pool's distinct rows that have been embedded, in their random order."""
        shuffled = self._pool.shuffled
        return shuffled[self.vectors.done[shuffled]] if self.vectors else shuffled[:0]

    @property
    def is_current(self) -> bool:
        """Whether the model has seen every label."""
        seen, now = self.model and self.model.state, self._folder.state
        return bool(seen and seen.labels is now.labels and seen.classes is now.classes)

    def embed(self, most: int | None = None) -> bool:
        """Embeds the labeled rows first, and then the pool up to its `most`th row."""
        if self.vectors is None:
            model = self._folder.state.given["model"]
            self.vectors = Vectors(self._pool.texts, model, self._folder.path)
        wanted = np.append(self._labeled(self._folder.state), self._pool.shuffled[:most])
        if not len(missing := wanted[~self.vectors.done[wanted]]):
            return False
        self.vectors.embed(np.unique(missing[:_BATCH_ROWS]))
        if self.vectors.done[wanted].all():
            self.vectors.save()
        return True

    def refit(self) -> bool:
        state, last, vectors = self._folder.state, self.model, self.vectors
        if vectors is None:
            return False
        labeled = self._labeled(state)
        labeled = labeled[vectors.done[labeled]]
        if not len(sample := self._sample()):
            return False
        rows = np.union1d(labeled, sample[~np.isin(sample, labeled)][: WORKING_ROWS - len(labeled)])
        is_same = last is not None and np.array_equal(rows, last.rows)
        if last and is_same and self.is_current and len(labeled) == len(last.task.labeled):
            return False
        multi_label = self._folder.header.multi_label
        if last and is_same:
            geometry = last.geometry
        else:
            tokens = [vectors.tokens[row] for row in rows]
            geometry = learning.prepare(vectors.embeddings[rows], tokens, multi_label)
        if len(sample) != self._grouped:
            self._groups = [sample[group] for group in find_groups(vectors.embeddings[sample])]
            self._grouped = len(sample)

        classes = sorted(state.classes)
        masks = np.zeros((len(labeled), len(classes)), bool)
        for place, row in enumerate(labeled):
            masks[place, np.searchsorted(classes, state.labels[row])] = True
        described = {state.classes[c]["name"]: state.classes[c]["description"] for c in classes}
        task = Task(
            vectors.of_classes(described),
            np.searchsorted(rows, labeled),
            masks,
            np.array([state.is_random(row) for row in labeled], bool),
            0 if NONE in classes else None,
            multi_label,
        )
        has_evidence = masks.any() or (task.names.any() and not multi_label)
        fit = learning.fit(geometry, task) if len(classes) > 1 and has_evidence else None
        groups = [np.searchsorted(rows, group[np.isin(group, rows)]) for group in self._groups]
        ranked = learning.rank_rows(task, fit and fit.logits, [g for g in groups if len(g)])
        self.model = Model(state, rows, geometry, classes, task, fit, rows[ranked])
        return True

    def assess(self) -> bool:
        """An assessment that has begun is finished, however many labels come meanwhile."""
        if self._assessing is None:
            model = self.model
            if model is None or (self.assessed and self.assessed[0] is model):
                return False
            if model.fit is None:
                self.assessed = None
                return False
            self._assessing = model, learning.assess(model.geometry, model.task, model.fit)
        (model, steps), self._assessing = self._assessing, None
        try:
            next(steps)
            self._assessing = model, steps
        except StopIteration as end:
            self.assessed = model, end.value
        return True

    def _sample(self) -> np.ndarray:
        """The longest start of the random order that is embedded and has one of a few lengths."""
        assert self.vectors
        shuffled = self._pool.shuffled[:WORKING_ROWS]
        sizes = [
            size
            for size in (*_EARLY_ROWS, WORKING_ROWS)
            if self.vectors.done[shuffled[:size]].all()
        ]
        return shuffled[: max(sizes, default=0)]

    def _labeled(self, state: State) -> np.ndarray:
        """The labeled rows, the earliest first.

        Of very many, it keeps the random ones, and then takes from each class in turn.
        """
        rows = np.fromiter(state.labels, int, len(state.labels))
        if len(rows) <= _MOST_LABELS:
            return rows
        by_class: dict[tuple[int, ...], list[int]] = {}
        for row in sorted(state.labels, key=lambda row: row in state.bulk):
            by_class.setdefault(tuple(state.labels[row]), []).append(row)
        turns = itertools.chain(*itertools.zip_longest(*by_class.values(), fillvalue=-1))
        kept = sorted((row for row in turns if row >= 0), key=lambda row: not state.is_random(row))
        return rows[np.isin(rows, kept[:_MOST_LABELS])]
