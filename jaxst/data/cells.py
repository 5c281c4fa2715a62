"""Converts a cell of any type to a JSON value or to text."""

import ast
import contextlib
import datetime
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

_SURROGATE = re.compile("[\ud800-\udfff]")
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[-+]?\d[\d.]*|True|False|None"""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})\s++)++(?:{_ITEM})\s*\]")
_MISSING_OR_STRING = re.compile(rf"({_ITEM})|\bnan\b|<NA>")
# Python prints these wrappers around values: UUID('...'), np.str_('a'), array([...], dtype=object).
_WRAPPER = re.compile(r"(?<=[\s\[(])(?:UUID|np\.\w+|array)(?=\()|,\s*dtype=object(?=\))")


def plain(cell: Any) -> Any:
    """Converts `cell` to JSON's types. NaN and pandas' missing values become None."""
    if isinstance(cell, str):
        # Cutting a text in the middle of an emoji leaves a surrogate, which UTF-8 cannot encode.
        return str(cell) if cell.isascii() else _SURROGATE.sub("\ufffd", cell)
    if isinstance(cell, float):
        return float(cell) if math.isfinite(cell) else None
    if cell is None or isinstance(cell, int):
        return cell
    if isinstance(cell, np.generic | np.ndarray):
        return plain(cell.tolist())
    if isinstance(cell, Mapping):
        return {plain(str(key)): plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [plain(item) for item in cell]
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if type(cell).__name__ in ("NAType", "NaTType"):  # pandas, without importing it
        return None
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)


def as_text(cell: Any) -> str:
    """`cell` as NFC text with no-break spaces replaced, or '' if it is blank."""
    if type(cell) is str and cell.isascii():  # Most cells are, and need none of the steps below.
        return "" if cell.isspace() else cell
    cell = plain(cell)
    if isinstance(cell, str):
        return "" if cell.isspace() else unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


def parsed(cell: object) -> Any:
    """`plain(cell)`, but a list or dict that JSON, Python or NumPy printed is read back."""
    cell = plain(cell)
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{", "('")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return plain(json.loads(text, strict=False))
    # Python cannot read back the missing values that it prints.
    code = _MISSING_OR_STRING.sub(lambda match: match[1] or "None", text)
    if _NUMPY_LIST.fullmatch(code):  # ['a' 'b'] has no commas, so Python would read it as ['ab'].
        code = f"[{','.join(re.findall(_ITEM, code))}]"
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(_WRAPPER.sub("", code))
        return plain(sorted(value) if isinstance(value, set) else value)
    return cell


def is_blank(cell: Any) -> bool:
    """Whether a cell of a CSV file or a sheet shows nothing."""
    return not cell.strip() if isinstance(cell, str) else plain(cell) is None
