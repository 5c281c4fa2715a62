"""Reads a folder or a zip archive: one data file, a file per annotator, or a folder per class."""

import dataclasses
import zipfile
from pathlib import Path, PurePath

from jaxst.data import journal
from jaxst.data.formats import File, columnar, read_file, workbooks
from jaxst.data.formats._decoding import explained_failures
from jaxst.data.records import Records, choose_part
from jaxst.data.tools import class_folders, doccano
from jaxst.errors import JaxstError


def read_path(file: File) -> Records:
    """Reads `file`, which may be a folder or a zip archive."""
    if found := journal.find(file.path):
        return journal.label_records(*journal.read(found)[:2])
    if file.path.is_dir():
        return _read_folder(file)
    if not file.magic.startswith(b"PK\x03\x04") or workbooks.recognizes(file):
        return read_file(file)
    if not isinstance(file.path, Path):
        raise JaxstError(f"{file.name} is an archive inside an archive. Unpack the outer one.")
    with explained_failures(file.name):
        root = zipfile.Path(file.path)
    return _read_folder(dataclasses.replace(file, path=root))


def _read_folder(folder: File) -> Records:
    path, entries = folder.path, folder.entries()
    if isinstance(path, Path) and entries.keys() & {"state.json", "dataset_dict.json"}:
        return columnar.saved_records(path, folder.options.part, folder.name)
    if class_folders.recognizes(folder):
        return class_folders.read(folder)
    if not entries or (
        isinstance(path, Path) and not any(e.path.is_dir() for e in entries.values())
    ):
        example = f", such as {next(iter(entries.values())).name}" if entries else ""
        raise JaxstError(f"{folder.name} is a folder, but not a data set. Name a file{example}.")
    if len(entries) == 1 and folder.options.part not in entries:
        return read_path(*entries.values())
    if folder.options.part is None and (merged := doccano.read_annotators(entries)):
        return merged
    names = {PurePath(name).stem: name for name in entries}
    wanted = names.get(folder.options.part or "", folder.options.part)
    part = choose_part(entries, wanted, "part", folder.name)
    chosen = dataclasses.replace(
        entries[part], options=dataclasses.replace(folder.options, part=None)
    )
    return dataclasses.replace(read_path(chosen), part=part)
