"""CSV, TSV, and plain text with one text per line."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any

from jaxst.data.formats._decoding import TextFile
from jaxst.data.formats._delimiters import Layout, find_layout
from jaxst.data.formats._file import File
from jaxst.data.formats._grids import Line, grid_records, without_trailing_blanks
from jaxst.data.limits import MAX_LINE_CHARS
from jaxst.data.options import ReadOptions
from jaxst.data.records import Records, string_schema
from jaxst.errors import JaxstError

_HEAD_LINES = 300
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
_ONE_COLUMN = Layout("\x1f", width=1, spaced=False)  # a delimiter that no text contains
_QUOTINGS: dict[str, dict[str, Any]] = {
    "csv": {},
    "backslash": {"escapechar": "\\", "doublequote": False},
    "none": {"quoting": csv.QUOTE_NONE},
}


def recognizes(file: File) -> bool:
    return True


def read(file: File) -> Records:
    """Reads a table, or one text per line if neither the extension nor the content shows one."""
    text, options = file.text, file.options
    expect_table = file.extension in (".csv", ".tsv", ".tab", ".psv", ".xls", ".xlsx")
    if options.delimiter == "none":
        return _line_records(text, options)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    head = list(itertools.islice(text.lines(), _HEAD_LINES))
    has_hint = bool(head and _EXCEL_HINT.fullmatch(head[0]))
    layout = find_layout(head[has_hint:], options, expect_table or has_hint)
    if layout is None and not expect_table:
        return _line_records(text, options)
    layout = layout or _ONE_COLUMN
    quoting = options.quoting or _find_quoting(text, layout)

    lines = itertools.islice(_parse(text, layout, quoting), has_hint, None)
    records = grid_records(lines, options, file.name)
    if quoting == "none" and options.quoting is None:
        records.notes.append("The quotes are not CSV quoting, so the texts keep them as typed.")
    if not expect_table and options.delimiter is None:
        records.notes.append(
            f"Split into columns at {layout.delimiter!r}. For one text a line: --delimiter none."
        )
    return records


def _line_records(file: TextFile, options: ReadOptions) -> Records:
    lines = (
        (number, [line.removesuffix("\n")] if line.strip() else [])
        for number, line in enumerate(file.lines(), 1)
    )
    first = next(iter(file.lines()), "").strip()
    is_header = options.header == "yes" or (options.header is None and first.casefold() == "text")
    body = itertools.islice(without_trailing_blanks(lines), is_header, None)
    rows = ({"text": cells[0] if cells else ""} for _, cells in body)
    notes = ["Skipped the first line, as a header. See --header."] if is_header else []
    return Records(string_schema(["text"]), rows, notes, has_roles=True)


def _parse(file: TextFile, layout: Layout, quoting: str) -> Iterator[Line]:
    reader = csv.reader(
        file.lines(),
        delimiter=layout.delimiter,
        skipinitialspace=layout.spaced,
        strict=True,
        **_QUOTINGS[quoting],
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise JaxstError(
            f"{file.name}, line {number}: a cell opens with a quote but does not end with one. "
            'Write a quote inside a quoted cell twice (""), or pass --quoting none to keep '
            "every quote as typed."
        ) from None


def _find_quoting(file: TextFile, layout: Layout) -> str:
    """Chooses 'csv', 'backslash' or 'none'.

    It reads the whole file, because one unpaired quote would merge all the rows after it.
    """
    has_tabs, is_csv = layout.delimiter == "\t", _parses(file, layout, "csv")
    if is_csv and not has_tabs:
        return "csv"
    quotes = _count_quotes(file, layout)
    if not quotes["opening"]:
        return "csv"  # No cell starts with a quote, so all three give the same cells.
    stray, quoted, uneven = quotes["stray"], quotes["quoted"], quotes["uneven"]
    # Texts seldom contain tabs, so a TSV line with the right number of cells is a whole row.
    if has_tabs and stray > quoted and not uneven and not quotes["doubled"]:
        return "none"
    if is_csv:
        return "csv"
    if quotes["backslashed"] and _parses(file, layout, "backslash"):
        return "backslash"
    is_literal = stray >= quoted + uneven and (not uneven or (has_tabs and stray > 2 * uneven))
    return "none" if is_literal else "csv"


def _count_quotes(file: TextFile, layout: Layout) -> collections.Counter[str]:
    """Classifies the lines that contain a quote, by splitting each at every delimiter.

    A line is 'uneven' if that gives the wrong number of cells, 'quoted' if some cell is then
    properly quoted, and 'stray' otherwise. The other three counts overlap with these.
    """
    counts: collections.Counter[str] = collections.Counter()
    for line in file.lines():
        if '"' not in line:
            continue
        cells = [cell.strip() for cell in line.split(layout.delimiter)]
        counts["opening"] += any(cell.startswith('"') for cell in cells)
        counts["doubled"] += '""' in line
        counts["backslashed"] += '\\"' in line
        if len(cells) != layout.width:
            counts["uneven"] += 1
        elif any(map(_QUOTED_CELL.fullmatch, cells)):
            counts["quoted"] += 1
        else:
            counts["stray"] += 1
    return counts


def _parses(file: TextFile, layout: Layout, quoting: str) -> bool:
    try:
        collections.deque(_parse(file, layout, quoting), maxlen=0)
    except JaxstError:
        return False
    return True
