"""Turns rows of cells into records, skipping titles, units, totals and repeated headers."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from jaxst.data.cells import as_text, is_blank
from jaxst.data.formats._headers import Grid, filled, find_start
from jaxst.data.messages import Places, counted, listed, quoted
from jaxst.data.names import USUAL_NAMES, name_key
from jaxst.data.options import ReadOptions
from jaxst.data.profiles import has_letters, profile
from jaxst.data.records import (
    SAMPLE_ROWS,
    Record,
    Records,
    column_names,
    infer_schema,
    string_schema,
)
from jaxst.errors import JaxstError

Line = tuple[int, Sequence[object]]  # a row's line number in its file, and its cells

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def grid_records(
    lines: Iterable[Line], options: ReadOptions, name: str, width: int | None = None
) -> Records:
    """Reads the table in `lines`. `width` is its number of columns, by default the header's."""
    lines = itertools.dropwhile(lambda line: _is_empty(line[1]), lines)
    sample = list(itertools.islice(lines, SAMPLE_ROWS))
    if not sample:
        return Records(string_schema([]), iter([]))
    grid = [[as_text(cell) for cell in cells] for _, cells in sample]
    start, has_header = find_start(grid, options, name)

    notes = []
    if titles := [row for row in grid[:start] if filled(row)]:
        title = quoted(next(filter(None, titles[0])))
        notes.append(f"Skipped {counted(len(titles), 'row')} above the table, from {title}.")
    if width is None:
        used = max(map(_used_width, grid[start:]))
        width = min(used, len(grid[start])) if has_header else _commonest_width(grid[start:], used)
        width = used if _has_further_labels(grid[start + has_header :], width) else width
    header = [*grid[start], *[""] * width][:width] if has_header else [""] * width
    names = column_names(header)
    if not has_header:
        notes.append("Found no header, so the first row is data. If it is one, pass --header yes.")
    elif options.header is None and not USUAL_NAMES & set(map(name_key, names)):
        notes.append(f"Took {listed(names)} for column names. If they are data, pass --header no.")

    first = start + has_header
    if has_header and grid[first + 1 :] and _is_units(grid[first], grid[first + 1 :]):
        notes.append(f"Skipped the units on line {sample[first][0]}.")
        first += 1
    body: Iterable[Line] = itertools.chain(sample[first:], lines)
    if width == 1:
        body = without_trailing_blanks(body)
    else:
        body = _table_rows(body, sample[start][1] if has_header else None, width, notes)
        body = _without_totals(body, grid[first:], width, notes)
    return Records(string_schema(names), _records(body, names, name), notes, has_header)


def typed_records(rows: Sequence[Sequence[object]], options: ReadOptions, name: str) -> Records:
    """`grid_records` for a sheet or JSON arrays, whose cells may be numbers or dates."""
    records = grid_records(enumerate(rows, 1), options, name, max(map(len, rows), default=0))
    records.schema = infer_schema([dict.fromkeys(records.schema.names), *records.load()])
    return records


def without_trailing_blanks(lines: Iterable[Line]) -> Iterator[Line]:
    """Drops the empty rows at the end of a one-column table.

    Empty rows between texts stay as blank texts, so that predictions line up with the input.
    """
    blanks = 0
    for number, cells in lines:
        if _is_empty(cells) and list(cells) != [""]:  # [""] is an empty text, written as ""
            blanks += 1
            continue
        if blanks:
            yield from ((blank, ()) for blank in range(number - blanks, number))
            blanks = 0
        yield number, cells


def _table_rows(
    lines: Iterable[Line], header: Sequence[object] | None, width: int, notes: list[str]
) -> Iterator[Line]:
    """Leaves out empty rows and repeats of the header, and notes them."""
    empty, repeated, short = Places("line"), Places("line"), Places("line")
    is_interrupted = False
    for number, cells in lines:
        if _is_empty(cells):
            empty.add(number)
        elif cells == header:
            repeated.add(number)
        else:
            is_interrupted = bool(empty)
            if len(cells) < width:
                short.add(number)
            yield number, cells
    if is_interrupted:
        notes.append(f"Skipped empty rows ({empty}).")
    if repeated:
        notes.append(f"Skipped repeats of the header ({repeated}).")
    if short:
        notes.append(f"Fewer than {width} cells on {short}; the missing ones count as blank.")


def _without_totals(
    lines: Iterable[Line], sample: Grid, width: int, notes: list[str]
) -> Iterator[Line]:
    last = None
    for line in lines:
        if last:
            yield last
        last = line
    if last and _is_totals(list(map(as_text, last[1])), sample, width):
        notes.append(f"Skipped the totals on line {last[0]}.")
    elif last:
        yield last


def _records(lines: Iterable[Line], names: list[str], name: str) -> Iterator[Record]:
    for number, cells in lines:
        if len(cells) > len(names) and not _is_empty(cells[len(names) :]):
            raise JaxstError(
                f"{name}, line {number}: {_used_width(cells)} cells, but the table has "
                f"{counted(len(names), 'column')}. Put double quotes around a text that holds the "
                "separator, or set --delimiter ('none' for one text a line)."
            )
        yield dict(zip(names, cells, strict=False))


def _is_empty(cells: Sequence[object]) -> bool:
    return not cells or (is_blank(cells[0]) and all(map(is_blank, cells)))


def _used_width(cells: Sequence[object]) -> int:
    return max((at for at, cell in enumerate(cells, 1) if not is_blank(cell)), default=0)


def _commonest_width(grid: Grid, used: int) -> int:
    widths = [len(row) for row in grid if filled(row) > 1] or [used]
    return min(used, max(sorted(set(widths)), key=widths.count))


def _has_further_labels(grid: Grid, width: int) -> bool:
    """Whether the rows of over `width` cells go on with more classes after their label."""
    longer = [row[width - 1 :] for row in grid if _used_width(row) > width]
    labels = {row[width - 1] for row in grid if _used_width(row) == width}
    further = {cell for _, *cells in longer for cell in cells}
    return bool(labels & further) and {row[0] for row in longer} <= labels | further


def _is_units(row: Sequence[str], below: Grid) -> bool:
    """Whether `row` holds only units such as 'kg' or '-', each above a column of numbers."""
    marks = {position: cell for position, cell in enumerate(row) if cell}
    if not marks or any(len(mark) > 12 or re.search(r"\d", mark) for mark in marks.values()):
        return False
    columns = [profile(_column(below, position)) for position in range(len(row))]
    return all(columns[at].is_numeric for at in marks) and any(c.is_prose for c in columns)


def _is_totals(row: Sequence[str], sample: Grid, width: int) -> bool:
    (_, title), *sums = ((position, cell.strip()) for position, cell in enumerate(row) if cell)
    if not _TOTAL.fullmatch(title) or any(has_letters(cell) for _, cell in sums):
        return False
    # 'Total,1' is a text and its label if 1 is a label elsewhere.
    others = [other for other in sample if other != row]
    return filled(row) < width or any(cell not in _column(others, at) for at, cell in sums)


def _column(grid: Grid, position: int) -> list[str]:
    return [row[position] for row in grid if position < len(row)]
