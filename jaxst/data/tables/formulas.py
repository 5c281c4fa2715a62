"""Escapes cells with an apostrophe, so that a spreadsheet does not run them as formulas."""

import re
from typing import Any

# A table with this column was written by jaxst, so its apostrophes are removed on reading.
GUESS_COLUMN = "model_guess"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)


def disarmed(text: str) -> str:
    """Prefixes an apostrophe to a text that a spreadsheet would run, such as '=1+1'."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def restored(cell: Any) -> Any:
    """Undoes `disarmed`."""
    return cell[1:] if isinstance(cell, str) and cell and disarmed(cell[1:]) == cell else cell
