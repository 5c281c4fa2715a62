"""Reads a source's texts and labels: all at once for training, or in chunks for prediction."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from jaxst.data import tools
from jaxst.data.answers import ClassFinder, answer_labels, is_sentence, unwrapped
from jaxst.data.cells import as_text, plain
from jaxst.data.columns import Roles, choose_roles, find_id
from jaxst.data.html import is_html, visible_text
from jaxst.data.labels import (
    cell_labels,
    cell_votes,
    label_key,
    label_keys,
    loose_key,
    usual_spellings,
)
from jaxst.data.limits import MAX_CLASSES, MAX_TEXT_CHARS
from jaxst.data.marks import no_label_marks
from jaxst.data.messages import Places, counted, listed, quoted
from jaxst.data.names import find_column
from jaxst.data.options import Labels, ReadOptions
from jaxst.data.profiles import has_letters
from jaxst.data.records import Record, repeats
from jaxst.data.sources import OpenedSource, open_source
from jaxst.data.spooling import spool
from jaxst.data.tables.formulas import GUESS_COLUMN, restored
from jaxst.data.tables.rows import EXTRA, LABEL_COLUMNS, Rows, Texts, single_labels
from jaxst.errors import JaxstError

_CHUNK_ROWS = 4096
_CHUNK_CHARS = 1 << 24
_DEFAULTS = ReadOptions()
_STRINGS = pa.list_(pa.string())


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
    lists: bool = False,
    extra: Sequence[str] = (),
    ids: bool = False,
    classes: Collection[str] = (),
    merged: bool = True,
) -> Rows:
    """Reads all of a source.

    Args:
        source: A path, a hub name, a DataFrame, a Dataset, a dict of columns, or a sequence of
            texts, dicts or tuples. 'NAME#PART' picks a sheet, split, nested task or zipped file.
        options: Overrides for what is otherwise detected, such as the columns.
        labels: 'required' makes a source without labels an error, and 'ignored' reads none.
            'sought' is like 'optional', but also takes columns of 0 and 1 for classes.
            A tuple of two is (text, label) if labels are required, and otherwise a pair of texts.
        trained: Columns to use if the source has them and `options` name none.
        lists: Whether to accept rows with several labels, which `Rows.label_lists` then gives.
        extra: More columns to keep for `Rows.extra`, such as weak labels, if the source has them.
            They are the text or the label only if `options` says so.
        ids: Whether to keep the source's column of ids for `Rows.ids`, if it has one.
        classes: The classes, if they are known. A label that is one of them is read as typed.
        merged: Whether annotators' rows of one text become one, if labels or votes are read.

    Raises:
        JaxstError: If the source is unreadable or ambiguous, or is a file without rows.
    """
    merged = merged and (labels != "ignored" or (bool(extra) and options.clean))
    with _open(source, options, labels, trained, merged, extra) as (opened, roles):
        id_column = find_id(opened.records, roles) if ids else None
        kept = {n: c for n in extra if (c := find_column(n, opened.records.schema.names))}
        if labels == "required":  # Trusted labels must not also count as a source's votes.
            kept = {name: column for name, column in kept.items() if column != roles.label}
        names = ["text_a", "text_b"] if roles.pair else ["text"]
        fields = dict.fromkeys(names + ["id"] * bool(id_column), pa.string())
        fields |= {EXTRA + name: _STRINGS for name in kept}
        schema = pa.schema([*fields.items(), *LABEL_COLUMNS])
        read_labels = _LabelReader(opened.name, roles.label, options, classes)

        def batch(chunk: list[_Row]) -> pa.RecordBatch:
            columns: list[Any] = list(zip(*(row.texts for row in chunk), strict=True))
            if id_column:
                columns.append([as_text(row.record.get(id_column)) or None for row in chunk])
            for column in kept.values():
                columns.append([cell_votes(row.record.get(column), options) for row in chunk])
            found = list(map(read_labels, chunk))
            return pa.record_batch([*columns, found, single_labels(found)], schema=schema)

        table = spool(map(batch, _chunks(opened, roles, options)), schema)
    opened.records.notes.extend(read_labels.notes)
    used = {*roles.text, roles.pair, roles.label, *kept.values()}
    unused = tuple(name for name in opened.records.schema.names if name not in used)
    rows = Rows(
        table,
        opened.name,
        tuple(opened.records.notes),
        columns=f"{roles}; not used: {listed(unused)}" if unused else str(roles),
        unused=unused,
        label_column=roles.label or "",
        id_column=id_column,
        merged=merged,
    )
    rows = _with_classes_only(rows, classes) if options.clean else rows
    if labels == "required" and not rows.label_counts():
        raise JaxstError(
            f"{opened.name}: every label in {quoted(roles.label or 'label')} is blank or a mark "
            "for no label. Fill some in, or name another column with --label-column."
        )
    return (rows if lists else rows.with_one_label()).with_usual_spellings()


def stream(
    source: Any,
    options: ReadOptions = _DEFAULTS,
    trained: Roles | None = None,
    *,
    merged: bool = False,
) -> Iterator[Chunk]:
    """Reads a source's texts a chunk at a time, each with its own columns.

    Pass `Rows.merged` as `merged` to get the same rows as an earlier `read` gave.
    """
    with _open(source, options, "ignored", trained, merged) as (opened, roles):
        records, said = opened.records, 0
        for chunk in _chunks(opened, roles, options):
            texts: Any = [row.texts if roles.pair else row.texts[0] for row in chunk]
            columns = {
                name: [row.record.get(name) for row in chunk] for name in records.schema.names
            }
            yield Chunk(texts, columns, tuple(records.notes[said:]), records.schema, opened.path)
            said = len(records.notes)


@contextlib.contextmanager
def _open(
    source: Any,
    options: ReadOptions,
    labels: Labels,
    trained: Roles | None,
    merged: bool,
    extra: Sequence[str] = (),
) -> Iterator[tuple[OpenedSource, Roles]]:
    with open_source(source, options, labels) as opened:
        records, columns = opened.records, opened.records.schema.names
        if GUESS_COLUMN in columns:
            records.rows = ({k: restored(v) for k, v in row.items()} for row in records.rows)
        has_trained_label = trained is not None and trained.label in columns
        wants_labels = labels in ("required", "sought") and not has_trained_label
        reserved = [column for name in extra if (column := find_column(name, columns))]
        export = tools.recognize(records, options, wants_labels, reserved)
        if (sample := records.sample()) and columns:
            if export.task:  # A text that each annotator repeats would look like a label.
                sample = list({export.task_key(r, at): r for at, r in enumerate(sample)}.values())
            roles = choose_roles(records, sample, options, labels, opened.name, trained, export)
            for column in columns:
                if (others := repeats(column, columns)) and column not in export.spread:
                    records.notes.append(
                        f"The column name {quoted(column)} is repeated. Only the first column has "
                        f"that name here; name the others as {listed(others)}."
                    )
            records.rows = tools.annotated(records, export, roles.label, options, merged, reserved)
            yield opened, roles
        elif sample or opened.path or labels == "required":
            raise JaxstError(f"{opened.name} is empty: it has no rows of data. Add some texts.")
        else:
            yield opened, Roles(("text",))


def _chunks(source: OpenedSource, roles: Roles, options: ReadOptions) -> Iterator[list[_Row]]:
    sides = [roles.text, (roles.pair,)] if roles.pair else [roles.text]
    blanks, pages = Places("row"), Places("row") if options.clean else None
    chunk: list[_Row] = []
    size = 0
    for number, record in enumerate(source.records.rows, 1):
        texts = tuple([_text(record, columns, source.name, number, pages) for columns in sides])
        if not all(texts):
            blanks.add(number)
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
        chunk.append(_Row(number, record, texts))
        size += sum(map(len, texts))
    if blanks:
        source.records.notes.append(f"{counted(blanks.count, 'blank text')}: {blanks}.")
    if pages:
        source.records.notes.append(f"Took the visible text of the HTML on {pages}. See --clean.")
    if chunk:
        yield chunk


def _text(
    record: Record, columns: tuple[str, ...], name: str, number: int, pages: Places | None
) -> str:
    """Joins a row's cells. HTML stays as typed, unless there are `pages` to count it in."""
    parts = []
    for column in columns:
        cell = record.get(column)
        if not isinstance(cell, str) and isinstance(plain(cell), list | dict):
            raise JaxstError(
                f"{name}, row {number}: {quoted(column)} holds a list or an object, not a text. "
                "Name a column of strings with --text-column."
            )
        part = as_text(cell)
        if pages is not None and "<" in part and is_html(part):
            part = as_text(visible_text(part))
            pages.add(number)
        if part:
            parts.append(part)
    text = " ".join(parts)
    if len(text) > MAX_TEXT_CHARS:
        raise JaxstError(
            f"{name}, row {number}: a text of {len(text):,} characters is over the limit of "
            f"{MAX_TEXT_CHARS:,}. Shorten or split it, and check for an unclosed quote."
        )
    return text


def _with_classes_only(rows: Rows, classes: Collection[str]) -> Rows:
    """Blanks the marks for no label, and maps sentences and look-alikes to their classes."""
    counts, known = rows.label_counts(), label_keys(classes)
    names: dict[str, str | None] = dict.fromkeys(no_label_marks(counts, classes, rows.name))
    short = {label: n for label, n in counts.items() if not (label in names or is_sentence(label))}
    usual = usual_spellings(short | dict.fromkeys(classes, len(rows) + 1), loose_key)
    found = list(dict.fromkeys(usual.values()))
    find = ClassFinder(found)
    for label in counts:
        if label in names or label_key(label) in known:
            continue
        if label in short:
            names[label] = usual[label] if has_letters(label) else label  # "(1)" may be -1.
        elif find.named_in(label):
            names[label] = None if (number := find(label)) is None else found[number]
    return rows.relabeled(names)


class _LabelReader:
    """Reads each row's labels, parsing each distinct cell once."""

    def __init__(
        self, name: str, column: str | None, options: ReadOptions, classes: Collection[str]
    ) -> None:
        self.name, self.column, self.options = name, column, options
        self.literal = label_keys([*classes, *options.no_label])
        self.known: dict[object, list[str] | None] = {}
        self.keys: set[str] = set()
        self.notes: list[str] = []

    def __call__(self, row: _Row) -> list[str] | None:
        if self.column is None:
            return None
        cell = row.record.get(self.column)
        key = cell if isinstance(cell, str) else (repr(cell := plain(cell)),)
        if key not in self.known:
            items = unwrapped(cell) if isinstance(cell, dict) else cell
            items = items if isinstance(items, list) else [items]
            if any(isinstance(item, list | dict) for item in items):
                raise JaxstError(
                    f"{self.name}, row {row.number}: {quoted(self.column)} holds objects or spans, "
                    "not class names. Name a column of labels with --label-column."
                )
            self.known[key] = found = answer_labels(cell, self.options, self.literal)
            self.keys |= label_keys(found or ())
            if found and not self.notes and found != cell_labels(cell, self.options):
                self.notes.append(
                    f"Read the label {quoted(as_text(cell))} as {listed(found)}, and others like "
                    "it. To keep a class as typed, list it in --classes."
                )
            if len(self.keys) > MAX_CLASSES:
                raise JaxstError(
                    f"{self.name}: {quoted(self.column)} has more than the limit of "
                    f"{MAX_CLASSES:,} classes. Name the column of labels with --label-column."
                )
        return self.known[key]
