"""An experiment's folder: a record for each cell, the cell's run beside it, and the tables."""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from jaxst import config as configs
from jaxst.common import versioned
from jaxst.common.atomic import replacing
from jaxst.errors import JaxstError
from jaxst.experiments.cells import Cell
from jaxst.store import first_release
from jaxst.store.folder import RunFolder, is_clutter
from jaxst.store.locks import LOCK_FILE, is_remote, locked
from jaxst.store.settings import Flat, Stored, difference, with_later_settings

FORMAT = 2
Result = dict[str, Any]

_MARKER = "experiment.json"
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
            # List before reading the marker: another worker may be creating the folder right now.
            names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else {""}
            is_experiment = "format" in (versioned.read(self.path / _MARKER, FORMAT) or ())
            if not (is_experiment or all(map(is_clutter, names))):
                raise JaxstError(
                    f"{path} exists and is not a jaxst experiment, so it was left as it is. "
                    "Give --out a new or empty folder."
                )

    def create(self) -> None:
        self.write(lambda: {_MARKER: versioned.dumps({}, FORMAT)})

    def write(self, render: Callable[[], Mapping[str, str | bytes]]) -> None:
        """Renders under a lock, so that a slower worker cannot put back older tables."""
        self.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path / LOCK_FILE):
            for name, contents in render().items():
                _write(self.path / name, contents)

    def run_path(self, cell: Cell) -> Path:
        return self._home(cell) / "run"

    def settings(self, names: Iterable[str]) -> Stored | None:
        """Returns the settings of the first of the named cells that has begun."""
        for record in filter(None, map(self._begun, names)):
            # Each cell has its own seed, and takes its classes from the task's rows.
            kept = {*configs.defaults()} - {"seed", "classes"}
            identity = record["identity"].items()
            settings = {k: v for k, v in identity if k in kept or k.startswith("method_options.")}
            return Stored(record["given"], settings)
        return None

    def task_settings(self, task: str) -> Stored | None:
        """Returns the settings of any cell of the task that has begun."""
        homes = sorted((self.path / "cells" / task).glob("*/*"))
        return self.settings(f"{task}/{home.parent.name}/{home.name}" for home in homes)

    def resolved(self, cells: Iterable[Cell]) -> Flat:
        """Returns the resolved settings of the first of `cells` that has a run."""
        records = (RunFolder(self.run_path(cell)).record() for cell in cells)
        return next((record.resolved for record in records if record), {})

    def result(self, cell: Cell) -> Result | None:
        """Returns the cell's result, if any. Raises if the cell began with another identity."""
        if not (record := self._begun(cell.name)):
            return None
        stored = configs.defaults() | record["identity"]  # A newer setting must have its default.
        for key, value in cell.identity.items():
            if (before := stored.get(key)) != value:
                held = _HASHED.get(key) or difference(key, before, value)
                raise JaxstError(
                    f"{self.name} holds {cell.name} with {held}. It was left as it is. Restore the "
                    "config, give the changed task or method a new name, or delete "
                    f"{self._home(cell).parent} to run it anew."
                )
        return record["result"]

    def claimed(self, cell: Cell) -> contextlib.AbstractContextManager[None]:
        self._home(cell).mkdir(parents=True, exist_ok=True)
        busy = "Another process is running it. Wait for that, or give each its own --worker."
        return locked(epath.Path(self._home(cell)), busy)

    def record(self, cell: Cell, result: Result | None) -> None:
        record = {"result": result, "given": cell.given, "identity": cell.identity}
        _write(self._home(cell) / "cell.json", versioned.dumps(record, FORMAT))

    def tidy(self, cell: Cell, result: Result) -> None:
        """Removes a finished cell's checkpoints, and its model unless that was to be kept."""
        for name in ("checkpoints",) if result["model_kept"] else ("checkpoints", "model"):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self.run_path(cell) / name)

    def _begun(self, name: str) -> dict[str, Any] | None:
        """Reads a cell's record. A cell that failed before its run began counts as new."""
        home = self.path / "cells" / name
        record = versioned.read(home / "cell.json", FORMAT)
        if not record or not (record["result"] or (home / "run" / "run.json").exists()):
            return None
        if record["format"] == 1:
            identity, run = record["identity"], epath.Path(home / "run")
            record["given"], record["identity"] = first_release.upgraded(identity, identity, run)
        record["identity"] = with_later_settings(record["identity"])
        return record

    def _home(self, cell: Cell) -> Path:
        return self.path / "cells" / cell.name


def _write(file: Path, contents: str | bytes) -> None:
    """Writes atomically, and leaves the file alone if it already has these contents."""
    encoded = contents.encode() if isinstance(contents, str) else contents
    if not file.exists() or file.read_bytes() != encoded:
        file.parent.mkdir(exist_ok=True)
        with replacing(file) as partial:
            partial.write_bytes(encoded)
