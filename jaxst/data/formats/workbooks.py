"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

import datetime
import zipfile
from typing import IO
from xml.etree import ElementTree

import python_calamine as calamine

from jaxst.data.cells import as_text
from jaxst.data.formats._decoding import explained_failures
from jaxst.data.formats._file import File
from jaxst.data.formats._grids import typed_records
from jaxst.data.formats._headers import named_header
from jaxst.data.messages import listed, quoted
from jaxst.data.options import ReadOptions
from jaxst.data.records import Records, choose_part

Sheet = list[list[object]]
Merge = tuple[int, int, int]  # A merged cell's first row, last row and first column.

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def recognizes(file: File) -> bool:
    """True for Office's old container, and for a zip archive that holds a workbook's parts."""
    if not file.magic.startswith(b"PK\x03\x04"):
        return file.magic.startswith(b"\xd0\xcf\x11\xe0")
    with explained_failures(file.name), file.path.open("rb") as raw:
        return not {"[Content_Types].xml", "mimetype"}.isdisjoint(zipfile.ZipFile(raw).namelist())


def read(file: File) -> Records:
    """Reads the sheet that `--part` names, or else the only visible sheet that holds a table."""
    options, name = file.options, file.name
    sheets, hidden = _load(file)
    candidates = list(sheets) if options.part else _likely_sheets(sheets, hidden, options)
    title = choose_part(candidates, options.part, "sheet", name)

    records = typed_records(sheets[title], options, name)
    records.part = title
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
    longer = [t for t in visible if len(sheets[t]) > longest and len(sheets[t][0]) > 1]
    return [title for title in visible if title in named + longer]


def _load(file: File) -> tuple[dict[str, Sheet], set[str]]:
    """Every sheet's cells, and the titles of the hidden sheets."""
    with explained_failures(file.name), file.path.open("rb") as raw:
        book = calamine.CalamineWorkbook.from_filelike(raw)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        hidden = {s.name for s in sheets if s.visible != calamine.SheetVisibleEnum.Visible}
        loaded = {s.name: book.get_sheet_by_name(s.name) for s in sheets}
        if zipfile.is_zipfile(raw) and (content := zipfile.Path(raw, "content.xml")).exists():
            merges = _ods_merges(content.open("rb"))
        else:
            merges = {title: _excel_merges(sheet) for title, sheet in loaded.items()}
        return {title: _cells(sheet, merges[title]) for title, sheet in loaded.items()}, hidden


def _excel_merges(sheet: calamine.CalamineSheet) -> list[Merge]:
    return [(top, bottom, left) for (top, left), (bottom, _) in sheet.merged_cell_ranges or ()]


def _ods_merges(content: IO[bytes]) -> dict[str, list[Merge]]:
    """Each sheet's merged cells, which calamine does not read from this format."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{what}", 1))

    merges: dict[str, list[Merge]] = {}
    found, row = [], 0
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_ODS_TABLE}table-row":
            column = 0
            for cell in element:
                if (height := count(cell, "rows-spanned")) > 1:
                    found.append((row, row + height - 1, column))
                column += count(cell, "columns-repeated")
            row += count(element, "rows-repeated")
            element.clear()
        elif element.tag == f"{_ODS_TABLE}table":
            merges[element.get(f"{_ODS_TABLE}name", "")], found, row = found, [], 0
    return merges


def _cells(sheet: calamine.CalamineSheet, merges: list[Merge]) -> Sheet:
    """The rows of `sheet`, without the blank columns on either side of the table."""
    rows = [list(map(_value, row)) for row in sheet.to_python(skip_empty_area=False)]
    for top, bottom, left in merges:
        # A label merged down over several rows belongs to each of them.
        for row in rows[top : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    used = [at for at, column in enumerate(zip(*rows, strict=True)) if set(column) != {None}]
    return [row[used[0] : used[-1] + 1] for row in rows] if used else []


def _value(cell: object) -> object:
    """Calamine gives '' for an empty cell and 7.0 for 7, and drops a time of midnight."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n") if cell.strip() else None
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _has_header(sheet: Sheet, options: ReadOptions) -> bool:
    return named_header([list(map(as_text, row)) for row in sheet[:200]], options) is not None
