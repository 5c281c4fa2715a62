"""Finds the row at which a table starts, and whether that row is a header."""

import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from jaxst.data.messages import listed
from jaxst.data.names import IDENTIFIERS, LABEL_RANKS, TEXT_RANKS, USUAL_NAMES, name_key
from jaxst.data.options import ReadOptions
from jaxst.data.profiles import has_letters, profile, word_count
from jaxst.errors import JaxstError

Grid = Sequence[Sequence[str]]

_MOST_TITLE_ROWS = 30
_CERTAIN_NAMES = IDENTIFIERS | TEXT_RANKS[0] | LABEL_RANKS[0]  # these are rarely data values
_SURVEY_IDS = {"responseid", "respondentid"}
_SENTENCE_END = re.compile(r"[.!?。]$")


class TableStart(NamedTuple):
    """The index of a table's first row, and whether that row is a header."""

    row: int
    has_header: bool


def filled(row: Sequence[str]) -> int:
    """How many cells of `row` are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def find_start(grid: Grid, options: ReadOptions, name: str) -> TableStart:
    """Looks for a row of known column names, or else for a row unlike those below it."""
    first = next(index for index, row in enumerate(grid) if filled(row))
    if filled(max(grid, key=filled)) > 1:
        first = next(index for index, row in enumerate(grid) if filled(row) and not _is_remark(row))
    if options.header == "no":
        return TableStart(first, False)
    if (index := named_header(grid, options)) is not None:
        return TableStart(index, True)
    index = _below_titles(grid, first)
    if options.header == "yes":
        return TableStart(index, True)
    evidence = _header_evidence(grid[index], [row for row in grid[index + 1 :] if filled(row)])
    if evidence == 0 and filled(grid[index]) > 1:
        raise JaxstError(
            f"{name}: cannot tell whether the first row ({listed(grid[index])}) names the "
            "columns. Say so with --header yes or --header no."
        )
    if evidence > 0:
        return TableStart(index, True)
    set_apart = index > first and not filled(grid[index - 1])
    return TableStart(index if set_apart else first, False)


def named_header(grid: Grid, options: ReadOptions) -> int | None:
    """The index of the row with the most column names that are well known or in `options`."""
    for index, row in enumerate(grid[:_MOST_TITLE_ROWS]):
        # A survey's second and third header rows would score as well as its first.
        if filled(row) > 2 and _SURVEY_IDS.intersection(name_key(cell[:200]) for cell in row):
            return index
        if any(cell.lstrip().startswith('{"ImportId"') for cell in row):
            return max(index - 2, 0)
    told = [*options.columns, ",".join(options.text_column)]
    certain = _CERTAIN_NAMES | {name_key(name) for name in told if has_letters(name)}
    known = USUAL_NAMES | certain
    best, best_score, widest_above = None, (0, 0), 0
    for index, row in enumerate(grid[:_MOST_TITLE_ROWS]):
        is_first = widest_above == 0
        below = [other for other in grid[index + 1 :] if other != row]
        names = {at: cell for at, cell in enumerate(row) if name_key(cell[:200]) in known}
        if not (is_first and len(names) == filled(row)):
            # 'question' or 'review' is a label, not a name, if it comes again further down.
            names = {at: cell for at, cell in names.items() if not _recurs(cell, at, below)}
        score = (len(names), filled(row))
        if names and score > best_score:
            stands_out = filled(row) > widest_above or not filled(grid[index - 1])
            is_certain = any(name_key(cell) in certain for cell in names.values())
            if len(names) > 1 or (stands_out and _is_header(row, below, is_first, is_certain)):
                best, best_score = index, score
        if not _is_remark(row):
            widest_above = max(widest_above, filled(row))
    return best


def _is_header(row: Sequence[str], below: Grid, is_first: bool, is_certain: bool) -> bool:
    """Whether a row with only one known column name is a header, not a title or data."""
    below = [other for other in below if filled(other)]
    if filled(row) == 1:
        if is_first and len(row) == 1:
            return True
        return not below or statistics.median_low(map(filled, below)) == 1
    if is_certain or all(map(_is_name_like, filter(str.strip, row))):
        return True
    return is_first and _header_evidence(row, below) > 0


def _below_titles(grid: Grid, first: int) -> int:
    """The first row that is as wide as the table."""
    widths = [filled(row) for row in grid if filled(row)]
    usual = max(statistics.multimode(widths))
    for index, row in enumerate(grid[first:_MOST_TITLE_ROWS], first):
        # pandas and R leave the first header cell blank, above the row numbers.
        if filled(row) >= usual or (filled(row) == usual - 1 > 1 and not row[0].strip()):
            return index
    return first


def _header_evidence(row: Sequence[str], below: Grid) -> int:
    """Positive if `row` differs from the rows below as a header does, negative if it is alike."""
    if len(row) > 1 and list(row) == [str(position) for position in range(len(row))]:
        return 1  # pandas names unnamed columns 0, 1, 2, ...
    evidence = 0
    for position, cell in enumerate(cell.strip() for cell in row):
        if not cell:
            continue
        column = profile(other[position] for other in below if position < len(other))
        if column.is_numeric:
            evidence += 3 if has_letters(cell) else -2
        elif _recurs(cell, position, below):
            evidence -= 3
        elif column.has_few_values and column.count >= 5 * column.distinct:
            evidence += 1
        elif not _is_name_like(cell):
            evidence -= 1 if word_count(cell) <= 8 else 2  # a survey's header is a short question
        elif column.words >= 3 and word_count(cell) <= 1 < column.fewest_words:
            evidence += 1
    return evidence


def _recurs(cell: str, position: int, below: Grid) -> bool:
    value = cell.strip().casefold()
    return any(row[position].strip().casefold() == value for row in below if position < len(row))


def _is_remark(row: Sequence[str]) -> bool:
    return filled(row) == 1 and row[0].startswith("# ")


def _is_name_like(cell: str) -> bool:
    return word_count(cell[:200]) <= 3 and not _SENTENCE_END.search(cell.strip())
