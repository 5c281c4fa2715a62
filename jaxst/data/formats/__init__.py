"""File formats, one module each. To add a format, write its module and list it in `FORMATS`.

Modules whose names start with an underscore hold what several formats share. `objects` and
`columnar` read Python objects, and the formats that parse into such objects call them.
"""

import re
from typing import Protocol

from jaxst.data.formats import delimited, fasttext, json_files, parquet, rasa, workbooks
from jaxst.data.formats._file import File
from jaxst.data.records import Records
from jaxst.errors import JaxstError


class Format(Protocol):
    """The two functions that a format's module defines."""

    def recognizes(self, file: File) -> bool:
        """Whether the file is in this format, judged by its name or its first bytes."""

    def read(self, file: File) -> Records:
        """The file's rows."""


# The first format that recognizes a file reads it. `delimited` accepts any file, so it is last.
FORMATS: tuple[Format, ...] = (parquet, workbooks, rasa, json_files, fasttext, delimited)

_NOT_DATA = {
    rb"\x80[\x02-\x05]": "a pickle, which can run code when loaded. Save it as Parquet or CSV",
    rb"%PDF-": "a PDF. Put its texts in a CSV or text file",
    rb"\{\\rtf": "rich text. Save it as plain text",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
    rb"(?i)\s*<(!doctype html|\?xml)": "a web page or XML. Download or export the table as CSV",
}


def read_file(file: File) -> Records:
    """Reads a file with the first format that recognizes it."""
    for pattern, what in _NOT_DATA.items():
        if re.match(pattern, file.magic) and file.options.delimiter is None:
            raise JaxstError(f"{file.name} is {what}.")
    records = next(format_ for format_ in FORMATS if format_.recognizes(file)).read(file)
    records.notes[:0] = file.notes
    return records
