"""The argument of every format's `recognizes` and `read`."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from jaxst.data.formats._decoding import Location, TextFile, explained_failures, text_file
from jaxst.data.options import Labels, ReadOptions

_IGNORED = re.compile(r"\.|__MACOSX|(readme|license|thumbs|desktop)(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    """A file or folder, on disk or in an archive, and how the user asked for it to be read.

    Attributes:
        name: What messages call the file.
        labels: Whether the caller requires, accepts or ignores labels.
        notes: Messages about its encoding, once `text` has been read.
    """

    path: Location
    name: str
    options: ReadOptions
    labels: Labels
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def magic(self) -> bytes:
        """The first bytes."""
        with explained_failures(self.name), self.path.open("rb") as raw:
            return raw.read(64)

    @property
    def extension(self) -> str:
        """The extension without that of the compression: '.csv' for 'Train.CSV.gz'."""
        return Path(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix

    def entries(self) -> dict[str, "File"]:
        """What this folder holds, by name, apart from hidden files and documentation."""
        with explained_failures(self.name):
            names = sorted(path.name for path in self.path.iterdir())
        return {
            name: File(self.path / name, os.path.join(self.name, name), self.options, self.labels)
            for name in names
            if not _IGNORED.match(name)
        }

    @functools.cached_property
    def text(self) -> TextFile:
        text = text_file(self.path, self.name, self.options.encoding, not self.options.clean)
        self.notes.extend(text.notes)
        return text
