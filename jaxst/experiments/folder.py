"""An experiment's folder: a record for each cell, the cell's run beside it, and the tables."""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from jaxst.errors import JaxstError
from jaxst.experiments.cells import Cell
from jaxst.runs.identity import difference, with_newer_settings
from jaxst.runs.locks import LOCK_FILE, is_remote

FORMAT = 1
Result = dict[str, Any]

_MARKER = "experiment.json"
_PARTIAL = ".partial"
_CLUTTER = {LOCK_FILE, ".DS_Store", "Thumbs.db", "lost+found", _MARKER + _PARTIAL}
_HASHED = {
    "test_digest": "other test rows",
    "training_digest": "other training rows",
    "model_digest": "other files in the model's folder",
    "method_digest": "another version of the method's file",
}


class ExperimentFolder:
    """A cell's `cell.json` is written when it starts, and gains a `result` when it ends."""

    def __init__(self, path: str) -> None:
        if is_remote(path):
            raise JaxstError(
                f"An experiment cannot go in {path}. Give --out a local or mounted folder."
            )
        self.name, self.path = path, Path(path).expanduser().absolute()
        if self.path.exists():
            # Listed first: another worker may be creating the folder, and writes the marker first.
            names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else {""}
            if names - _CLUTTER and not (self.path.is_dir() and _read(self.path / _MARKER)):
                raise JaxstError(
                    f"{path} exists and is not a jaxst experiment, so it was left as it is. "
                    "Give --out a new or empty folder."
                )

    def create(self) -> None:
        self.write(lambda: {_MARKER: _as_json({})})

    def write(self, render: Callable[[], Mapping[str, str | bytes]]) -> None:
        """Renders under a lock, so that a slower worker cannot put back older tables."""
        self.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path / LOCK_FILE):
            for name, contents in render().items():
                _write(self.path / name, contents)

    def run_path(self, cell: Cell) -> Path:
        return self._home(cell) / "run"

    def result(self, cell: Cell) -> Result | None:
        """The cell's result if it has one. Raises if the cell was begun with another identity."""
        record = _read(self._home(cell) / "cell.json")
        if not record or not (record["result"] or (self.run_path(cell) / "run.json").exists()):
            return None
        stored = with_newer_settings(record["identity"])
        for key, value in cell.identity.items():
            if (before := stored.get(key)) != value:
                held = _HASHED.get(key) or difference(key, before, value)
                raise JaxstError(
                    f"{self.name} holds {cell.name} with {held}. It was left as it is. Restore the "
                    "config, give the changed task or method a new name, or delete "
                    f"{self._home(cell).parent} to run it anew."
                )
        return record["result"]

    @contextlib.contextmanager
    def claimed(self, cell: Cell) -> Iterator[None]:
        self._home(cell).mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._home(cell) / LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout:
            raise JaxstError(
                "Another process is running it. Wait for that, or give each its own --worker."
            ) from None
        with lock:
            yield

    def record(self, cell: Cell, result: Result | None) -> None:
        _write(
            self._home(cell) / "cell.json", _as_json({"result": result, "identity": cell.identity})
        )

    def tidy(self, cell: Cell, result: Result) -> None:
        """Removes what is large from a finished cell."""
        for name in ("checkpoints",) if result["model_kept"] else ("checkpoints", "model"):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self.run_path(cell) / name)

    def _home(self, cell: Cell) -> Path:
        return self.path / "cells" / cell.name


def _as_json(record: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=2, ensure_ascii=False) + "\n"


def _read(file: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(file.read_bytes())
        version = record["format"]
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise JaxstError(f"{file} is damaged. Restore it, or move its folder away.") from error
    if version != FORMAT:
        raise JaxstError(f"A newer jaxst wrote {file}. Upgrade jaxst to open it.")
    return record


def _write(file: Path, contents: str | bytes) -> None:
    """Whole or not at all, and only if it changes something."""
    encoded = contents.encode() if isinstance(contents, str) else contents
    if not file.exists() or file.read_bytes() != encoded:
        file.parent.mkdir(exist_ok=True)
        partial = file.with_name(file.name + _PARTIAL)
        partial.write_bytes(encoded)
        partial.replace(file)
