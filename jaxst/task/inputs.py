"""Reads a run's rows, and gives each its role: labeled, pool or test."""

import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Sequence
from os import PathLike
from typing import Any

from jaxst.config import DataConfig
from jaxst.data import paraphrases, tables
from jaxst.data.tables import ReadOptions, Roles, Rows
from jaxst.errors import JaxstError, suggest
from jaxst.task.classes import has_several_labels


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The rows without their blank texts, and what the user should know about them."""

    labeled: Rows | None
    pool: Rows | None
    test: Rows | None
    notes: tuple[str, ...]

    @property
    def parts(self) -> dict[str, Rows]:
        parts = {"labeled": self.labeled, "unlabeled": self.pool, "test": self.test}
        return {role: rows for role, rows in parts.items() if rows is not None}

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        return {role: rows.digest() for role, rows in self.parts.items()}

    @property
    def is_pair(self) -> bool:
        return any(rows.is_pair for rows in self.parts.values())

    @property
    def multi_label(self) -> bool:
        return self.labeled is not None and self.labeled.has_lists


def read_inputs(
    unlabeled: Any,
    labeled: Any,
    test: Any,
    options: DataConfig,
    weak_labels: Sequence[str] = (),
    multi_label: bool = False,
    merge: Callable[[Rows | None, list[str]], Rows] | None = None,
    none_class: str | None = None,
    classes: Collection[str] = (),
) -> Inputs:
    """Reads the sources. Rows of `labeled` with a blank label join the pool.

    Args:
      weak_labels: the columns to keep as weak labels.
      multi_label: whether the task is multi-label even if no labeled row has several labels.
      merge: adds an earlier run's labels to the labeled rows, and may add notes.
      none_class: the class of texts that have no other.
      classes: the classes, if they are known. No mark for "no label" is among the others.
    """
    notes: list[str] = []

    def read(source: Any, labels: Any, paraphrased: bool = False) -> Rows:
        names = {*(classes or (known.label_counts() if known else ())), *filter(None, [none_class])}
        rows = tables.read(
            source, options, labels=labels, lists=True, extra=weak_labels, ids=True, classes=names
        )
        notes.extend(f"{rows.name}: {note}" for note in rows.notes)
        notes.extend(tables.summarize(rows, none_class).warnings())
        if paraphrased and options.paraphrase_column:
            rows = paraphrases.attached(rows, source, options, options.paraphrase_column)
        if not len(rows := rows.without_blanks()):
            raise JaxstError(f"{rows.name} has no texts. Check the file, or set --text-column.")
        return dataclasses.replace(rows, notes=())

    def in_label_space(rows: Rows) -> Rows:
        """The first labeled rows decide whether the task is multi-label."""
        nonlocal multi_label
        multi_label = multi_label or (known is None and has_several_labels(rows))
        rows = rows if multi_label else rows.with_one_label()
        notes.extend(f"{rows.name}: {note}" for note in rows.notes)
        return dataclasses.replace(rows, notes=())

    known, pools = None, []
    one_source = unlabeled is None or _same_source(labeled, unlabeled)
    if merge:
        known = in_label_space(
            merge(None if labeled is None else read(labeled, "required"), notes)
        ).labeled()
    elif labeled is not None:
        rows = in_label_space(read(labeled, "required", paraphrased=one_source))
        known, pools = rows.labeled(), [rows.unlabeled()]
        if not len(known):
            raise JaxstError(f"{rows.name} has no labels. Set --label-column, or use --unlabeled.")
    if unlabeled is not None and (merge or not one_source):
        rows = read(unlabeled, "optional" if known is None else "ignored", paraphrased=True)
        if (count := len(rows.labeled())) == len(rows) and rows.labels_per_row().min() > 0:
            notes.append(f"{rows.name}: every row has a label. As the pool, they go unused.")
        elif count and (count := len((rows := in_label_space(rows)).labeled())):
            notes.append(f"{rows.name}: {count} rows have a label, and are the labeled rows.")
            known, rows = rows.labeled(), rows.unlabeled()
        pools.append(rows)
    if multi_label and known is None:
        raise JaxstError("A multi-label task needs labeled rows. Give some with --labeled.")
    if multi_label and known is not None and (count := int(sum(known.labels_per_row() == 0))):
        notes.append(
            f"{count} labeled rows have no class, and teach that. If nobody has labeled them, "
            "leave their cells blank."
        )
    held_out = None
    if test is not None:
        rows = read(test, "required")
        held_out = only_labeled(rows if multi_label else rows.with_one_label(), notes)

    _check_same_kind([rows for rows in (known, *pools, held_out) if rows is not None])
    _check_weak_columns(pools, weak_labels)
    pools = [rows.without_lists() for rows in pools if len(rows)]
    if options.paraphrase_column:
        known = None if known is None else paraphrases.detached(known)
        pools = [paraphrases.blank_if_missing(rows) for rows in pools]
    pool = _limited(tables.concat(pools), options.max_unlabeled, notes) if pools else None
    if pool is not None and (blanks := paraphrases.count_blanks(pool)):
        notes.append(f"{blanks} of the {len(pool)} unlabeled rows have no paraphrase.")
    for role, seen in (("labeled", known), ("unlabeled", pool)):
        if seen is not None and held_out is not None and (n := tables.overlap(seen, held_out)):
            notes.append(f"{n} of the {len(held_out)} test texts are also among the {role} rows.")
    return Inputs(known, pool, held_out, tuple(notes))


def _limited(pool: Rows, most: int | None, notes: list[str]) -> Rows:
    if most and len(pool) > most:
        notes.append(
            f"Using the first {most} of {len(pool)} unlabeled rows. "
            "If they are sorted, shuffle them first."
        )
    return pool.head(most or len(pool))


def _check_weak_columns(pools: list[Rows], columns: Sequence[str]) -> None:
    for column in columns:
        if pools and not any(column in rows.extras for rows in pools):
            others = suggest(column, pools[-1].unused) if pools[-1].unused else "Add one."
            raise JaxstError(f"{pools[-1].name} has no column {column!r} of weak labels. {others}")


def named_columns(options: ReadOptions) -> Roles:
    """The columns that the user chose by name. A position would not fit another file."""
    text, pair, label = options.text_column, options.pair_column, options.label_column
    if any(name.isdigit() for name in (*text, pair or "")):
        text, pair = (), None
    return Roles(text, pair, None if label is None or label.isdigit() else label)


def only_labeled(rows: Rows, notes: list[str]) -> Rows:
    """Keeps the rows that have a text and a label, and adds a note if it drops any."""
    labeled = rows.without_blanks().labeled()
    if not len(labeled):
        raise JaxstError(f"{rows.name} has no labels to score against. Set --label-column.")
    if len(labeled) < len(rows):
        notes.append(f"{rows.name}: {len(rows) - len(labeled)} incomplete rows are not scored.")
    return labeled


def _same_source(a: Any, b: Any) -> bool:
    are_paths = isinstance(a, str | PathLike) and isinstance(b, str | PathLike)
    return a is b or (are_paths and os.path.abspath(a) == os.path.abspath(b))


def _check_same_kind(parts: list[Rows]) -> None:
    kinds = {rows.is_pair: rows.name for rows in parts}
    if len(kinds) > 1:
        raise JaxstError(
            f"{kinds[True]} has pairs of texts, but {kinds[False]} has single texts. "
            "Give them the same columns, or set --text-column and --pair-column."
        )
