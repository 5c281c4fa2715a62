"""Excel workbooks."""

import re
import warnings
from pathlib import Path
from typing import Any

from jaxst.data.cells import as_text, is_blank
from jaxst.data.formats._file import File
from jaxst.data.formats._grids import grid_records
from jaxst.data.formats._headers import named_header
from jaxst.data.messages import listed, quoted
from jaxst.data.options import ReadOptions
from jaxst.data.records import Records, choose_part, infer_schema
from jaxst.errors import JaxstError

Sheet = list[list[object]]

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def recognizes(file: File) -> bool:
    return file.magic.startswith(b"PK\x03\x04")


def read(file: File) -> Records:
    """Reads the sheet that `--part` names, or else the only visible sheet that holds a table."""
    options, name = file.options, file.name
    sheets, hidden = _load(file.path, name)
    candidates = list(sheets) if options.part else _likely_sheets(sheets, hidden, options)
    title = choose_part(candidates, options.part, "sheet", name)

    width = max(map(len, sheets[title]), default=0)
    lines = ((at, row + [None] * (width - len(row))) for at, row in enumerate(sheets[title], 1))
    records = grid_records(lines, options, name, width)
    rows = list(records.rows)
    if rows:
        records.schema = infer_schema([dict.fromkeys(records.schema.names), *rows])
    records.rows, records.part = iter(rows), title
    if options.part is None and (others := [t for t in sheets if t != title and sheets[t]]):
        records.notes.append(f"Read sheet {quoted(title)}, not {listed(others)}; see --part.")
    return records


def _likely_sheets(sheets: dict[str, Sheet], hidden: set[str], options: ReadOptions) -> list[str]:
    """The sheets that may hold the data: not empty, not hidden, and not a page of notes."""
    used = [title for title, rows in sheets.items() if rows]
    visible = [title for title in used if title not in hidden] or used or list(sheets)[:1]
    named = [title for title in visible if _has_header(sheets[title], options)]
    if not named:
        return visible
    # A sheet headed 'label, description' may be a legend, so keep any longer table as well.
    longest = max(len(sheets[title]) for title in named)
    longer = [t for t in visible if len(sheets[t]) > longest and max(map(len, sheets[t])) > 1]
    return [title for title in visible if title in named + longer]


def _load(path: Path, name: str) -> tuple[dict[str, Sheet], set[str]]:
    """Every sheet's cells, and the titles of the hidden sheets."""
    import openpyxl

    # Given a path, openpyxl would go by its extension.
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        try:
            book = openpyxl.load_workbook(file, data_only=True, keep_links=False)
        except MemoryError:
            raise
        except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through
            raise JaxstError(
                f"{name} is not an xlsx workbook, or is damaged ({error}). "
                "Unpack it if it is an archive, or save it again as xlsx or CSV."
            ) from None
    hidden = {sheet.title for sheet in book.worksheets if sheet.sheet_state != "visible"}
    return {sheet.title: _cells(sheet) for sheet in book.worksheets}, hidden


def _cells(sheet: Any) -> Sheet:
    """The rows of `sheet`, without the blank cells at their ends or the blank rows at its end."""
    # `iter_rows` would create every cell up to the furthest that was ever formatted.
    values = {at: cell.value for at, cell in sheet._cells.items() if not is_blank(cell.value)}
    last_row = max((row for row, _ in values), default=0)
    for merged in sheet.merged_cells.ranges:
        # A label merged down over several rows belongs to each of them.
        if (value := values.get((merged.min_row, merged.min_col))) is not None:
            for row in range(merged.min_row, min(merged.max_row, last_row) + 1):
                values[row, merged.min_col] = value
    first_column = min((column for _, column in values), default=1)
    rows: Sheet = [[] for _ in range(last_row)]
    for (row, column), value in sorted(values.items()):
        cells = rows[row - 1]
        cells += [None] * (column - first_column - len(cells)) + [_unescaped(value)]
    return rows


def _unescaped(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    return text.replace("\r\n", "\n")


def _has_header(sheet: Sheet, options: ReadOptions) -> bool:
    return named_header([list(map(as_text, row)) for row in sheet[:200]], options) is not None
