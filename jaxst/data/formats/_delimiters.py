"""Finds the character that separates the cells of a text file, if there is one."""

import csv
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxst.data.formats._headers import Grid, filled, named_header
from jaxst.data.names import USUAL_NAMES, name_key
from jaxst.data.options import ReadOptions
from jaxst.data.profiles import profile

Score = tuple[float, ...]

# From rarest to commonest in prose. The earlier delimiter wins a tie.
_DELIMITERS = "\t|;,"


class Layout(NamedTuple):
    """How the lines of a table split. `spaced` means that a space follows each delimiter."""

    delimiter: str
    width: int
    spaced: bool


def find_layout(head: Sequence[str], options: ReadOptions, expect_table: bool) -> Layout | None:
    """The layout of a file that begins with the lines `head`; None if it has one column.

    `csv.Sniffer` will not do: it takes the commas and apostrophes of prose for structure.
    """
    best: Layout | None = None
    best_score: Score = ()
    for delimiter in options.delimiter or _DELIMITERS:
        for grid in _splits(head, delimiter):
            found = _scored_layout(grid, delimiter, options, expect_table)
            if found and found[1] > best_score:
                best, best_score = found
    return best


def _splits(head: Sequence[str], delimiter: str) -> Iterator[Grid]:
    """Splits `head` as CSV, and also ignoring quotes if they may be ordinary characters."""
    grid = list(csv.reader(head, delimiter=delimiter))
    if any(f'{delimiter} "' in line for line in head):
        grid = _with_spaced_quotes(grid, head, delimiter)
    yield grid
    if delimiter == "\t" or not _quotes_balance(head, delimiter):
        yield list(csv.reader(head, delimiter=delimiter, quoting=csv.QUOTE_NONE))


def _scored_layout(
    grid: Grid, delimiter: str, options: ReadOptions, expect_table: bool
) -> tuple[Layout, Score] | None:
    """Scores one way to split the lines, or returns None if it does not give a table.

    Scores compare by the number of known column names, then by the share of rows with the right
    width, then by a preference for tabs, then by how short the first or last column is.
    """
    rows = [row for row in grid if len(row) > 1 and filled(row)]
    if not rows:
        return None
    header = None if options.header == "no" else named_header(grid, options)
    if header is not None and len(grid[header]) == 1:
        if not options.delimiter and _opens_one_column(grid, header):
            return None
        header = None
    first = rows[0] if header is None else grid[header]
    width = statistics.mode(map(len, rows)) if header is None else len(first)
    body = [row for row in grid[header or 0 :] if filled(row)]
    share = sum(len(row) == width for row in body) / len(body)
    if header is None:
        names = 0
        is_table = _is_unnamed_table(body, delimiter, width, expect_table)
    else:
        names = max(1, len(USUAL_NAMES & set(map(name_key, first))))
        signs = [expect_table, names > 1, header == 0 and (expect_table or names > 1), share > 0.5]
        is_table = sum(signs) >= 2 or share > 0.9
    if not is_table and not options.delimiter:
        return None
    spaced = any(first[1:]) and all(cell.startswith(" ") for cell in first[1:] if cell)
    shortest_edge = min(statistics.fmean(len(row[edge]) for row in rows) for edge in (0, -1))
    has_tabs = delimiter == "\t"
    return Layout(delimiter, width, spaced), (names, share, has_tabs, -shortest_edge)


def _with_spaced_quotes(grid: Grid, head: Sequence[str], delimiter: str) -> list[list[str]]:
    """Splits `a, "b, c"` into two cells if that makes the rows more alike."""
    skipped = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    spaced = [row[:1] + [f" {cell}" for cell in row[1:]] for row in skipped]
    return [list(row) for row in min(grid, spaced, key=lambda rows: len(set(map(len, rows))))]


def _quotes_balance(head: Sequence[str], delimiter: str) -> bool:
    try:
        for _ in csv.reader(head, delimiter=delimiter, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _opens_one_column(grid: Grid, header: int) -> bool:
    """Whether a line such as 'text' is the header of a single column, not a table's title."""
    below = grid[header + 1 :]
    rows = [row for row in below if filled(row)]
    return not rows or len(set(map(len, rows))) > 1 or not _has_key_column(rows)


def _is_unnamed_table(rows: Grid, delimiter: str, width: int, expect_table: bool) -> bool:
    """Whether rows without a header are a table, and not sentences that contain commas."""
    regular = [row for row in rows if len(row) == width]
    share = len(regular) / len(rows)
    spaced = sum(row[-1].startswith(" ") for row in regular)
    like_prose = delimiter in ",;" and spaced > len(regular) / 2
    if not expect_table:
        if delimiter == "\t":
            return share > 0.9 and len(regular) > 1
        return share == 1 and len(regular) > 3 and not like_prose and _has_key_column(regular)
    if like_prose:
        return share > 0.5 and _has_key_column(regular)
    return share > 0.5 or (len(regular) > 1 and _has_key_column(regular))


def _has_key_column(rows: Grid) -> bool:
    """Whether the first or last cells look like labels or row numbers."""
    edges = (profile(row[edge] for row in rows[len(rows) > 2 :]) for edge in (0, -1))
    return any(edge.has_few_values or edge.is_numeric for edge in edges)
