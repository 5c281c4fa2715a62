"""A folder for each class with a file for each text, as scikit-learn's `load_files` reads.

This layout is not a table, so `jaxst.data.folders` calls it, and it is not in `TOOLS`.
"""

import re
from collections.abc import Iterator

from jaxst.data.formats import File
from jaxst.data.messages import listed
from jaxst.data.names import SPLITS, name_key
from jaxst.data.records import Record, Records, string_schema

_TEXT_EXTENSION = re.compile(r"(\.(txt|text|md|eml|\d+))?")
_UNLABELED = {"unlabeled", "unlabelled", "unsup"}


def recognizes(folder: File) -> bool:
    """True if `folder` has several folders that hold text files, and none is named as a split."""
    classes = _classes(folder)
    if len(classes) < 2 or SPLITS & set(map(name_key, classes)):
        return False
    return sum(any(map(_is_text, files.entries().values())) for files in classes.values()) > 1


def read(folder: File) -> Records:
    notes = ["Read as a folder for each class, with a file for each text."]
    classes = _classes(folder)
    skipped = [name for name in folder.entries() if name not in classes]

    def rows(directory: File, label: str | None) -> Iterator[Record]:
        for file in directory.entries().values():
            if file.path.is_dir():
                yield from rows(file, label)
            elif _is_text(file):
                yield {"text": file.text.read().strip("\n"), "label": label, "file": file.name}
                notes.extend(note for note in file.notes if note not in notes)
            else:
                skipped.append(file.path.name)

    def all_rows() -> Iterator[Record]:
        for name, directory in classes.items():
            yield from rows(directory, None if name_key(name) in _UNLABELED else name)
        if skipped:
            notes.append(
                f"Skipped {listed(skipped, 5)}: only text files in a class's folder are read."
            )

    return Records(string_schema(["text", "label", "file"]), all_rows(), notes, has_roles=True)


def _classes(folder: File) -> dict[str, File]:
    return {name: entry for name, entry in folder.entries().items() if entry.path.is_dir()}


def _is_text(file: File) -> bool:
    is_page = file.options.clean and file.extension in (".html", ".htm")
    return file.path.is_file() and (is_page or bool(_TEXT_EXTENSION.fullmatch(file.extension)))
