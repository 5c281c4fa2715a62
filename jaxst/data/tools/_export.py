"""What a tool's module is given and what it returns, and helpers for nested rows."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxst.data.answers import unwrapped
from jaxst.data.cells import as_text, parsed
from jaxst.data.names import name_key
from jaxst.data.options import ReadOptions
from jaxst.data.profiles import Profile, profile
from jaxst.data.records import Record, Records


@dataclass(frozen=True)
class Table:
    """A table that some tool may have written.

    Attributes:
        sample: Its first rows. A tool that needs all of them calls `records.load()`.
        wants_labels: False for a pool, in which a column needs a label's name to give labels.
    """

    records: Records
    columns: list[str]
    sample: list[Record]
    options: ReadOptions
    wants_labels: bool

    def find(self, *names: str) -> str | None:
        """The first column that has one of these names, ignoring case and punctuation."""
        keys = set(map(name_key, names))
        return next((column for column in self.columns if name_key(column) in keys), None)

    def under(self, *names: str) -> list[str]:
        """The columns with these names, and their flattened keys such as 'data.text'."""
        return [column for column in self.columns if column.partition(".")[0] in names]

    def cells(self, column: str) -> list[object]:
        return [row.get(column) for row in self.sample]

    def profile(self, column: str) -> Profile:
        return profile(self.cells(column))


def cells(task: Sequence[Record], column: str) -> list[object]:
    """The usual votes: the cell of each row."""
    return [row.get(column) for row in task]


@dataclass(frozen=True)
class Export:
    """How to read one tool's table.

    Attributes:
        name: Completes the note "Read as ...".
        note: What else the user should know, in whole sentences.
        header_rows: The number of rows below the header that are not data.
        texts: Text columns to add, each with the function that takes it from a row.
        questions: What the annotators answered. If there is one, it is the label. If there are
            several, the user picks one. They need not be columns of the table.
        metadata: Columns that are the text or the label only if the user names them.
        spread: Repeated columns that `votes` reads as one.
        task: The columns in which the rows that annotate one text agree, such as its id.
        always_merged: Whether to merge a task's rows even when no labels are read.
        worker: The column that says who annotated a row.
        votes: Each annotator's answer, given a task's rows and the label column: a label, a list
            of labels, or None. It leaves out answers that were skipped, cancelled or rejected.
    """

    name: str
    note: str = ""
    header_rows: int = 0
    texts: Mapping[str, Callable[[Record], object]] = field(default_factory=dict)
    questions: Sequence[str] = ()
    metadata: Collection[str] = ()
    spread: Collection[str] = ()
    task: Sequence[str] = ()
    always_merged: bool = False
    worker: str | None = None
    votes: Callable[[Sequence[Record], str], list[object]] = cells

    def task_key(self, row: Record, number: int) -> Hashable:
        """Equal for the rows of one task. A row whose first such cell is blank stands alone."""
        key = tuple(as_text(row.get(column)) for column in self.task)
        return key if key[0] else number


def nested(row: Record, name: str) -> dict[str, Any]:
    """The object under `name`, whether it is a dict, printed in a cell, or flattened."""
    value, prefix = parsed(row.get(name)), f"{name}."
    flattened = {key.removeprefix(prefix): row[key] for key in row if key.startswith(prefix)}
    return (value if isinstance(value, dict) else {}) | flattened


def text_columns(table: Table, name: str) -> dict[str, Callable[[Record], object]]:
    """`Export.texts` for the keys of the object under `name`, as columns such as 'data.text'."""

    def getter(key: str) -> Callable[[Record], object]:
        return lambda row: nested(row, name).get(key)

    keys = distinct(key for row in table.sample for key in nested(row, name))
    return {f"{name}.{key}": getter(key) for key in keys}


def objects(cell: object) -> list[dict[str, Any]]:
    """The dicts in a list, which may be printed in a cell or stored as a dict of lists."""
    value = parsed(cell)
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=False)]
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def class_names(cell: object) -> object:
    """The classes in a list of objects such as {"name": "billing"}. Any other cell stays."""
    return list(map(unwrapped, objects(cell))) or cell


def word(cell: object) -> str:
    """A status or a flag, as lower-case text."""
    return as_text(cell).strip().casefold()


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
