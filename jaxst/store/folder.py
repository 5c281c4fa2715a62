"""A run's folder, on disk or in a bucket: reading its record, locking it and writing to it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from etils import epath

from jaxst.common import versioned
from jaxst.common.atomic import is_partial, replacing
from jaxst.errors import JaxstError
from jaxst.store import first_release
from jaxst.store.identity import RunRecord
from jaxst.store.locks import LOCK_FILE, explaining_refusal, is_remote, locked, reach_bucket
from jaxst.store.saved_model import SPEC_FILE
from jaxst.store.settings import with_later_settings
from jaxst.teachers.journal import JOURNAL_FILE, PARTS

FORMAT = 2
_PARTIAL_MODEL = "model.partial"
_CLUTTER = {LOCK_FILE, ".DS_Store", "Thumbs.db", "lost+found"}
# Paid answers outlive a run that failed, and the corrected command uses them.
_CLUTTER |= {JOURNAL_FILE, JOURNAL_FILE + PARTS}
_RESULTS = {"model", "metrics.json", "report.html"}
_RESULTS |= {
    "audit.csv",
    "label_next.csv",
    "suspect_labels.csv",
    "examples.jsonl",
    "embeddings.npz",
}
_RESULTS |= {"wrong_labels.csv", "cleaned_labels.csv", "trusted_votes.jsonl", "sources.json"}
_WRITTEN = {"checkpoints", "rounds", "tensorboard", "log.jsonl", "config.yaml"}
_WRITTEN |= _RESULTS | {_PARTIAL_MODEL}
# TensorStore reads these as parts of a URL, and would write checkpoints elsewhere.
_UNSAFE = {"?", "|", "\\"} - {os.sep}


class RunFolder:
    """`run.json` is written first and identifies the run. `metrics.json` marks it as finished."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.name = str(path)
        self.path = open_folder(path)
        if unsafe := sorted(_UNSAFE & set(str(self.path))):
            raise JaxstError(
                f"Checkpoints cannot be kept under {self.path}, which has a {unsafe[0]} in it. "
                "Give --out another path."
            )

    def record(self) -> RunRecord | None:
        """Reads `run.json`. Returns None if the folder is free for a new run."""
        if not self.path.exists():
            return None
        # The folder is listed only once, because another host may be writing its first files.
        contents = self._contents() if self.path.is_dir() else {self.name}
        record = self._read("run.json") if "run.json" in contents else {}
        if record.get("format") == 1 and record.keys() >= {"asked", "resolved"}:
            settings = first_release.upgraded(record["asked"], record["resolved"], self.path)
            record |= {**settings._asdict(), "method_file": None}
        record = {"row_rules": 1} | record
        if record.keys() >= {*RunRecord._fields}:
            record["resolved"] = with_later_settings(record["resolved"])
            return RunRecord._make(record[field] for field in RunRecord._fields)
        if not all(map(is_clutter, contents)):
            raise JaxstError(
                f"{self.name} exists and is not a jaxst run, so it was left as it is. "
                "Give --out a new or empty folder."
            )
        return None

    def metrics(self, needs_model: bool = True) -> dict[str, Any] | None:
        """The results, if the run has finished and, where that is needed, still has its model."""
        has_model = not needs_model or (self.path / "model" / SPEC_FILE).exists()
        return (self._read("metrics.json") or None) if has_model else None

    @contextlib.contextmanager
    def claimed(
        self, record: RunRecord, config: Mapping[str, Any], check: Callable[[], Any]
    ) -> Iterator[None]:
        """Locks the folder for this run. `check` runs under the lock, before any writing."""
        if not is_remote(self.path):  # gcsfs may take an empty bucket for a missing one here.
            self.path.mkdir(parents=True, exist_ok=True)
        busy = f"Another run is using {self.name}. Wait for it, stop it, or use another --out."
        with locked(self.path, busy):
            check()
            is_new = self.record() is None
            if is_new:
                self.write_json("run.json", record.as_json())
            if not (self.path / "config.yaml").exists():
                text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
                self.write("config.yaml", [text])
            try:
                yield
            except Exception:
                # With no progress to keep, the corrected command should find the folder free.
                if is_new and not self.has_checkpoint():
                    self._remove(*sorted(self._contents() & _WRITTEN), "run.json")
                raise

    def write(self, name: str, pieces: Iterable[str]) -> None:
        """Writes a file that appears whole or not at all."""
        if not is_remote(self.path):
            with replacing(Path(self.path / name)) as partial:
                _fill(partial, pieces)
            return
        with tempfile.TemporaryDirectory() as staged:
            _fill(Path(staged, name), pieces)
            with explaining_refusal(self.name):
                copy_tree(epath.Path(staged), self.path)

    def write_bytes(self, name: str, content: bytes) -> None:
        if is_remote(self.path):
            with explaining_refusal(self.name):
                (self.path / name).write_bytes(content)
            return
        with replacing(Path(self.path / name)) as partial:
            partial.write_bytes(content)

    def write_json(self, name: str, value: Mapping[str, Any]) -> None:
        self.write(name, [versioned.dumps(value, FORMAT)])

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
        self._remove(_PARTIAL_MODEL)
        save(Path(self.path / _PARTIAL_MODEL))
        self._remove("model")
        (self.path / _PARTIAL_MODEL).rename(target)

    def _contents(self) -> set[str]:
        return {entry.name for entry in _entries(self.path)}

    def has_checkpoint(self) -> bool:
        folder = self.path / "checkpoints"
        return folder.exists() and any(entry.name.isdigit() for entry in folder.iterdir())

    def _remove(self, *names: str) -> None:
        for entry in (self.path / name for name in names):
            if entry.exists():
                entry.rmtree() if entry.is_dir() else entry.unlink()

    def _read(self, name: str) -> dict[str, Any]:
        return versioned.read(self.path / name, FORMAT) or {}


def is_clutter(name: str) -> bool:
    """Whether a folder that holds this entry still counts as empty."""
    return name in _CLUTTER or name in first_release.PARTIAL_FILES or is_partial(name)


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
    """Lists a folder. One made in the Cloud console lists itself too, and that is dropped."""
    return [entry for entry in folder.iterdir() if entry.name != folder.name or entry.exists()]
