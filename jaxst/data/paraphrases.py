"""Keeps the user's paraphrases in a column of `Rows`, so that filtering keeps them aligned."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from jaxst.data.cells import as_text, plain
from jaxst.data.spooling import spool
from jaxst.data.tables import Chunk, ReadOptions, Rows, stream
from jaxst.data.templates import Text
from jaxst.errors import JaxstError, suggest

COLUMN = "paraphrase"
_SCHEMA = pa.schema({COLUMN: pa.string()})


def attached(rows: Rows, source: Any, options: ReadOptions, column: str) -> Rows:
    """Adds `column` of `source` to `rows`, which must be all of that source's rows."""

    def cells(chunk: Chunk) -> pa.RecordBatch:
        if column not in chunk.columns:
            raise JaxstError(
                f"{rows.name} has no column {column!r} for data.paraphrase_column. "
                f"{suggest(column, list(chunk.columns))}"
            )
        if any(isinstance(plain(cell), list | dict) for cell in chunk.columns[column]):
            raise JaxstError(
                f"{rows.name}: {column!r} holds lists or objects. Give each row one paraphrase."
            )
        texts = [as_text(cell) or None for cell in chunk.columns[column]]
        return pa.record_batch([texts], schema=_SCHEMA)

    table = spool(map(cells, stream(source, options, merged=rows.merged)), _SCHEMA)
    if len(table) != len(rows):
        raise JaxstError(
            f"{rows.name} gave other rows when it was read again for its paraphrases. "
            "Save it to a file first."
        )
    return _with_column(rows, table[COLUMN])


def detached(rows: Rows) -> Rows:
    return dataclasses.replace(rows, table=rows.table.drop_columns([COLUMN] * _has_column(rows)))


def blank_if_missing(rows: Rows) -> Rows:
    return rows if _has_column(rows) else _with_column(rows, pa.nulls(len(rows), pa.string()))


def count_blanks(rows: Rows) -> int:
    return rows.table[COLUMN].null_count if _has_column(rows) else 0


def preferred(rows: Rows, fallbacks: Iterable[Text]) -> Iterator[Text]:
    """Each row's paraphrase, or else its fallback. A pair's paraphrase is of its first text."""

    def given() -> Iterator[Text | None]:
        for batch in rows.batches() if _has_column(rows) else ():
            for row in batch.to_pylist():
                yield (row[COLUMN], row["text_b"]) if row[COLUMN] and rows.is_pair else row[COLUMN]

    endless = itertools.chain(given(), itertools.repeat(None))
    return (own or fallback for fallback, own in zip(fallbacks, endless, strict=False))


def _has_column(rows: Rows) -> bool:
    return COLUMN in rows.table.column_names


def _with_column(rows: Rows, values: pa.Array | pa.ChunkedArray) -> Rows:
    """Inserts the paraphrases before 'label', which `Rows` expects to be the last column."""
    table = rows.table.add_column(len(rows.text_columns), COLUMN, values)
    return dataclasses.replace(rows, table=table)
