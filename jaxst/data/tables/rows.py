"""Texts and labels as an Arrow table that need not fit in memory."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxst.data.labels import usual_spellings
from jaxst.data.messages import Places, quoted
from jaxst.data.spooling import spool
from jaxst.errors import JaxstError

Texts = list[str] | list[tuple[str, str]]

EXTRA = "extra:"  # begins the table's name for an extra column
LABEL_COLUMNS = pa.schema({"labels": pa.list_(pa.string()), "label": pa.string()})
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Rows:
    """The texts and labels of a source, in the source's order.

    Attributes:
        table: String columns 'text' (or 'text_a' and 'text_b') and 'label'. A blank text is the
            empty string, and a blank label is null. If `read` was asked for them, there are also
            'id', 'extra:NAME' for each extra column, and 'labels', which lists each row's labels.
            Beside 'labels', 'label' is null unless the row has exactly one.
        name: What messages call the source.
        notes: Messages about each guess that the reader made.
        columns: A description of the columns used, such as "text from 'body'".
        kept: The rows' numbers in the source, from 1. None if no row was left out.
        unused: The source's columns that gave neither a text nor a label.
        label_column: The source's name for its column of labels.
        id_column: The source's name for its column of ids, if one was read.
        merged: Whether rows on which several annotators labeled the same text were merged.
    """

    table: pa.Table
    name: str
    notes: tuple[str, ...] = ()
    columns: str = ""
    kept: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)
    unused: tuple[str, ...] = ()
    label_column: str = "label"
    id_column: str | None = None
    merged: bool = False

    @property
    def numbers(self) -> np.ndarray:
        """Each row's number in its source, from 1."""
        return np.arange(1, len(self) + 1) if self.kept is None else self.kept[: len(self)]

    @property
    def is_pair(self) -> bool:
        return "text_b" in self.table.column_names

    @property
    def text_columns(self) -> list[str]:
        return ["text_a", "text_b"] if self.is_pair else ["text"]

    @property
    def has_lists(self) -> bool:
        return "labels" in self.table.column_names

    @property
    def is_multi_label(self) -> bool:
        """Whether some row has several labels."""
        return bool((self.labels_per_row() > 1).any())

    @property
    def extras(self) -> list[str]:
        """The extra columns that were asked for and that the source has."""
        return [c.removeprefix(EXTRA) for c in self.table.column_names if c.startswith(EXTRA)]

    def __len__(self) -> int:
        return self.table.num_rows

    def texts(self, start: int = 0, stop: int | None = None) -> Texts:
        window = self.table[start:stop]
        columns = [window[name].to_pylist() for name in self.text_columns]
        return list(zip(*columns, strict=True)) if self.is_pair else columns[0]

    def each_text(self) -> Iterator[str | tuple[str, str]]:
        """`texts`, with only a batch of them in memory at a time."""
        for start in range(0, len(self), _BATCH_ROWS):
            yield from self.texts(start, start + _BATCH_ROWS)

    def spaced_texts(self, count: int = 500) -> Texts:
        """Up to `count` of the texts, evenly spaced."""
        return self.take(np.arange(0, len(self), -(-len(self) // count))).texts()

    def labels(self) -> list[str | None]:
        return self.table["label"].to_pylist()

    def label_lists(self) -> list[list[str] | None]:
        """Each row's labels: None if it is unlabeled, and [] if it was given no class."""
        if self.has_lists:
            return self.table["labels"].to_pylist()
        return [None if label is None else [label] for label in self.labels()]

    def labels_per_row(self) -> np.ndarray:
        """How many labels each row has, or -1 if it is unlabeled."""
        if self.has_lists:
            return pc.list_value_length(self.table["labels"]).fill_null(-1).to_numpy()
        return np.where(pc.is_valid(self.table["label"]), 1, -1)

    def extra(self, name: str) -> list[list[str | None] | None]:
        """Each row's values in an extra column: None if its cell is blank, and else a list."""
        return self._column(EXTRA + name)

    def ids(self) -> list[str | None]:
        """Each row's id in its source, or None if it has none."""
        return self._column("id")

    def label_counts(self) -> dict[str, int]:
        """How many rows have each label, in order of first appearance."""
        labels = pc.list_flatten(self.table["labels"]) if self.has_lists else self.table["label"]
        counts = pc.value_counts(labels).to_pylist()
        return {count["values"]: count["counts"] for count in counts if count["values"] is not None}

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self.table.to_batches(_BATCH_ROWS))

    def labeled(self) -> "Rows":
        """The rows that have a label, or a list of labels, even an empty one."""
        return self._where(lambda rows: pc.is_valid(rows["labels" if self.has_lists else "label"]))

    def unlabeled(self) -> "Rows":
        return self._where(lambda rows: pc.is_null(rows["labels" if self.has_lists else "label"]))

    def with_one_label(self) -> "Rows":
        """Drops the lists of labels. An empty list becomes unlabeled, and a longer one an error."""
        if not self.has_lists:
            return self
        counts, notes = self.labels_per_row(), self.notes
        if several := Places.of("row", self.numbers[counts > 1]):
            raise JaxstError(
                f"{self.name}, {several}: {quoted(self.label_column)} holds several labels, but "
                "this task has only one label per text. Keep one on each row, or train "
                "with --multi-label. If each cell is one class name, pass --label-separator none."
            )
        if empty := Places.of("row", self.numbers[counts == 0]):
            notes = (*notes, f"No class was chosen on {empty}: read as unlabeled.")
        return dataclasses.replace(self.without_lists(), notes=notes)

    def with_extra(self, name: str, cells: Sequence[Sequence[str | None] | None]) -> "Rows":
        table = self.without_extra(name).table
        column = pa.array(cells, pa.list_(pa.string()))
        return dataclasses.replace(self, table=table.append_column(EXTRA + name, column))

    def without_lists(self) -> "Rows":
        return dataclasses.replace(self, table=self.table.drop_columns(["labels"] * self.has_lists))

    def without_extra(self, name: str) -> "Rows":
        columns = [EXTRA + name] * (name in self.extras)
        return dataclasses.replace(self, table=self.table.drop_columns(columns))

    def without_blanks(self) -> "Rows":
        """Leaves out blank texts, and pairs of which either text is blank."""
        first, last = self.text_columns[0], self.text_columns[-1]
        return self._where(
            lambda rows: pc.and_(pc.not_equal(rows[first], ""), pc.not_equal(rows[last], ""))
        )

    def head(self, n: int) -> "Rows":
        return self if n >= len(self) else dataclasses.replace(self, table=self.table[:n])

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows at these indices, in this order, without copying the others."""
        # `Table.take` would first join the mapped chunks in memory.
        slices = [self.table.slice(row, 1) for row in rows.tolist()]
        table = pa.concat_tables(slices).combine_chunks() if slices else self.table[:0]
        return dataclasses.replace(self, table=table, kept=self.numbers[rows])

    def masked(self, keep: np.ndarray) -> "Rows":
        if keep.all():
            return self
        masks = np.split(keep, np.cumsum([len(batch) for batch in self.batches()])[:-1])
        table = spool(map(pa.RecordBatch.filter, self.batches(), masks), self.table.schema)
        return dataclasses.replace(self, table=table, kept=self.numbers[keep])

    def digest(self) -> str:
        """The SHA-256 of the texts, labels and extra columns, whatever format they came in."""
        digest = hashlib.sha256()
        for batch in self.batches():
            columns = [cells for name, cells in batch.to_pydict().items() if name != "id"]
            for row in zip(*columns, strict=True):
                digest.update(json.dumps(row).encode())
        return digest.hexdigest()

    def with_usual_spellings(self) -> "Rows":
        """Replaces each label with its commonest spelling."""
        return self.relabeled(usual_spellings(self.label_counts()))

    def relabeled(self, names: Mapping[str, str | None]) -> "Rows":
        """Replaces the labels in `names`, or removes those that map to None, and adds a note."""
        changed = [
            f"{quoted(old)} as {'no label' if new is None else quoted(new)}"
            for old, new in names.items()
            if old != new
        ]
        if not changed:
            return self

        @functools.cache
        def renamed(*labels: str) -> list[str] | None:
            return list(dict.fromkeys(filter(None, map(names.get, labels, labels)))) or None

        def batch(start: int) -> pa.RecordBatch:
            rows = dataclasses.replace(self, table=self.table.slice(start, _BATCH_ROWS))
            lists = [row and renamed(*row) for row in rows.label_lists()]
            return pa.record_batch([lists, single_labels(lists)], schema=LABEL_COLUMNS)

        new = spool(map(batch, range(0, len(self), _BATCH_ROWS)), LABEL_COLUMNS)
        table = self.table.drop_columns("label").append_column("label", new["label"])
        if self.has_lists:
            table = table.set_column(table.column_names.index("labels"), "labels", new["labels"])
        note = f"Read the label {', '.join(changed[:5])}{' and so on' * (len(changed) > 5)}."
        note += " To keep a class as typed, list it in --classes." * (None in names.values())
        return dataclasses.replace(self, table=table, notes=(*self.notes, note))

    def _column(self, name: str) -> list[Any]:
        has_column = name in self.table.column_names
        return self.table[name].to_pylist() if has_column else [None] * len(self)

    def _where(self, keep: Callable[[pa.RecordBatch], pa.Array]) -> "Rows":
        if all(keep(batch).false_count == 0 for batch in self.batches()):
            return self
        return self.masked(np.concatenate([np.asarray(keep(batch)) for batch in self.batches()]))


def single_labels(lists: Sequence[Sequence[str] | None]) -> list[str | None]:
    return [row[0] if row and len(row) == 1 else None for row in lists]


def concat(parts: Sequence[Rows]) -> Rows:
    """The rows of `parts`, one after another, without copying their texts."""
    parts = [part for part in parts if len(part)] or parts[:1]
    check_same_kind(parts)
    if len(parts) == 1:
        return parts[0]
    name = " and ".join(dict.fromkeys(part.name for part in parts))
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    table = pa.concat_tables((part.table for part in parts), promote_options="default")
    id_column = next(filter(None, (part.id_column for part in parts)), None)
    numbers = np.concatenate([part.numbers for part in parts])
    return Rows(table, name, notes, kept=numbers, id_column=id_column).with_usual_spellings()


def check_same_kind(parts: Sequence[Rows]) -> None:
    kinds = {rows.is_pair: rows.name for rows in parts}
    if len(kinds) > 1:
        raise JaxstError(
            f"{kinds[True]} has pairs of texts, but {kinds[False]} has single texts. "
            "Give them the same columns, or set --text-column and --pair-column."
        )
