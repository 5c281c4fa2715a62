"""Opens a source of rows: a file, a folder, a pipe, a hub data set or a Python object."""

import contextlib
import dataclasses
import difflib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from jaxst.data.folders import read_path
from jaxst.data.formats import File, columnar
from jaxst.data.formats._decoding import explained_failures
from jaxst.data.formats.objects import item_records, mapping_records
from jaxst.data.options import Labels, ReadOptions
from jaxst.data.records import Records
from jaxst.data.spooling import temporary_space
from jaxst.errors import JaxstError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]*$", re.IGNORECASE)


class OpenedSource(NamedTuple):
    """A source's rows, its name for messages, and its file or folder if it has one."""

    records: Records
    name: str
    path: Path | None = None


@contextlib.contextmanager
def open_source(source: Any, options: ReadOptions, labels: Labels) -> Iterator[OpenedSource]:
    """Opens a path, a hub name or data in memory."""
    if not isinstance(source, str | os.PathLike):
        yield _in_memory(source, options, labels)
        return
    name = os.fspath(source)
    location, part = split_part(name)
    if part is not None:
        options = dataclasses.replace(options, part=part)
    path = Path(os.path.expanduser(location))
    with contextlib.ExitStack() as stack:
        if location == "-":
            name = "standard input"
            records = read_path(File(_copied(sys.stdin.buffer, stack), name, options, labels))
        elif location and os.path.exists(path):
            with explained_failures(location):
                is_pipe = not (path.is_file() or path.is_dir())
                stored = _copied(stack.enter_context(path.open("rb")), stack) if is_pipe else path
            records = read_path(File(stored, location, options, labels))
        elif isinstance(source, str) and is_hub_name(location):
            records = columnar.hub_records(location, options.part)
        else:
            raise _no_such_file(path, location)
        if part is not None and records.part is None:
            raise JaxstError(f"{location} has no sheets, splits or tasks. Leave out '#{part}'.")
        yield OpenedSource(records, name, path)


def split_part(name: str) -> tuple[str, str | None]:
    """Splits 'dev.json#sst2' into its location and part, unless a file has that very name."""
    location, _, part = name.rpartition("#")
    if not location or not part or os.path.exists(os.path.expanduser(name)):
        return name, None
    return location, part


def _in_memory(source: Any, options: ReadOptions, labels: Labels) -> OpenedSource:
    # These are slow to import, and `source` can be their type only if they are imported already.
    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("datasets")
    if pandas and isinstance(source, pandas.DataFrame):
        return OpenedSource(columnar.frame_records(source), "the DataFrame")
    if datasets and isinstance(
        source,
        datasets.Dataset
        | datasets.DatasetDict
        | datasets.IterableDataset
        | datasets.IterableDatasetDict,
    ):
        return OpenedSource(
            columnar.dataset_records(source, options.part, "the Dataset"), "the Dataset"
        )
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        table = pa.table(source)
        records = columnar.arrow_records(table.schema, table.to_batches(1024), "the table")
        return OpenedSource(records, "the table")
    if isinstance(source, Mapping):
        return OpenedSource(mapping_records(source, options.part, labels, "the dict"), "the dict")
    if isinstance(source, Iterable) and not isinstance(source, bytes | set | frozenset):
        items = source.to_pylist() if hasattr(source, "to_pylist") else list(source)
        return OpenedSource(item_records(lambda: items, labels, "the list"), "the list")
    raise JaxstError(
        f"Cannot read data from a {type(source).__name__}. "
        "Give a path, a list of texts or rows, a DataFrame or a Dataset."
    )


def _copied(pipe: BinaryIO, stack: contextlib.ExitStack) -> Path:
    """Copies a pipe to a temporary file, because detecting the format takes several passes."""
    with temporary_space():
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxst-"))) / "input"
        with path.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    return path


def is_hub_name(location: str) -> bool:
    """OWNER/NAME, unless an extension or a folder called OWNER shows that a path was meant."""
    if not _HUB_NAME.fullmatch(location) or _EXTENSION.search(location):
        return False
    return not os.path.exists(location.partition("/")[0])


def _no_such_file(path: Path, name: str) -> JaxstError:
    neighbors = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    if nearest := difflib.get_close_matches(path.name, neighbors, n=1, cutoff=0.7):
        hint = f"Did you mean {path.with_name(nearest[0])}?"
    elif "://" in name:
        hint = "Download it first, or name a hub data set as OWNER/NAME."
    elif " " in name and not path.suffix:
        hint = "To pass a text itself from Python, put it in a list."
    else:
        hint = "Check the path, or name a hub data set as OWNER/NAME."
    return JaxstError(f"{name[:300]}: no such file. {hint}")
