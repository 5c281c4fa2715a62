"""The argument of every format's `recognizes` and `read`."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from jaxst.data.formats._decoding import TextFile, text_file
from jaxst.data.options import Labels, ReadOptions


@dataclass(frozen=True)
class File:
    """A file on disk, and how the user asked for it to be read.

    Attributes:
        name: What messages call the file.
        magic: Its first 64 bytes.
        labels: Whether the caller requires, accepts or ignores labels.
    """

    path: Path
    name: str
    magic: bytes
    options: ReadOptions
    labels: Labels

    @property
    def extension(self) -> str:
        """The extension without that of the compression: '.csv' for 'Train.CSV.gz'."""
        return Path(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix

    @functools.cached_property
    def text(self) -> TextFile:
        return text_file(self.path, self.name, self.options.encoding)
