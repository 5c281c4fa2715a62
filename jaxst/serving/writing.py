"""Writes predictions next to the input's columns, as JSON Lines, CSV, TSV or Parquet."""

import contextlib
import csv
import functools
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa

from jaxst.common.atomic import replacing
from jaxst.data.cells import plain
from jaxst.data.sources import split_part
from jaxst.data.tables.formulas import as_string, spreadsheet_cell
from jaxst.data.tables.reading import Chunk
from jaxst.errors import JaxstError
from jaxst.serving.unedited import are_unedited_predictions

Probabilities: TypeAlias = pa.FixedSizeListArray  # Numerals, and a null row for a blank text.
Columns = Mapping[str, Sequence[Any]]

# Parquet needs a type even for a chunk in which every cell is empty.
_NUMBER_COLUMNS = {"unfamiliarity": pa.float64()}
# No cell holds a control character, because `disarmed` replaces them.
_PLACEHOLDER = "\x01"


class PredictionWriter:
    """Writes one row for each row of input. Made by `prediction_writer`."""

    def __init__(
        self, file: IO[Any], classes: Sequence[str], path: Path | None, lists: bool
    ) -> None:
        self.file, self.classes, self.path = file, [str(name) for name in classes], path
        self.lists = lists

    def write(
        self,
        chunk: Chunk,
        labels: Sequence[str | list[str] | None],
        probabilities: np.ndarray,
        extra: Columns | None = None,
    ) -> None:
        """Appends `chunk` with its predictions. A row of NaN, for a blank text, is left empty.

        The `extra` columns go after the label and the probabilities.
        """
        probabilities = np.asarray(probabilities)
        expected = (len(chunk.texts), len(self.classes))
        if len(labels) != len(chunk.texts) or probabilities.shape != expected:
            raise ValueError(f"Expected a label for each text, and probabilities of {expected}.")
        _refuse_to_overwrite(chunk.path, self.path)
        # Convert through strings, so that float32's 0.1 is not written as 0.10000000149.
        numerals = pa.array(probabilities.ravel()).cast(pa.string())
        missing = pa.array(np.isnan(probabilities).any(axis=1))
        rows = pa.FixedSizeListArray.from_arrays(numerals, len(self.classes), mask=missing)
        with _explained_failures(self.path):
            self._write(chunk, plain(list(labels)), rows, extra or {})

    def close(self) -> None:
        self.file.flush()

    def _write(
        self, chunk: Chunk, labels: list[Any], probabilities: Probabilities, extra: Columns
    ) -> None:
        raise NotImplementedError

    def _numbers(self, probabilities: Probabilities) -> tuple[np.ndarray, np.ndarray]:
        """Float64 [texts, classes], and a mask of the blank texts."""
        numbers = probabilities.values.cast(pa.float64()).to_numpy()
        return numbers.reshape(-1, len(self.classes)), np.array(probabilities.is_null())


class _JsonLines(PredictionWriter):
    def _write(
        self, chunk: Chunk, labels: list[Any], probabilities: Probabilities, extra: Columns
    ) -> None:
        names = _header(chunk, ["label", "probabilities", *extra])
        escape = (getattr(self.file, "encoding", None) or "utf-8").lower() != "utf-8"
        numbers, is_blank = self._numbers(probabilities)
        by_class = (
            None if gap else dict(zip(self.classes, row, strict=True))
            for gap, row in zip(is_blank, numbers.tolist(), strict=True)
        )
        own, added = ([map(plain, c) for c in part.values()] for part in (chunk.columns, extra))
        for row in zip(*own, labels, by_class, *added, strict=True):
            line = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=escape)
            self.file.write(line + "\n")
        self.file.flush()


class _Delimited(PredictionWriter):
    def __init__(self, *args: Any, delimiter: str) -> None:
        super().__init__(*args)
        self.delimiter, self.has_header = delimiter, False

    def _write(
        self, chunk: Chunk, labels: list[Any], probabilities: Probabilities, extra: Columns
    ) -> None:
        import pyarrow.compute as pc

        rows = csv.writer(text := io.StringIO(), delimiter=self.delimiter)
        if not self.has_header:
            names = _header(
                chunk, ["label", *(f"probability_{name}" for name in self.classes), *extra]
            )
            rows.writerow(map(spreadsheet_cell, names))
            self.has_header = True
        before, after = (
            [map(spreadsheet_cell, column) for column in columns]
            for columns in ([*chunk.columns.values(), labels], extra.values())
        )
        rows.writerows(zip(*before, [_PLACEHOLDER] * len(labels), *after, strict=True))
        # With many classes, writing the probabilities cell by cell would take most of the time.
        joined = pc.binary_join(probabilities.cast(pa.list_(pa.string())), self.delimiter)
        numerals = joined.fill_null(self.delimiter * (len(self.classes) - 1)).to_pylist()
        pieces = zip(text.getvalue().split(_PLACEHOLDER), [*numerals, ""], strict=True)
        self.file.write("".join(itertools.chain.from_iterable(pieces)))


class _Parquet(PredictionWriter):
    groups: "pa.parquet.ParquetWriter | None" = None

    def _write(
        self, chunk: Chunk, labels: list[Any], probabilities: Probabilities, extra: Columns
    ) -> None:
        import pyarrow.parquet as pq

        numbers, is_blank = self._numbers(probabilities)
        arrays = [
            *map(_arrow_array, chunk.columns.values(), chunk.schema.types),
            _arrow_array(labels, pa.list_(pa.string()) if self.lists else pa.string()),
            pa.StructArray.from_arrays(list(numbers.T), self.classes, mask=pa.array(is_blank)),
            *(
                _arrow_array(list(cells), _NUMBER_COLUMNS.get(name, pa.string()))
                for name, cells in extra.items()
            ),
        ]
        table = pa.table(arrays, names=_header(chunk, ["label", "probabilities", *extra]))
        self.groups = self.groups or pq.ParquetWriter(self.file, table.schema)
        self.groups.write_table(table)

    def close(self) -> None:
        if self.groups:
            self.groups.close()


_WRITERS: dict[str, Callable[..., PredictionWriter]] = {
    ".csv": functools.partial(_Delimited, delimiter=","),
    ".tsv": functools.partial(_Delimited, delimiter="\t"),
    ".jsonl": _JsonLines,
    ".ndjson": _JsonLines,
    ".parquet": _Parquet,
}


@contextlib.contextmanager
def prediction_writer(
    path: str | os.PathLike[str] | None,
    classes: Sequence[str],
    *,
    source: Any = None,
    lists: bool = False,
    force: bool = False,
) -> Iterator[PredictionWriter]:
    """Opens `path`, which appears only once it is complete, or standard output for None.

    Writing over the input is refused: on entry if `source` is given, else at the first chunk.
    Without `force`, so is writing over anything but predictions that nobody has edited.
    `lists` says that each label is a list of classes.
    """
    if path is None:
        yield _JsonLines(sys.stdout, classes, None, lists)
        return
    if "://" in str(path):
        raise JaxstError(f"{path} is not a local path. Give --out a local file, and copy it.")
    path = Path(path).expanduser()
    extension = path.suffix.lower()
    if extension not in _WRITERS:
        raise JaxstError(f"Cannot tell a format from {path}. End --out in {', '.join(_WRITERS)}.")
    if os.path.isdir(path):
        raise JaxstError(f"{path} is a folder. Give --out the name of a file.")
    if isinstance(source, str | os.PathLike):
        _refuse_to_overwrite(Path(split_part(os.fspath(source))[0]).expanduser(), path)
    if not force and path.is_file() and path.stat().st_size and not are_unedited_predictions(path):
        raise JaxstError(
            f"{path} exists, and is not a file of predictions as jaxst wrote it, so it was left as "
            "it is. Give --out another name, or replace it with --force."
        )

    target = path.resolve()  # Replace a symbolic link's target, not the link.
    with contextlib.ExitStack() as stack:
        with _explained_failures(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = stack.enter_context(replacing(target))
            file: IO[Any] = (
                partial.open("wb")
                if extension == ".parquet"
                else partial.open("w", encoding="utf-8", newline="")
            )
        writer = _WRITERS[extension](file, classes, path, lists)
        stack.callback(_close_quietly, writer)
        yield writer
        with _explained_failures(path):
            writer.close()
            file.close()
            if target.exists():
                partial.chmod(target.stat().st_mode)
            stack.close()


def _close_quietly(writer: PredictionWriter) -> None:
    """Closes a writer that may be closed already, without hiding an earlier error."""
    for close in (writer.close, writer.file.close):
        with contextlib.suppress(OSError, ValueError):
            close()


def _refuse_to_overwrite(source: Path | None, path: Path | None) -> None:
    if source and path and all(map(os.path.exists, [source, path])) and source.samefile(path):
        raise JaxstError(f"{path} is the input, and would be lost. Give --out another name.")


@contextlib.contextmanager
def _explained_failures(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if path is None:
            raise  # The command line handles a closed pipe.
        reason = error.strerror or error
        raise JaxstError(f"Cannot write {path}: {reason}. Give --out another place.") from None


def _header(chunk: Chunk, added: Sequence[str]) -> list[str]:
    """The input's names, then `added`. An input column that clashes becomes 'given_...'."""
    reserved = {name.casefold(): name for name in added}
    taken = {name.strip().casefold() for name in [*chunk.columns, *added]}
    names = []
    for name in chunk.columns:
        if clash := reserved.get(name.strip().casefold()):
            name = clash
            while name.casefold() in taken:
                name = f"given_{name}"
            taken.add(name.casefold())
        names.append(name)
    return [*names, *added]


def _arrow_array(cells: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return pa.array(map(as_string, cells), kind)
    if kind == pa.float64():  # Arrow refuses to round a large integer
        return pa.array([None if cell is None else float(cell) for cell in cells], kind)
    return pa.array(cells, kind)
