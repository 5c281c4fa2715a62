"""Reads a task's files once, and splits its training rows for each seed."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import pyarrow as pa

from jaxst.config import DataConfig
from jaxst.data import paraphrases, tables
from jaxst.data.cells import as_text
from jaxst.data.options import Labels
from jaxst.data.tables import ReadOptions, Rows
from jaxst.data.tables.rows import check_same_kind
from jaxst.experiments import draws
from jaxst.experiments.design import TaskConfig
from jaxst.task.classes import only_labeled
from jaxst.task.filled_in import with_labels


class Split(NamedTuple):
    """A run's training rows. An empty part is None. The pool's labels are only in `pool_truth`."""

    labeled: Rows | None
    pool: Rows | None
    pool_truth: list[str | None]


@dataclasses.dataclass(frozen=True)
class TaskData:
    """A task's rows.

    Attributes:
      task: The task's entry in the config.
      train: All the rows that a seed may draw from.
      tests: The rows to score, by the name of their test set.
      contents: The `draws.content` of each training row.
      held_out: The `draws.content` of every test row, scored or not. These are never drawn.
      clean: Whether the rows were read with `data.clean`.
    """

    task: TaskConfig
    train: Rows
    tests: dict[str, Rows]
    contents: list[str]
    held_out: set[str]
    clean: bool

    def split(self, seed: int, pool_labels: bool) -> Split:
        """Draws the rows for `seed`. With `pool_labels`, the pool joins the labeled rows too."""
        per_class, size = self.task.per_class, self.task.pool
        labels = self.train.labels()
        draw = draws.draw_training(self.contents, labels, self.held_out, seed, per_class, size)
        shown = draw.labeled + draw.pool if pool_labels else draw.labeled
        labeled = _take(self.train, shown).without_blanks().labeled()
        pool = _take(self.train, draw.pool).without_blanks()
        return Split(labeled or None, with_labels(pool, [None] * len(pool)) or None, pool.labels())

    def digest(self) -> str:
        """A hash of the training rows and test texts, which together decide what a seed draws."""
        rows = [self.contents, self.train.digest(), sorted(self.held_out)]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def read_task(
    task: TaskConfig, options: DataConfig, say: Callable[[str], None], classes: Collection[str] = ()
) -> TaskData:
    """Reads the task's training and test files. `say` gets any warnings about them."""

    def read(source: str, labels: Labels) -> tuple[Rows, list[str]]:
        rows = tables.read(source, options, labels=labels, classes=classes)
        for note in rows.notes:
            say(f"{rows.name}: {note}")
        return rows, list(_raw_contents(rows, source, options))

    train, contents = read(task.train, "required" if task.per_class else "optional")
    if options.paraphrase_column:
        train = paraphrases.attached(train, task.train, options, options.paraphrase_column)
    tests, held_out = {}, set()
    for name, source in task.test.items():
        rows, texts = read(source, "required")
        check_same_kind([train, rows])
        notes: list[str] = []
        tests[name] = only_labeled(_take(rows, draws.draw_test(texts, task.test_rows)), notes)
        held_out.update(texts)
        for note in notes:
            say(note)
    if repeats := draws.near_repeats(contents, held_out):
        say(
            f"{train.name}: {repeats} texts differ from a test text only in spacing. A run "
            "that draws one is not scored on that test text."
        )
    return TaskData(task, train, tests, contents, held_out, options.clean)


def _raw_contents(rows: Rows, source: str, options: ReadOptions) -> Iterator[str]:
    """Each row's text exactly as in the file, before the reader cleans it.

    Draws hash these, so that a change to the cleaning cannot change which rows a seed gets.
    """
    chunks = tables.stream(source, options, merged=rows.merged)
    records = (cells for chunk in chunks for cells in zip(*chunk.columns.values(), strict=True))
    for text, cells in zip(rows.each_text(), records, strict=True):
        raw = {as_text(cell): cell for cell in cells if isinstance(cell, str)}
        parts = [text] if isinstance(text, str) else text
        yield draws.content([raw.get(part, part) for part in parts])


def _take(rows: Rows, numbers: list[int]) -> Rows:
    return dataclasses.replace(rows, table=rows.table.take(pa.array(numbers, pa.int64())))
