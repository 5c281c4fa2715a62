"""The apostrophe that keeps a spreadsheet from running a text as a formula."""

import re
from typing import Any

# Marks a table that jaxst wrote to be read back, and whose apostrophes are therefore its own.
GUESS_COLUMN = "model_guess"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)


def disarmed(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def restored(cell: Any) -> Any:
    """Undoes `disarmed`."""
    return cell[1:] if isinstance(cell, str) and cell and disarmed(cell[1:]) == cell else cell
