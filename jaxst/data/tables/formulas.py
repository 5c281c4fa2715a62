"""Makes cells safe to open: a spreadsheet runs no formula, and a terminal no control code."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxst.data.cells import plain

# A table with this column was written by jaxst, so its apostrophes are removed on reading.
GUESS_COLUMN = "model_guess"
# In a table to fill in, this column identifies a text even if saving the table garbles it.
KEY_COLUMN = "text_key"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)
# Unicode has a visible symbol for each ASCII control character, such as U+241B for escape.
_SYMBOLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"} | {127: 0x2421}
_CONTROLS = {symbol: code for code, symbol in _SYMBOLS.items()}
_VISIBLE = _SYMBOLS | dict.fromkeys(range(0x80, 0xA0), 0xFFFD)


def visible(text: str) -> str:
    """`text` with a symbol in place of each control character, other than tabs and line breaks."""
    return text.translate(_VISIBLE)


def disarmed(text: str) -> str:
    """Prefixes an apostrophe to a text that a spreadsheet would run, such as '=1+1'."""
    text = visible(text)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def restored(cell: Any) -> Any:
    """Undoes `disarmed`."""
    if not isinstance(cell, str):
        return cell
    return (cell[1:] if cell and disarmed(cell[1:]) == cell else cell).translate(_CONTROLS)


def csv_lines(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Each row as a line of CSV that is safe to open in a spreadsheet."""
    for row in rows:
        csv.writer(line := io.StringIO()).writerow(map(spreadsheet_cell, row))
        yield line.getvalue()


def as_string(cell: Any) -> str | None:
    cell = plain(cell)
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def spreadsheet_cell(cell: Any) -> str:
    return disarmed(as_string(cell) or "")
