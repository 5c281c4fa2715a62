"""A finished run as an update reads it: its settings, its files, its labels and its answers."""

import contextlib
import dataclasses
import functools
import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from etils import epath

from jaxst import config as configs
from jaxst.common.options import setting_names, validated
from jaxst.data import tables
from jaxst.data.tables import GUESS_COLUMN, KEY_COLUMN, ReadOptions, Rows
from jaxst.data.tables.formulas import disarmed, restored
from jaxst.data.templates import Text
from jaxst.errors import JaxstError
from jaxst.runs import locating
from jaxst.store.examples import Labeled, read_examples
from jaxst.store.folder import RunFolder
from jaxst.store.identity import RunRecord
from jaxst.store.locks import is_remote
from jaxst.store.settings import as_layer
from jaxst.store.sources import Role, SourceRecord, Sources, read_sources
from jaxst.task import renaming
from jaxst.task.filled_in import rows_of, with_labels, with_texts
from jaxst.task.inputs import Inputs, named_columns
from jaxst.task.reader import Reader, Source

LABEL_NEXT, TRUSTED_VOTES = "label_next.csv", "trusted_votes.jsonl"
# A spreadsheet may save a table in another format, or with a longer name.
_FILLED_IN = ("label_next", "wrong_labels", "suspect_labels")
_SAVED_AS = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


@dataclasses.dataclass(frozen=True)
class Earlier:
    """`config` is the contents of the run's `config.yaml`."""

    folder: RunFolder
    record: RunRecord
    config: dict[str, Any]
    metrics: dict[str, Any]

    @classmethod
    def read(cls, path: str) -> "Earlier":
        folder = RunFolder(path)
        record = folder.record() if (folder.path / "run.json").exists() else None
        if not record or not (metrics := folder.metrics(needs_model=False)):
            raise JaxstError(f"{path} holds no finished run. Give --update the --out of one.")
        config = yaml.safe_load((folder.path / "config.yaml").read_bytes())
        return cls(folder, record, config, metrics)

    @property
    def classes(self) -> dict[str, str | None]:
        return self.config["classes"]

    @property
    def label_columns(self) -> list[str]:
        return [
            r.label_column for r in self._sources.records if r.label_column and r.role != "table"
        ]

    def beneath(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The new run's settings: those `given`, over what the user gave this run and its model."""
        settings = {key: value for key, value in self.record.given.items() if key != "classes"}
        settings |= {k: self.record.resolved.get(k) for k in ("model", "revision", "teacher.model")}
        # The options for reading are not in the record, since the rows' hash covers them.
        settings |= {f"data.{name}": value for name, value in self._options.items()}
        settings |= {
            "report": self.config["report"],
            "embeddings_from": self.folder.name,
            "multi_label": self.config.get("multi_label", False),
        }
        if settings.get("llm.model"):  # The record lacks its address.
            settings["llm"] = self.config["llm"]
        for key in filter(settings.get, ("model", "teacher.model")):
            settings[key] = locating.find_path(settings[key], self._sources, self.folder)
        file, _, name = settings.get("method", "").rpartition(":")
        if file:
            settings["method"] = f"{locating.find_path(file, self._sources, self.folder)}:{name}"
        # A revision belongs to its model, so a new model drops it.
        settings |= {"revision": None} if given.get("model") else {}
        asked = configs.parse({"rename": given.get("rename")}).rename or {}
        if settings.get("none_class"):
            settings["none_class"] = renaming.new_name(settings["none_class"], asked)
        rename = renaming.combined(self.config.get("rename") or {}, asked, self.classes)
        return configs.combined(as_layer(settings), given) | {"rename": rename}

    def find_sources(self, given: Mapping[str, Any], notes: list[str]) -> dict[str, SourceRecord]:
        """The run's sources and tables, by their present path.

        A source that cannot be found is refused, if the update needs it and is `given` no other.
        """
        found, weak_labels = {}, self.config.get("weak_labels") or ()
        for record in self._sources.records:
            if path := locating.find_source(record, self._sources, self.folder, weak_labels):
                found[path] = record
                moved = next(locating.possible_places(str(record.path), self._sources, self.folder))
                if moved != path and os.path.exists(moved):
                    notes.append(
                        f"{moved} has other texts than the run's {record.role} file, so {path} is "
                        f"read. To use it, name it with --{record.role}."
                    )
            elif record.role == "test" and record.path and given["test"] is None:
                raise JaxstError(f"{self._lacks(record)} Name it with --test.")
            elif record.in_pool and given["unlabeled"] is None:
                if record.path:
                    raise JaxstError(f"{self._lacks(record)} Name the pool with --unlabeled.")
                if record.role == "unlabeled" or given["labeled"] is None:
                    raise self.lacks_pool()
            elif record.role == "labeled" and record.path:
                notes.append(f"{self._lacks(record)} The labels that it had are kept.")
        for file in sorted(self.folder.path.iterdir()):
            if file.name.startswith(_FILLED_IN) and file.suffix.lower() in _SAVED_AS:
                found[str(file)] = SourceRecord("table", str(file), self._options)
        return found

    def lacks_pool(self) -> JaxstError:
        return JaxstError(
            f"{self.folder.name} does not name a file that holds its pool. Pass the unlabeled "
            "rows again."
        )

    def table(self, path: str, record: SourceRecord, reader: Reader) -> Source | None:
        """Reads a table that jaxst wrote in its own way, and the user labeled in theirs.

        Returns None for a table without rows, and for one that holds a model's predictions.
        """
        options, written = reader.options, validated(ReadOptions, record.options)
        typed = ReadOptions(
            label_separator=options.label_separator, no_label=options.no_label, clean=options.clean
        )
        named = None if os.path.basename(path).startswith("suspect") else named_columns(written)
        name = "/".join(path.split("/")[-2:])
        extra, literal = (GUESS_COLUMN, KEY_COLUMN), [*reader.names, *map(disarmed, reader.names)]
        with _local(epath.Path(path)) as file:
            if len(file.read_bytes().strip().splitlines()) < 2:
                return None
            rows = tables.read(
                file, typed, trained=named, lists=True, extra=extra, ids=True, classes=literal
            )
        if "unfamiliarity" in rows.unused:
            return None
        if GUESS_COLUMN not in rows.extras:  # Only with that column does the reader restore cells.
            labels = [row and list(map(restored, row)) for row in rows.label_lists()]
            rows = with_labels(with_texts(rows, list(map(_restored, rows.each_text()))), labels)
        # jaxst chose the columns, so only the notes on what was typed are news.
        reader.notes.extend(f"{name}: {n}" for n in rows.notes if n.startswith("Read the label"))
        rows = reader.renamed(reader.several_split(dataclasses.replace(rows, name=name)))
        rows = dataclasses.replace(rows, notes=())
        reader.check_names(rows)
        if path == str(self.folder.path / LABEL_NEXT):
            reader.notes.extend(tables.summarize(rows, reader.none_class).warnings())
        return Source("table", path, written, rows.without_blanks())

    def labeled_rows(self, reader: Reader) -> Rows:
        """The run's labeled rows, without the labels that `--no-label` now names."""
        marks, texts, labels = tables.label_keys(reader.options.no_label), [], []
        for text, label in self._examples:
            names = [label] if isinstance(label, str) else label
            if (
                kept := [name for name in names if tables.label_key(name) not in marks]
            ) or not names:
                texts.append(text)
                labels.append(kept)
        if texts and reader.options.clean and not self.record.resolved["data.clean"]:
            texts = list(tables.read(texts, labels="ignored").texts())  # as its files now read
        return reader.renamed(rows_of(texts, labels, self.folder.path.name, self._is_pair))

    def was_scored_on(self, inputs: Inputs) -> bool:
        """Whether the run had the test rows of `inputs`, and trained on none of their labels."""
        if not inputs.test or inputs.digests["test"] != self.record.data.get("test"):
            return False
        trained = {tables.text_key(text) for text, _ in self._examples}
        return trained.isdisjoint(map(tables.text_key, inputs.test.each_text()))

    def audited(self) -> Iterator[tuple[str, list[str]]]:
        """The key of each pool text, and the run's answer."""
        if not (self.folder.path / "audit.csv").exists():
            return
        with _local(self.folder.path / "audit.csv") as file:
            for chunk in tables.stream(file, ReadOptions(clean=False)):
                for text, cell in zip(chunk.texts, chunk.columns["pseudo_label"], strict=True):
                    answer = restored(str(cell))
                    answers = json.loads(answer) if self.config.get("multi_label") else [answer]
                    yield tables.text_key(_restored(text)), answers

    @property
    def _options(self) -> dict[str, Any]:
        return {k: v for k, v in self.config["data"].items() if k in {*setting_names(ReadOptions)}}

    @functools.cached_property
    def _is_pair(self) -> bool:
        if self._examples:
            return not isinstance(self._examples[0][0], str)
        if not (audit := self.folder.path / "audit.csv").exists():
            return False
        with audit.open("rb") as file:
            return b"text_b" in file.readline()

    @functools.cached_property
    def _sources(self) -> Sources:
        if sources := read_sources(self.folder):
            return sources
        texts: dict[Role, list[str]] = {
            "labeled": [tables.text_key(text) for text, _ in self._examples],
            "unlabeled": [key for key, _ in self.audited()],
        }
        return locating.inferred_sources(self.folder, self.config, texts, self.record.data)

    @functools.cached_property
    def _examples(self) -> Sequence[Labeled]:
        """The first release kept a run's labeled rows only in `label_next.csv`."""
        if (found := read_examples(self.folder.path)) or not self.metrics["rows"].get("labeled"):
            return found
        if not (self.folder.path / LABEL_NEXT).exists():
            raise JaxstError(
                f"{self.folder.name} did not keep its labels. Leave out --update, and give all of "
                "them with --labeled."
            )
        named = named_columns(validated(ReadOptions, self._options))
        with _local(self.folder.path / LABEL_NEXT) as file:
            rows = tables.read(
                file, trained=named, lists=True, extra=[GUESS_COLUMN], classes=self.classes
            )
        # The rows with a guess were filled in later, and are read as additions.
        rows = rows.masked(np.array([not guess for guess in rows.extra(GUESS_COLUMN)]))
        rows = rows.without_blanks().labeled()
        pairs = zip(rows.each_text(), rows.label_lists(), strict=True)
        return [(text, labels or []) for text, labels in pairs]

    def _lacks(self, record: SourceRecord) -> str:
        name = os.path.basename(record.path or "")
        return f"Cannot find {name}, the {record.role} file of {self.folder.name}."


def _restored(text: Sequence[str]) -> Text:
    return restored(text) if isinstance(text, str) else (restored(text[0]), restored(text[1]))


@contextlib.contextmanager
def _local(file: epath.Path) -> Iterator[Path]:
    """The file, or a copy of it if it is in a bucket."""
    if not is_remote(file):
        yield Path(file)
        return
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, file.name).write_bytes(file.read_bytes())
        yield Path(scratch, file.name)
