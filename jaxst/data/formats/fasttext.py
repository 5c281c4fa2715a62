"""fastText's training files: a text on each line, with `__label__NAME` before or after it."""

import csv
import dataclasses
import re

import pyarrow as pa

from jaxst.data.formats import delimited
from jaxst.data.formats._file import File
from jaxst.data.names import USUAL_NAMES, name_key
from jaxst.data.records import Record, Records

_LABEL = re.compile(r'(?<![^\s,;|"])__label__([^\s,;|"]+)(?:[,;|]| ,(?= ))?\s*', re.IGNORECASE)
_NOTE = "Read as fastText lines."


def recognizes(file: File) -> bool:
    """True if the first line starts with a label, or if most hold one and there is no header."""
    lines = _head(file)
    if not lines or file.options.delimiter or file.options.header == "yes":
        return False
    has_header = USUAL_NAMES & set(map(name_key, re.split(r"[,;|\t]", lines[0])))
    is_common = 2 * sum(bool(_LABEL.search(line)) for line in lines) > len(lines)
    return bool(_LABEL.match(lines[0])) or (is_common and not has_header)


def read(file: File) -> Records:
    labeled = list(filter(_LABEL.search, _head(file)))
    for delimiter in ",;|\t":
        rows = list(csv.reader(labeled, delimiter=delimiter))
        if len(set(map(len, rows))) == 1 and len(rows[0]) > 1:
            for position, column in enumerate(zip(*rows, strict=True)):
                if all(_LABEL.search(cell) and not _record(cell)["text"] for cell in column):
                    return _table(file, delimiter, position)
    schema = pa.schema([("text", pa.string()), ("label", pa.list_(pa.string()))])
    records = (_record(line) for line in file.text.lines() if line.strip())
    return Records(schema, records, [_NOTE], has_roles=True)


def _head(file: File) -> list[str]:
    return [line.strip() for line in file.text.head(1 << 16).split("\n") if line.strip()][:200]


def _record(line: str) -> Record:
    return {"text": _LABEL.sub("", line).strip(), "label": _LABEL.findall(line) or None}


def _table(file: File, delimiter: str, position: int) -> Records:
    """Reads lines that a CSV writer saved, with the labels in the column at `position`."""
    options = dataclasses.replace(file.options, delimiter=delimiter)
    records = delimited.read(dataclasses.replace(file, options=options))
    records.notes.insert(0, _NOTE)
    column = records.schema.names[position]
    rows = ({**row, "label": _record(str(row.get(column)))["label"]} for row in records.rows)
    schema = records.schema.set(position, pa.field("label", pa.list_(pa.string())))
    return dataclasses.replace(records, schema=schema, rows=rows)
