"""A run's folder, local or in a bucket: whose it is, and what is written there."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from etils import epath

from jaxst.errors import JaxstError
from jaxst.runs.locks import LOCK_FILE, explaining_refusal, is_remote, locked, reach_bucket
from jaxst.runs.saved_model import SPEC_FILE

FORMAT = 1
_PARTIAL = ".partial"
_CLUTTER = {LOCK_FILE, ".DS_Store", "Thumbs.db", "lost+found", "run.json" + _PARTIAL}
_RECORD_KEYS = {"format", "model", "data", "asked", "resolved"}
_RESULTS = {"model", "metrics.json", "report.html"}
_RESULTS |= {"audit.csv", "label_next.csv", "suspect_labels.csv"}
_WRITTEN = {"checkpoints", "rounds", "tensorboard", "log.jsonl", "config.yaml"}
_WRITTEN |= _RESULTS | {name + _PARTIAL for name in _RESULTS}
# TensorStore reads these as parts of a URL, and would write checkpoints elsewhere.
_UNSAFE = {"?", "|", "\\"} - {os.sep}


class RunFolder:
    """`run.json` is written first and says whose folder it is; `metrics.json` is written last."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.name = str(path)
        self.path = open_folder(path)
        if unsafe := sorted(_UNSAFE & set(str(self.path))):
            raise JaxstError(
                f"Checkpoints cannot be kept under {self.path}, which has a {unsafe[0]} in it. "
                "Give --out another path."
            )

    def record(self) -> dict[str, Any] | None:
        """The contents of `run.json`, or None if a run may start here."""
        if not self.path.exists():
            return None
        # One listing decides, since another host may be writing the first files.
        contents = self._contents() if self.path.is_dir() else {self.name}
        record = self._read("run.json") if "run.json" in contents else {}
        if isinstance(record.get("format"), int) and record["format"] > FORMAT:
            raise JaxstError(f"A newer jaxst wrote {self.name}. Upgrade jaxst to open it.")
        if record.keys() >= _RECORD_KEYS:
            return record
        if contents - _CLUTTER:
            raise JaxstError(
                f"{self.name} exists and is not a jaxst run, so it was left as it is. "
                "Give --out a new or empty folder."
            )
        return None

    def metrics(self) -> dict[str, Any] | None:
        """The results, if the run has finished and still has its model."""
        finished = all((self.path / f).exists() for f in ("metrics.json", f"model/{SPEC_FILE}"))
        return self._read("metrics.json") if finished else None

    @contextlib.contextmanager
    def claimed(
        self, record: Mapping[str, Any], config: Mapping[str, Any], check: Callable[[], Any]
    ) -> Iterator[None]:
        """Holds the folder for one live run. `check` runs under the lock, before any writing."""
        if not is_remote(self.path):  # gcsfs may take an empty bucket for a missing one here.
            self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path, self.name):
            check()
            is_new = self.record() is None
            if is_new:
                self.write_json("run.json", {"format": FORMAT, **record})
            if not (self.path / "config.yaml").exists():
                text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
                self.write("config.yaml", [text])
            try:
                yield
            except Exception:
                # With no progress to keep, the corrected command should find the folder free.
                if is_new and not self._has_checkpoint():
                    self._remove(*sorted(self._contents() & _WRITTEN), "run.json")
                raise

    def write(self, name: str, pieces: Iterable[str]) -> None:
        """Writes a file that appears whole or not at all."""
        if not is_remote(self.path):
            _fill(Path(self.path / (name + _PARTIAL)), pieces)
            (self.path / (name + _PARTIAL)).replace(self.path / name)
            return
        with tempfile.TemporaryDirectory() as staged:
            _fill(Path(staged, name), pieces)
            with explaining_refusal(self.name):
                copy_tree(epath.Path(staged), self.path)

    def write_json(self, name: str, value: Mapping[str, Any]) -> None:
        self.write(name, [json.dumps(value, indent=2, ensure_ascii=False), "\n"])

    def write_model(self, save: Callable[[Path], None]) -> None:
        """Has `save` fill a local folder, which then becomes `model/`."""
        target = self.path / "model"
        if is_remote(self.path):
            with tempfile.TemporaryDirectory() as staged:
                save(Path(staged))
                with explaining_refusal(self.name):
                    self._remove("model")
                    copy_tree(epath.Path(staged), target)
            return
        self._remove("model" + _PARTIAL)
        save(Path(self.path / ("model" + _PARTIAL)))
        self._remove("model")
        (self.path / ("model" + _PARTIAL)).rename(target)

    def _contents(self) -> set[str]:
        return {entry.name for entry in _entries(self.path)}

    def _has_checkpoint(self) -> bool:
        folder = self.path / "checkpoints"
        return folder.exists() and any(entry.name.isdigit() for entry in folder.iterdir())

    def _remove(self, *names: str) -> None:
        for entry in (self.path / name for name in names):
            if entry.exists():
                entry.rmtree() if entry.is_dir() else entry.unlink()

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (ValueError, TypeError, RecursionError) as error:
            raise JaxstError(
                f"{self.name}/{name} is damaged. Restore it from a copy, or use a new --out."
            ) from error


def open_folder(path: str | PathLike[str]) -> epath.Path:
    """A local folder or one in a bucket, which need not exist yet."""
    if is_remote(path):
        return reach_bucket(str(path))
    return epath.Path(Path(path).expanduser().absolute())


def copy_tree(source: epath.Path, target: epath.Path) -> None:
    """Copies a folder to or from a bucket. The file that marks a model as whole goes last."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in sorted(_entries(source), key=lambda entry: entry.name == SPEC_FILE):
        if entry.is_dir():
            copy_tree(entry, target / entry.name)
        else:
            with entry.open("rb") as reader, (target / entry.name).open("wb") as writer:
                shutil.copyfileobj(reader, writer)


def _fill(file: Path, pieces: Iterable[str]) -> None:
    file.parent.mkdir(exist_ok=True)
    with file.open("w", encoding="utf-8", errors="replace", newline="") as opened:
        opened.writelines(pieces)


def _entries(folder: epath.Path) -> list[epath.Path]:
    """A folder made in the Cloud console is an empty object, which is listed as its own child."""
    return [entry for entry in folder.iterdir() if entry.name != folder.name or entry.exists()]
