"""Reads the labels that people typed into a run's tables as they were meant."""

import dataclasses
import re
from collections.abc import Collection, Sequence

import pyarrow as pa

from jaxst.data import tables
from jaxst.data.labels import spelling
from jaxst.data.tables import KEY_COLUMN, Rows
from jaxst.data.tables.rows import LABEL_COLUMNS, single_labels
from jaxst.data.templates import Text

Labels = Sequence[list[str] | None]


def rows_of(texts: Sequence[Text], labels: Labels, name: str, is_pair: bool) -> Rows:
    """Rows of exactly these texts and labels, in which nothing is detected or cleaned."""
    columns = dict.fromkeys(["text_a", "text_b"] if is_pair else ["text"], pa.string())
    schema = pa.schema([*columns.items(), *LABEL_COLUMNS])
    blank = Rows(
        pa.table([pa.nulls(len(texts), kind) for kind in schema.types], schema=schema), name
    )
    return with_labels(with_texts(blank, texts), labels)


def with_texts(rows: Rows, texts: Sequence[Sequence[str]]) -> Rows:
    sides = zip(*texts, strict=True) if rows.is_pair else [texts]
    return _replaced(rows, dict(zip(rows.text_columns, sides, strict=False)))


def with_labels(rows: Rows, labels: Labels) -> Rows:
    return _replaced(
        rows, {"label": single_labels(labels)} | ({"labels": labels} if rows.has_lists else {})
    )


def split_choices(rows: Rows, classes: Collection[str]) -> Rows:
    """Reads a label that joins `classes`, such as `billing | refund`, as several labels."""
    known = tables.label_keys(classes)
    pieces = {label: _pieces(label, known) for label in rows.label_counts()}
    if all(found == [label] for label, found in pieces.items()):
        return rows
    labels = [
        row and list({tables.label_key(p): p for label in row for p in pieces[label]}.values())
        for row in rows.label_lists()
    ]
    return with_labels(rows, labels).with_usual_spellings()


def with_original_texts(rows: Rows, originals: Sequence[Rows]) -> Rows:
    """Restores the texts whose characters a spreadsheet lost in saving, and drops their keys."""
    if KEY_COLUMN not in rows.extras:
        return rows
    texts, keys = rows.texts(), [cell[0] if cell else None for cell in rows.extra(KEY_COLUMN)]
    rows = rows.without_extra(KEY_COLUMN)
    # A row that was copied, or typed over, is a new text even though it has a key.
    own_keys = zip(keys, map(tables.text_key, texts), strict=True)
    intact = {key for key, own in own_keys if key == own}
    if not (changed := set(keys) - intact - {None}):
        return rows
    each_text = (text for part in originals for text in part.each_text())
    found = {key: text for text in each_text if (key := tables.text_key(text)) in changed}
    restored = [
        found[key] if key in found and _latin(found[key]) == _latin(text) else text
        for key, text in zip(keys, texts, strict=True)
    ]
    return with_texts(rows, restored)


def _pieces(label: str, known: set[str]) -> list[str]:
    if tables.label_key(label) in known:
        return [label]
    for separator in (*"|;,+&/", " and "):
        pieces = list(filter(None, map(spelling, label.split(separator))))
        are_known = [tables.label_key(piece) in known for piece in pieces]
        # `choose_from` shows the bar, so there a piece may also be a new class.
        if any(are_known) and (separator == "|" or all(are_known)):
            return pieces
    return [label]


def _latin(text: Sequence[str]) -> str:
    """The letters that every encoding and every format of a cell keeps."""
    return re.sub("[^A-Za-z]", "", "".join(text))


def _replaced(rows: Rows, columns: dict[str, Sequence[object]]) -> Rows:
    table = rows.table
    for name, cells in columns.items():
        at = table.schema.get_field_index(name)
        table = table.set_column(at, name, pa.array(cells, table[name].type))
    return dataclasses.replace(rows, table=table)
