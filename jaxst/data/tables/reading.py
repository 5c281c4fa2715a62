"""Reads a source's texts and labels: all at once for training, or in chunks for prediction."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from jaxst.data.cells import as_text, plain
from jaxst.data.columns import Roles, choose_roles
from jaxst.data.labels import label_key, spelling
from jaxst.data.limits import MAX_CLASSES, MAX_TEXT_CHARS
from jaxst.data.messages import Places, counted, listed, quoted
from jaxst.data.options import Labels, ReadOptions
from jaxst.data.records import SAMPLE_ROWS, Record, string_schema
from jaxst.data.sources import OpenedSource, open_source
from jaxst.data.tables.formulas import GUESS_COLUMN, restored
from jaxst.data.tables.rows import Rows, Texts, spool
from jaxst.errors import JaxstError

_CHUNK_ROWS = 4096
_CHUNK_CHARS = 1 << 24
_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a source.

    Attributes:
        texts: As in `Rows.texts`.
        columns: The source's own columns as read, each a list with a value for each text.
        notes: Messages about how the source was read, other than those of earlier chunks.
        schema: The types of `columns`, the same for every chunk.
        path: The source's file, if it has one.
    """

    texts: Texts
    columns: dict[str, list[object]]
    notes: tuple[str, ...]
    schema: pa.Schema
    path: Path | None = None


class _Row(NamedTuple):
    number: int
    record: Record
    texts: tuple[str, ...]


def read(
    source: Any,
    options: ReadOptions = _DEFAULTS,
    *,
    labels: Labels = "optional",
    trained: Roles | None = None,
) -> Rows:
    """Reads all of a source.

    Args:
        source: A path, a hub name, a DataFrame, a Dataset, a dict of columns, or a sequence of
            texts, dicts or tuples. 'NAME#PART' picks a sheet, split or nested task.
        options: Overrides for what is otherwise detected, such as the columns.
        labels: 'required' makes a source without labels an error, and 'ignored' reads none.
            A tuple of two is (text, label) if labels are required, and otherwise a pair of texts.
        trained: Columns to use if the source has them and `options` name none.

    Raises:
        JaxstError: If the source is unreadable or ambiguous, or is a file without rows.
    """
    with _open(source, options, labels, trained) as (opened, roles):
        names = ["text_a", "text_b"] if roles.pair else ["text"]
        schema = string_schema([*names, "label"])
        label_of = _LabelReader(opened, roles.label)
        batches = (
            pa.record_batch(
                [
                    *zip(*(row.texts for row in chunk), strict=True),
                    [label_of(row) for row in chunk],
                ],
                schema=schema,
            )
            for chunk in _chunks(opened, roles)
        )
        table = spool(batches, schema)
    if labels == "required" and table["label"].null_count == len(table):
        raise JaxstError(
            f"{opened.name}: every label in {quoted(roles.label or 'label')} is blank. "
            "Fill some in, or name another column with --label-column."
        )
    used = {*roles.text, roles.pair, roles.label}
    unused = [name for name in opened.records.schema.names if name not in used]
    columns = f"{roles}; not used: {listed(unused)}" if unused else str(roles)
    return Rows(table, opened.name, tuple(opened.records.notes), columns).with_usual_spellings()


def stream(
    source: Any, options: ReadOptions = _DEFAULTS, trained: Roles | None = None
) -> Iterator[Chunk]:
    """Reads a source's texts a chunk at a time, each with its own columns."""
    with _open(source, options, "ignored", trained) as (opened, roles):
        records, said = opened.records, 0
        for chunk in _chunks(opened, roles):
            texts: Any = [row.texts if roles.pair else row.texts[0] for row in chunk]
            columns = {
                name: [row.record.get(name) for row in chunk] for name in records.schema.names
            }
            yield Chunk(texts, columns, tuple(records.notes[said:]), records.schema, opened.path)
            said = len(records.notes)


@contextlib.contextmanager
def _open(
    source: Any, options: ReadOptions, labels: Labels, trained: Roles | None
) -> Iterator[tuple[OpenedSource, Roles]]:
    with open_source(source, options, labels) as opened:
        records = opened.records
        if GUESS_COLUMN in records.schema.names:
            records.rows = ({k: restored(v) for k, v in row.items()} for row in records.rows)
        sample = list(itertools.islice(records.rows, SAMPLE_ROWS))
        records.rows = itertools.chain(sample, records.rows)
        if sample and records.schema.names:
            yield opened, choose_roles(records, sample, options, labels, opened.name, trained)
        elif sample or opened.path or labels == "required":
            raise JaxstError(f"{opened.name} is empty: it has no rows of data. Add some texts.")
        else:
            yield opened, Roles(("text",))


def _chunks(source: OpenedSource, roles: Roles) -> Iterator[list[_Row]]:
    sides = [roles.text, (roles.pair,)] if roles.pair else [roles.text]
    blanks = Places("row")
    chunk: list[_Row] = []
    size = 0
    for number, record in enumerate(source.records.rows, 1):
        texts = tuple([_text(record, columns, source.name, number) for columns in sides])
        if not all(texts):
            blanks.add(number)
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
        chunk.append(_Row(number, record, texts))
        size += sum(map(len, texts))
    if blanks:
        source.records.notes.append(f"{counted(blanks.count, 'blank text')}: {blanks}.")
    if chunk:
        yield chunk


def _text(record: Record, columns: tuple[str, ...], name: str, number: int) -> str:
    parts = []
    for column in columns:
        cell = record.get(column)
        if not isinstance(cell, str) and isinstance(plain(cell), list | dict):
            raise JaxstError(
                f"{name}, row {number}: {quoted(column)} holds a list or an object, not a text. "
                "Name a column of strings with --text-column."
            )
        if part := as_text(cell):
            parts.append(part)
    text = " ".join(parts)
    if len(text) > MAX_TEXT_CHARS:
        raise JaxstError(
            f"{name}, row {number}: a text of {len(text):,} characters is over the limit of "
            f"{MAX_TEXT_CHARS:,}. Shorten or split it, and check for an unclosed quote."
        )
    return text


class _LabelReader:
    """Reads each row's label, and refuses as soon as there are too many classes."""

    def __init__(self, source: OpenedSource, column: str | None) -> None:
        self.name, self.column = source.name, column
        self.spellings: dict[str, str | None] = {}
        self.keys: set[str] = set()

    def __call__(self, row: _Row) -> str | None:
        if self.column is None:
            return None
        cell = plain(row.record.get(self.column))
        if isinstance(cell, list) and len(cell) <= 1:
            cell = cell[0] if cell else None
        if isinstance(cell, list | dict):
            raise JaxstError(
                f"{self.name}, row {row.number}: {quoted(self.column)} holds several values, but "
                "a text can have only one label. Keep one, or set --label-column."
            )
        text = as_text(cell)
        if text not in self.spellings:
            self.spellings[text] = spelling(text)
            self.keys.add(label_key(text))
            if len(self.keys) - ("" in self.keys) > MAX_CLASSES:
                raise JaxstError(
                    f"{self.name}: {quoted(self.column)} has more than the limit of "
                    f"{MAX_CLASSES:,} classes. Name the column of labels with --label-column."
                )
        return self.spellings[text]
