"""Reads users' texts and labels.

The rest of jaxst imports these names from here, whichever module of `jaxst.data` defines them.
"""

from jaxst.data.columns import Roles
from jaxst.data.formats._decoding import read_text
from jaxst.data.labels import label_key, label_keys
from jaxst.data.limits import MAX_CLASSES, MAX_LINE_CHARS, MAX_NESTING, MAX_TEXT_CHARS
from jaxst.data.options import ReadOptions
from jaxst.data.tables.formulas import GUESS_COLUMN, KEY_COLUMN, csv_lines
from jaxst.data.tables.reading import Chunk, read, stream
from jaxst.data.tables.rows import Rows, concat
from jaxst.data.tables.summary import DataSummary, overlap, summarize, text_key

__all__ = [
    "GUESS_COLUMN",
    "KEY_COLUMN",
    "MAX_CLASSES",
    "MAX_LINE_CHARS",
    "MAX_NESTING",
    "MAX_TEXT_CHARS",
    "Chunk",
    "DataSummary",
    "ReadOptions",
    "Roles",
    "Rows",
    "concat",
    "csv_lines",
    "label_key",
    "label_keys",
    "overlap",
    "read",
    "read_text",
    "stream",
    "summarize",
    "text_key",
]
