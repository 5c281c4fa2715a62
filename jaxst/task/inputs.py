"""Reads a run's rows, and gives each its role: labeled, pool or test."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jaxst.config import DataConfig
from jaxst.data import paraphrases, tables
from jaxst.data.messages import counted
from jaxst.data.tables import GUESS_COLUMN, ReadOptions, Roles, Rows
from jaxst.data.tables.rows import check_same_kind
from jaxst.errors import JaxstError
from jaxst.store.sources import SourceRecord
from jaxst.task.classes import has_several_labels, only_labeled
from jaxst.task.filled_in import with_original_texts
from jaxst.task.reader import Reader, Source, each_source
from jaxst.task.voted_classes import check_weak_columns


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The rows without their blank texts, and what the user should know about them.

    `picked` marks the labeled rows that came with a model's guess, and so are no random sample.
    """

    labeled: Rows | None
    pool: Rows | None
    test: Rows | None
    notes: tuple[str, ...]
    sources: tuple[SourceRecord, ...] = ()
    picked: np.ndarray | None = None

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
    none_class: str | None = None,
    classes: Collection[str] = (),
    first_rules: bool = False,
) -> Inputs:
    """Reads the sources. Rows with a label are the labeled rows, and the others are the pool.

    Args:
      weak_labels: the columns to keep as weak labels.
      multi_label: whether the task is multi-label even if no labeled row has several labels.
      none_class: the class of texts that have no other.
      classes: the classes, if they are known. No mark for "no label" is among the others.
      first_rules: as in `RunRecord.has_first_rules`.
    """
    reader = Reader(options, weak_labels, none_class, classes)
    labeled = each_source(labeled)
    unlabeled = each_source(unlabeled, besides=labeled)
    sources = [reader.labeled(source, paraphrased=not unlabeled) for source in labeled]
    reader = reader.knowing(sources)
    columns = [source.rows.label_column for source in sources if not first_rules]
    pools = [reader.pool(source, columns if labeled else None) for source in unlabeled]
    originals = [pool.rows for pool in pools]
    sources = [s._replace(rows=with_original_texts(s.rows, originals)) for s in sources] + pools

    parts = [source.rows for source in sources if source.gives_labels]
    if parts and not multi_label:
        multi_label = has_several_labels(tables.concat(parts))
    sources = [in_label_space(source, multi_label, reader.notes) for source in sources]
    known = [(s, s.rows.labeled()) for s in sources if s.gives_labels]
    for source, rows in known:
        if source.role == "labeled" and not len(rows):
            raise JaxstError(f"{rows.name} has no labels. Set --label-column, or use --unlabeled.")
        if source.role == "unlabeled" and len(rows):
            reader.notes.append(
                f"{rows.name}: {len(rows)} rows have a label, and join the labeled rows."
            )
    rows_by_role = [rows for _, rows in known], [source.pool_rows for source in sources]
    return gathered(reader.knowing(sources), *rows_by_role, test, sources, multi_label, first_rules)


def gathered(
    reader: Reader,
    labeled: Sequence[Rows],
    pools: Sequence[Rows],
    test: Any,
    sources: Sequence[Source],
    multi_label: bool,
    first_rules: bool,
) -> Inputs:
    """Joins the rows of each role, and keeps the texts of `test` out of the others."""
    options, notes, held_out = reader.options, reader.notes, None
    if test is not None:
        sources = [*sources, scored := reader.test(test)]
        held_out = only_labeled(scored.rows if multi_label else scored.rows.with_one_label(), notes)
    check_same_kind([*labeled, *pools, *([held_out] if held_out else [])])
    check_weak_columns(pools, reader.weak_labels)
    labeled = [paraphrases.detached(rows) for rows in labeled if len(rows)]
    pools = [rows.without_lists() for rows in pools if len(rows)]
    if options.paraphrase_column:
        pools = [paraphrases.blank_if_missing(rows) for rows in pools]
    known, pool = (
        _apart_from(held_out, tables.concat(parts), role, notes, first_rules) if parts else None
        for role, parts in (("labeled", labeled), ("unlabeled", pools))
    )
    if multi_label and known is not None and (count := int(sum(known.labels_per_row() == 0))):
        notes.append(
            f"{count} labeled rows have no class, and teach that. If nobody has labeled them, "
            "leave their cells blank."
        )
    picked = None
    if GUESS_COLUMN not in reader.weak_labels:
        if known and GUESS_COLUMN in known.extras and not first_rules:
            picked = np.array(list(map(bool, known.extra(GUESS_COLUMN))))
        known, pool = (rows and rows.without_extra(GUESS_COLUMN) for rows in (known, pool))
    pool = pool and _limited(pool, options.max_unlabeled, notes)
    if pool is not None and (blanks := paraphrases.count_blanks(pool)):
        notes.append(f"{blanks} of the {len(pool)} unlabeled rows have no paraphrase.")
    records = () if first_rules else tuple(source.record() for source in sources)
    return Inputs(known, pool, held_out, tuple(notes), records, picked)


def in_label_space(source: Source, multi_label: bool, notes: list[str]) -> Source:
    """In a task with one label a text, a row with several is refused."""
    if multi_label or not source.gives_labels:
        return source
    rows = source.rows.with_one_label()
    notes.extend(f"{rows.name}: {note}" for note in rows.notes)
    return source._replace(rows=dataclasses.replace(rows, notes=()))


def _apart_from(
    test: Rows | None, rows: Rows, role: str, notes: list[str], first_rules: bool
) -> Rows:
    """Leaves out the rows whose text is a test text, ignoring case and spacing."""
    if test is None or not (is_test := tables.overlap(test, rows)).any():
        return rows
    shared = counted(int(is_test.sum()), f"{role} row")
    if first_rules:
        notes.append(
            f"This run began with {shared} that {test.name} has too, so its test scores are too "
            "high. Train again with a new --out."
        )
        return rows
    if is_test.all():
        raise JaxstError(
            f"Every {role} text in {rows.name} is also a test text, in {test.name}, and a model "
            "cannot be scored on rows that it trains on. Give --test other rows, or leave it out."
        )
    notes.append(f"{rows.name}: training leaves out {shared} that {test.name} has too.")
    return rows.masked(~is_test)


def _limited(pool: Rows, most: int | None, notes: list[str]) -> Rows:
    if most and len(pool) > most:
        notes.append(
            f"Using the first {most} of {len(pool)} unlabeled rows. "
            "If they are sorted, shuffle them first."
        )
    return pool.head(most or len(pool))


def named_columns(options: ReadOptions) -> Roles:
    """The columns that the user chose by name. A position would not fit another file."""
    text, pair, label = options.text_column, options.pair_column, options.label_column
    if any(name.isdigit() for name in (*text, pair or "")):
        text, pair = (), None
    return Roles(text, pair, None if label is None or label.isdigit() else label)
