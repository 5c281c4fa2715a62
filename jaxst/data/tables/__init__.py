"""The one reader of users' data, and the writer of predictions.

A source becomes `Records` (`sources`, and one module for each format), its text and label columns
are chosen (`columns`), and `read` or `stream` returns them.
"""

from jaxst.data.tables.columns import Roles
from jaxst.data.tables.decoding import read_text
from jaxst.data.tables.formulas import GUESS_COLUMN
from jaxst.data.tables.labels import label_key, label_keys
from jaxst.data.tables.limits import MAX_CLASSES, MAX_LINE_CHARS, MAX_NESTING, MAX_TEXT_CHARS
from jaxst.data.tables.options import ReadOptions
from jaxst.data.tables.reading import Chunk, read, stream
from jaxst.data.tables.rows import Rows, concat
from jaxst.data.tables.summary import Summary, overlap, summarize
from jaxst.data.tables.writing import PredictionWriter, csv_lines, prediction_writer

__all__ = [
    "GUESS_COLUMN",
    "MAX_CLASSES",
    "MAX_LINE_CHARS",
    "MAX_NESTING",
    "MAX_TEXT_CHARS",
    "Chunk",
    "PredictionWriter",
    "ReadOptions",
    "Roles",
    "Rows",
    "Summary",
    "concat",
    "csv_lines",
    "label_key",
    "label_keys",
    "overlap",
    "prediction_writer",
    "read",
    "read_text",
    "stream",
    "summarize",
]
