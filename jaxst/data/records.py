"""`Records`, the table that every format returns, and helpers to build one."""

import collections
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from jaxst.data.cells import as_text
from jaxst.data.messages import listed, quoted
from jaxst.data.names import name_key
from jaxst.errors import JaxstError, suggest

Record = Mapping[str, object]

SAMPLE_ROWS = 2000


@dataclass
class Records:
    """A table whose columns have no roles yet.

    Attributes:
        schema: The columns, with types that hold every row's values.
        rows: An iterator, so it can be read only once. A row may lack some columns.
        notes: Messages about how the source was read. Reading `rows` may add more.
        has_header: False if the columns are known by position only.
        has_roles: True if the reader itself named the columns 'text' and 'label', as for a list.
        part: The sheet, split or task that was read, if the source has such parts.
    """

    schema: pa.Schema
    rows: Iterator[Record]
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    has_roles: bool = False
    part: str | None = None

    def sample(self) -> list[Record]:
        """The first rows, which stay in `rows`."""
        sample = list(itertools.islice(self.rows, SAMPLE_ROWS))
        self.rows = itertools.chain(sample, self.rows)
        return sample

    def load(self) -> list[Record]:
        """All the rows, which stay in `rows`."""
        rows = list(self.rows)
        self.rows = iter(rows)
        return rows


def string_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def infer_schema(rows: Iterable[Record]) -> pa.Schema:
    """The columns of `rows` with Arrow types. Mixed or nested values are typed as strings."""
    types: dict[str, set[type]] = collections.defaultdict(set)
    for row in rows:
        for name, cell in row.items():
            is_huge = isinstance(cell, int) and abs(cell) >= 2**63
            types[name].add(str if is_huge else type(cell))
    return pa.schema([(name, _arrow_type(found - {type(None)})) for name, found in types.items()])


def _arrow_type(types: set[type]) -> pa.DataType:
    if types == {bool}:
        return pa.bool_()
    if types == {int}:
        return pa.int64()
    return pa.float64() if types in ({float}, {int, float}) else pa.string()


def column_names(cells: Iterable[Any]) -> list[str]:
    """A distinct name for each cell of a header, blank and repeated cells included."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = as_text(cell).replace("\ufeff", "").strip() or f"column_{position}"
        while name in names:
            name += "_"  # keeps its `name_key`, so that a repeated 'text' counts as ambiguous
        names[name] = None
    return list(names)


def repeats(column: str, columns: Iterable[str]) -> list[str]:
    """The names that `column_names` gave to later columns with the same name as `column`."""
    return [other for other in columns if other != column and other.rstrip("_") == column]


def choose_part(parts: Collection[str], wanted: str | None, kind: str, name: str) -> str:
    """The sheet, split or task that the user asked for, or the only one."""
    if wanted is None:
        if len(parts) == 1:
            return next(iter(parts))
        raise JaxstError(
            f"{name} holds several {kind}s: {listed(parts)}. "
            f"Name one with --part, or as '{name}#{next(iter(parts))}'."
        )
    if wanted in parts:
        return wanted
    for part in parts:
        if name_key(part) == name_key(wanted):
            return part
    raise JaxstError(f"{name} has no {kind} {quoted(wanted)}. {suggest(wanted, parts)}")
