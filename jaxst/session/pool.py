"""Reads a session's texts and given labels, and puts the texts in their random order."""

import dataclasses
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxst.data import journal, tables
from jaxst.data.names import find_column
from jaxst.data.options import Labels
from jaxst.data.tables import ReadOptions, Rows
from jaxst.errors import JaxstError
from jaxst.runs.presets import for_language
from jaxst.task import heads
from jaxst.task.classes import check_class_names
from jaxst.task.inputs import Inputs

MOST_ROWS = 500_000


class Given(NamedTuple):
    """The `pool` with its blank rows, the texts that came with labels, and notes on reading."""

    pool: Rows | None
    labels: dict[str, list[str]]
    notes: list[str]


class Pool(NamedTuple):
    """A session's texts.

    Attributes:
      first: for each row, the first row with the same text, whatever its case and spacing.
      shuffled: the pool's distinct texts that are not blank, as rows in a random order.
    """

    texts: list[str]
    first: np.ndarray
    shuffled: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str], pool_rows: int, seed: int) -> "Pool":
        keys, rows = list(map(tables.text_key, texts)), dict[str, int]()
        first = np.array([rows.setdefault(key, row) for row, key in enumerate(keys)])
        distinct = [row for row in rows.values() if row < pool_rows and texts[row]]
        # Unlike NumPy's generators, a hash gives the same order in every version.
        distinct.sort(key=lambda row: hashlib.blake2b(f"{seed} {keys[row]}".encode()).digest())
        return cls(list(texts), first, np.array(distinct, int))


def read_given(
    unlabeled: Any, labeled: Any, options: ReadOptions, classes: Collection[str]
) -> Given:
    """As in a run, the pool's own labels count if only some of its rows have one."""
    notes: list[str] = []
    if file := journal.find(labeled):  # Another session's classes are read as they were typed.
        classes = [*classes, *(own["name"] for own in journal.read(file).state.classes.values())]

    def read(source: Any, labels: Labels, options: ReadOptions = options) -> Rows:
        rows = tables.read(source, options, labels=labels, lists=True, ids=True, classes=classes)
        if rows.is_pair:
            raise JaxstError(
                f"{rows.name} has pairs of texts, but only single texts can be grouped and labeled "
                "here. Choose one column, or join both, with --text-column."
            )
        notes.extend(f"{rows.name}: {note}" for note in rows.notes)
        return rows

    pool, parts = None, []
    known = None if labeled is None else read(labeled, "required").without_blanks().labeled()
    if unlabeled is not None:
        pool = read(unlabeled, "optional" if known is None else "ignored")
        column = known and find_column(known.label_column, pool.unused)
        if column and not isinstance(unlabeled, Iterator):
            pool = read(unlabeled, "optional", dataclasses.replace(options, label_column=column))
        if len(pool) > MOST_ROWS:
            raise JaxstError(
                f"{pool.name} has {len(pool):,} rows, over the limit of {MOST_ROWS:,}. Take a "
                "random sample of them."
            )
        if not len(written := pool.without_blanks()):
            raise JaxstError(f"{pool.name} has no texts. Check the file, or set --text-column.")
        if len(written.unlabeled()):
            parts.append(written.labeled())
        else:
            notes.append(f"{pool.name}: every row has a label. As the pool, they go unused.")
    labels: dict[str, list[str]] = {}
    for rows in filter(None, [*parts, known]):
        check_class_names(rows.label_counts(), classes, rows.name)
        notes.extend(tables.summarize(rows).warnings())
        labels |= {
            str(t): own or [] for t, own in zip(rows.texts(), rows.label_lists(), strict=True)
        }
    return Given(pool, labels, list(dict.fromkeys(notes)))


def default_model(pool: Rows) -> tuple[str, list[str]]:
    """The encoder that a run would choose for these texts, and notes on that choice."""
    settings, notes = for_language(Inputs(None, pool.without_blanks(), None, ()))
    return settings.get("model", heads.SENTENCE_MODEL), notes


def rows_of(texts: Sequence[str], labels: Mapping[str, Any]) -> tuple[dict[int, Any], list[str]]:
    """Finds the row of each labeled text. Also returns the texts to add as new rows."""
    rows, added, found = dict[str, int](), list[str](), {}
    for row, text in enumerate(texts if labels else ()):
        rows.setdefault(tables.text_key(text), row)
    for text, label in labels.items():
        if (key := tables.text_key(text)) not in rows:
            rows[key] = len(texts) + len(added)
            added.append(text)
        found[rows[key]] = label
    return found, added
