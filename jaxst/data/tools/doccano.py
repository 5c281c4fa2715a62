"""doccano, which exports a zip archive with one file, or with a file for each annotator.

Its CSV joins a row's labels with '#'. Its JSON lists them, and writes an empty list for a text that
nobody has labeled yet.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from jaxst.data.cells import as_text, parsed
from jaxst.data.formats import File, read_file
from jaxst.data.names import SPLITS, name_key
from jaxst.data.records import Record, Records, infer_schema
from jaxst.data.tools._export import Export, Table, objects

_FILE_COLUMN = "annotator_file"
_SEPARATOR = re.compile(r"(?<=\S)#(?=[^#\s])")  # 'C#' is one label, and 'C##Java' is two.


def recognize(table: Table) -> Export | None:
    identifier, text = table.find("id"), table.find("text", "data")
    label = table.find("label", "labels") or table.find("cats", "annotations")
    if not (identifier and text and label):
        return None
    is_archive = _FILE_COLUMN in table.columns
    has_own_column = "Comments" in table.columns or table.find("annotation_approver")
    is_old = text == "data" and table.profile(text).is_prose
    if not (is_archive or has_own_column or is_old or _has_joined_labels(table.cells(label))):
        return None

    def votes(task: Sequence[Record], column: str) -> list[object]:
        cells = [row.get(column) for row in task]
        if column != label or table.options.label_separator:
            return [cell or None if isinstance(cell, list) else cell for cell in cells]
        return [vote for cell in cells for vote in _votes(cell)]

    return Export(
        "a doccano export",
        questions=[label],
        metadata=["Comments", "user", _FILE_COLUMN, *table.under("meta", "annotation_approver")],
        task=[identifier, text] if is_archive or "user" in table.columns else [],
        always_merged=is_archive,
        votes=votes,
    )


def read_annotators(files: Mapping[str, File]) -> Records | None:
    """Joins the files of an archive if each is one annotator's, and otherwise returns None."""
    stems = {name_key(PurePath(name).stem) for name in files}
    extensions = {file.extension for file in files.values()}
    if stems & SPLITS or len(extensions) > 1 or not extensions <= {".csv", ".json", ".jsonl"}:
        return None
    parts = {name: read_file(file) for name, file in files.items()}
    columns = [set(part.schema.names) for part in parts.values() if part.schema.names]
    if not all("id" in c and c & {"text", "data"} and c & {"label", "cats"} for c in columns):
        return None
    rows = [{**row, _FILE_COLUMN: name} for name, part in parts.items() for row in part.rows]
    tasks = {(as_text(row.get("id")), as_text(row.get("text", row.get("data")))) for row in rows}
    # Without doccano's own marks, only texts in common show that the files belong together.
    if not (len(tasks) < len(rows) or "unknown" in stems or all("Comments" in c for c in columns)):
        return None
    if all(as_text(row.get("id")).isdecimal() for row in rows):
        rows.sort(key=lambda row: int(as_text(row["id"])))
    return Records(infer_schema(rows), iter(rows), [n for p in parts.values() for n in p.notes])


def _votes(cell: object) -> list[object]:
    if annotations := objects(cell):  # Version 1.0 lists {label, user} for all annotators.
        users = {as_text(annotation.get("user")) for annotation in annotations}
        return [[a.get("label") for a in annotations if as_text(a.get("user")) == u] for u in users]
    value = parsed(cell)
    if isinstance(value, str):
        return [_SEPARATOR.split(value)]
    return [None if value == [] else value]


def _has_joined_labels(cells: list[object]) -> bool:
    """Whether some cell joins labels with '#' that also stand alone in other cells."""
    labels = {cell.strip() for cell in cells if isinstance(cell, str)}
    return any(
        len(pieces := _SEPARATOR.split(label)) > 1 and set(pieces) <= labels for label in labels
    )
