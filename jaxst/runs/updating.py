"""`--update`: a new run that adds labels to an earlier one, and says what that changed."""

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from jaxst import config as configs
from jaxst.common.options import setting_names
from jaxst.data import tables
from jaxst.data.messages import counted, listed
from jaxst.data.tables import GUESS_COLUMN, ReadOptions, Roles, Rows
from jaxst.data.templates import Text
from jaxst.data.votes import with_votes_of
from jaxst.errors import JaxstError
from jaxst.store.examples import Labeled, read_examples
from jaxst.store.folder import RunFolder
from jaxst.store.settings import Flat, as_layer
from jaxst.task.inputs import named_columns

LABEL_NEXT, TRUSTED_VOTES = "label_next.csv", "trusted_votes.jsonl"


class Earlier(NamedTuple):
    """A finished run that a new one updates.

    Attributes:
      settings: what the user gave it, its model and its files, as defaults for the new run.
      classes: {name: description}.
      has_pool_file: whether its pool had a file of its own.
    """

    folder: RunFolder
    settings: Flat
    classes: dict[str, str | None]
    metrics: dict[str, Any]
    test_digest: str | None
    has_pool_file: bool

    @classmethod
    def read(cls, path: str) -> "Earlier":
        folder = RunFolder(path)
        record = folder.record() if (folder.path / "run.json").exists() else None
        if not record or not (metrics := folder.metrics()):
            raise JaxstError(f"{path} holds no finished run. Give --update the --out of one.")
        config = yaml.safe_load((folder.path / "config.yaml").read_bytes())
        settings = {key: value for key, value in record.given.items() if key != "classes"}
        settings |= {
            key: record.resolved.get(key) for key in ("model", "revision", "teacher.model")
        }
        settings |= {"unlabeled": config["unlabeled"] or config["labeled"], "test": config["test"]}
        # The options for reading are not in the record, since the rows' hash covers them.
        settings |= {
            f"data.{name}": config["data"].get(name) for name in setting_names(ReadOptions)
        }
        settings |= {
            "report": config["report"],
            "embeddings_from": path,
            "multi_label": config.get("multi_label", False),
        }
        found = config["classes"], metrics, record.data.get("test"), bool(config["unlabeled"])
        return cls(folder, as_layer(settings), *found)

    def check_inherited_pool(
        self, pool: Rows | None, most: int | None, say: Callable[[str], None]
    ) -> None:
        """The labeled file stands in for the pool only if its blank rows were the earlier pool."""
        rows = self.metrics["rows"]
        expected = rows.get("labeled", 0) + rows.get("unlabeled", 0)
        is_short = len(pool or ()) < min(expected, most or expected)
        if not self.has_pool_file and rows.get("unlabeled") and is_short:
            raise JaxstError(
                f"{self.folder.name} does not name a file that holds its pool. Pass the unlabeled "
                "rows again."
            )
        if (size := len(pool or ())) < rows.get("unlabeled", 0):
            say(
                f"The pool has {size} rows, and had {rows['unlabeled']} in {self.folder.name}. "
                "Only the file of --unlabeled carries over."
            )

    def beneath(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The new run's settings. A revision belongs to its model, so a new model drops it."""
        return configs.combined(
            self.settings, {"revision": None} if given.get("model") else {}, given
        )

    def labeled_rows(
        self, options: ReadOptions, none_class: str | None, new: Rows | None, notes: list[str]
    ) -> Rows:
        """The earlier labels, and those of `new` or else of the run's own `label_next.csv`."""
        if new is None:
            new = self._label_next(options)
            notes.extend(tables.summarize(new, none_class).warnings())
        new = new.without_blanks().labeled()
        texts, before = set(new.texts()), self._examples(options)
        added = len(texts - {text for text, _ in before})
        kept = [_record(text, label) for text, label in before if text not in texts]
        notes.append(f"This run has {counted(added, 'more labeled row')} than {self.folder.name}.")
        if not (kept or len(new)):
            raise JaxstError(
                f"Fill in some labels in {self.folder.name}/{LABEL_NEXT}, or give --labeled."
            )
        if not kept:
            return new
        earlier = tables.read(kept, labels="required", lists=True, classes=self.classes)
        return tables.concat([dataclasses.replace(earlier, name=self.folder.name), new])

    def with_trusted_votes(self, labeled: Rows, columns: Sequence[str]) -> Rows:
        """Restores the weak labels that the earlier run's labeled rows had."""
        if not columns or not (self.folder.path / TRUSTED_VOTES).exists():
            return labeled
        with self._local(TRUSTED_VOTES) as file:
            stored = [json.loads(line) for line in file.read_bytes().splitlines()]
        texts = [row["text"] for row in stored]
        earlier = tables.read([t if isinstance(t, str) else tuple(t) for t in texts])
        for column in columns:
            earlier = earlier.with_extra(column, [row["votes"].get(column) for row in stored])
            labeled = with_votes_of(labeled, earlier, column)
        return labeled

    def with_new_classes(self, labeled: Rows, notes: list[str]) -> dict[str, str | None]:
        known = tables.label_keys(self.classes)
        new = [name for name in labeled.label_counts() if tables.label_key(name) not in known]
        if new:
            notes.append(
                f"New classes: {listed(new)}. If one is a typo, correct it and train again."
            )
        return self.classes | dict.fromkeys(new)

    def picked(self, options: ReadOptions, labeled: Rows) -> np.ndarray | None:
        """Masks the rows that this run or one before it suggested for labeling."""
        if not (self.folder.path / LABEL_NEXT).exists():
            return None
        rows = self._label_next(options, GUESS_COLUMN)
        guesses = zip(rows.texts(), rows.extra(GUESS_COLUMN), strict=True)
        suggested = {text for text, guess in guesses if guess is not None}
        return np.array([text in suggested for text in labeled.each_text()])

    def change(
        self, answers: Mapping[Text, set[str]], test: Mapping[str, float] | None, digest: str | None
    ) -> dict[str, float]:
        """Compares the pool's `answers`, and the scores on the same test rows, with the earlier."""
        found: dict[str, float] = {}
        if test and digest == self.test_digest:
            key = (
                "micro_f1"
                if "micro_f1" in test and "micro_f1" in self.metrics["test"]
                else "accuracy"
            )
            found |= {"earlier_score": self.metrics["test"][key], "score": test[key]}
        if answers and (self.folder.path / "audit.csv").exists():
            is_pair = not isinstance(next(iter(answers)), str)
            columns = Roles(("text_a",), "text_b") if is_pair else Roles(("text",))
            with self._local("audit.csv") as file:
                rows = tables.read(
                    file,
                    trained=dataclasses.replace(columns, label="pseudo_label"),
                    lists=True,
                    classes=self.classes,
                )
            before = zip(rows.each_text(), rows.label_lists(), strict=True)
            changed = [answers[text] != set(old or ()) for text, old in before if text in answers]
            found |= {"changed": float(np.mean(changed))} if changed else {}
        return found

    def _examples(self, options: ReadOptions) -> Sequence[Labeled]:
        """The run's labeled rows. The first release kept them only in `label_next.csv`."""
        if (found := read_examples(self.folder.path)) or not self.metrics["rows"].get("labeled"):
            return found
        if not (self.folder.path / LABEL_NEXT).exists():
            raise JaxstError(
                f"{self.folder.name} did not keep its labels. Leave out --update, and give all of "
                "them with --labeled."
            )
        rows = self._label_next(options).without_blanks().labeled()
        pairs = zip(rows.each_text(), rows.label_lists(), strict=True)
        return [(text, labels or []) for text, labels in pairs]

    def _label_next(self, options: ReadOptions, *extra: str) -> Rows:
        """jaxst wrote this file in its own way, but the user types its labels as in their own."""
        typed = ReadOptions(label_separator=options.label_separator, no_label=options.no_label)
        named = named_columns(options)
        with self._local(LABEL_NEXT) as file:
            rows = tables.read(
                file, typed, trained=named, lists=True, extra=extra, ids=True, classes=self.classes
            )
        return dataclasses.replace(rows, name=f"{self.folder.name}/{LABEL_NEXT}")

    @contextlib.contextmanager
    def _local(self, name: str) -> Iterator[Path]:
        """A copy of one of the run's files, which may be in a bucket."""
        if not (self.folder.path / name).exists():
            raise JaxstError(
                f"{self.folder.name} has no {name}. Give the new labels with --labeled."
            )
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes((self.folder.path / name).read_bytes())
            yield Path(scratch, name)


def vote_lines(labeled: Rows, columns: Sequence[str]) -> Iterator[str]:
    """The lines of `TRUSTED_VOTES`. A pair's `text` is a list of two."""
    for text, *cells in zip(labeled.each_text(), *map(labeled.extra, columns), strict=True):
        yield json.dumps({"text": text, "votes": dict(zip(columns, cells, strict=True))}) + "\n"


def _record(text: Text, label: str | list[str]) -> dict[str, Any]:
    texts = {"text": text} if isinstance(text, str) else {"text_a": text[0], "text_b": text[1]}
    return {**texts, "label": [label] if isinstance(label, str) else label}
