"""File formats, one module each. To add a format, write its module and list it in `FORMATS`.

Modules whose names start with an underscore hold what several formats share. `objects` and
`columnar` read Python objects, and the formats that parse into such objects call them.
"""

from typing import Protocol

from jaxst.data.formats import delimited, json_files, parquet, workbooks
from jaxst.data.formats._file import File
from jaxst.data.records import Records


class Format(Protocol):
    """The two functions that a format's module defines."""

    def recognizes(self, file: File) -> bool:
        """Whether the file is in this format, judged by its name or its first bytes."""

    def read(self, file: File) -> Records:
        """The file's rows."""


# The first format that recognizes a file reads it. `delimited` accepts any file, so it is last.
FORMATS: tuple[Format, ...] = (parquet, workbooks, json_files, delimited)

__all__ = ["FORMATS", "File", "Format"]
