"""Reads each source of a run, and describes it for a later update."""

import dataclasses
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxst.common.options import setting_names
from jaxst.config import DataConfig, as_dict
from jaxst.data import paraphrases, tables
from jaxst.data.names import find_column
from jaxst.data.options import Labels
from jaxst.data.sources import split_part
from jaxst.data.tables import GUESS_COLUMN, KEY_COLUMN, ReadOptions, Rows
from jaxst.errors import JaxstError
from jaxst.store.sources import Answers, Role, SourceRecord
from jaxst.task.classes import check_class_names
from jaxst.task.filled_in import split_choices
from jaxst.task.renaming import renamed_rows

_SAMPLE_ROWS = 64


class Paths(tuple[str, ...]):
    """Several files in one role. Any other sequence is a source of rows itself."""


class Source(NamedTuple):
    """The rows of one source. `gives_labels` is False if its labels, if any, are not to be used."""

    role: Role
    path: str | None
    options: ReadOptions
    rows: Rows
    gives_labels: bool = True

    @property
    def pool_rows(self) -> Rows:
        return self.rows.unlabeled() if self.gives_labels else self.rows

    def record(self) -> SourceRecord:
        rows, has_labels = self.rows, bool((self.rows.labels_per_row() >= 0).any())
        spread = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS), dtype=int))
        options = as_dict(self.options, without_defaults=True)
        return SourceRecord(
            self.role,
            self.path,
            {name: options[name] for name in setting_names(ReadOptions) if name in options},
            label_column=rows.label_column if has_labels and self.gives_labels else None,
            in_pool=self.role == "unlabeled"
            or (self.role == "labeled" and bool((rows.labels_per_row() < 0).any())),
            sample=tuple(map(tables.text_key, rows.take(spread).texts())),
            answers=answers_of(rows) if self.path and self.gives_labels else None,
        )


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads sources without their blank texts, and collects what the user should know of them.

    Attributes:
      weak_labels: the columns to keep as weak labels.
      none_class: the class of texts that have no other.
      classes: the classes, if they are known.
      is_update: whether any source may have labels that were typed as `choose_from` shows them.
      rename: a new name for some classes.
    """

    options: DataConfig
    weak_labels: Sequence[str] = ()
    none_class: str | None = None
    classes: Collection[str] = ()
    is_update: bool = False
    rename: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def labeled(self, source: Any, paraphrased: bool = False) -> Source:
        rows = self._read(source, "required", KEY_COLUMN)
        return self._source("labeled", source, rows, paraphrased)

    def test(self, source: Any) -> Source:
        rows = dataclasses.replace(self, is_update=False)._read(source, "required")
        rows = rows if GUESS_COLUMN in self.weak_labels else rows.without_extra(GUESS_COLUMN)
        return self._source("test", source, rows, gives_labels=False)

    def pool(
        self, source: Any, label_columns: Collection[str] | None, was_partial: bool = False
    ) -> Source:
        """Reads a pool. Its labels count if only some rows have one, now or when it `was_partial`.

        Labels are looked for in `label_columns`, or with None in any column named like a label.
        """
        rows = self._read(source, "optional" if label_columns is None else "ignored")
        weak = [find_column(name, rows.unused) for name in self.weak_labels]
        found = (find_column(name, rows.unused) for name in label_columns or ())
        column = next((name for name in found if name and name not in weak), None)
        reader, with_labels = self, rows
        if column and _can_be_read_again(source):
            reader = self.with_options(label_column=column)
            with_labels = reader._read(source, "optional")
        # In the only file of a run, an empty list is also how some tools leave a row unlabeled.
        fewest = 1 if label_columns is None else 0
        if was_partial or (with_labels.without_blanks().labels_per_row() < fewest).any():
            return reader._source("unlabeled", source, with_labels, paraphrased=True)
        self.notes.append(f"{rows.name}: every row has a label. As the pool, they go unused.")
        return self._source("unlabeled", source, rows, paraphrased=True, gives_labels=False)

    @property
    def names(self) -> list[str]:
        """The labels that are read as typed."""
        return [*self.classes, *filter(None, [self.none_class])]

    def knowing(self, sources: Sequence[Source]) -> "Reader":
        """Takes the labels of `sources` for the classes, unless those are known."""
        found = [name for s in sources if s.gives_labels for name in s.rows.label_counts()]
        return dataclasses.replace(self, classes=self.classes or found)

    def with_options(self, **options: Any) -> "Reader":
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **options))

    def renamed(self, rows: Rows) -> Rows:
        return renamed_rows(rows, self.rename, self.weak_labels)

    def several_split(self, rows: Rows) -> Rows:
        """Splits the labels that were typed as `choose_from` shows the classes."""
        is_typed = self.is_update or "choose_from" in rows.unused
        if not is_typed or self.options.label_separator == "none":
            return rows
        return split_choices(rows, self.classes or [c for c in rows.label_counts() if "|" not in c])

    def check_names(self, rows: Rows) -> None:
        if self.options.clean and self.options.label_separator != "none":
            check_class_names(rows.label_counts(), self.names, rows.name)

    def _read(self, source: Any, labels: Labels, *extra: str) -> Rows:
        kept = (*self.weak_labels, *extra, *[GUESS_COLUMN] * (labels != "ignored"))
        rows = tables.read(
            source,
            self.options,
            labels=labels,
            lists=True,
            extra=kept,
            ids=True,
            classes=self.names,
        )
        return self.renamed(self.several_split(rows))

    def _source(
        self,
        role: Role,
        source: Any,
        rows: Rows,
        paraphrased: bool = False,
        gives_labels: bool = True,
    ) -> Source:
        self.notes.extend(f"{rows.name}: {note}" for note in rows.notes)
        self.notes.extend(tables.summarize(rows, self.none_class).warnings())
        if gives_labels:
            self.check_names(rows)
        if paraphrased and (column := self.options.paraphrase_column):
            rows = paraphrases.attached(rows, source, self.options, column)
        if not len(rows := rows.without_blanks()):
            raise JaxstError(f"{rows.name} has no texts. Check the file, or set --text-column.")
        rows = dataclasses.replace(rows, notes=())
        return Source(role, lasting_path(source), self.options, rows, gives_labels)


def each_source(given: Any, besides: Sequence[Any] = ()) -> list[Any]:
    """The sources in `given`, each once, other than those that are also among `besides`."""
    found = list(besides)
    for source in given if isinstance(given, Paths) else () if given is None else [given]:
        if not any(_are_same(source, other) for other in found):
            found.append(source)
    return found[len(besides) :]


def lasting_path(source: Any) -> str | None:
    """A name under which `source` can be read from any folder. Objects and pipes have none."""
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fspath(source)
    location, part = split_part(name)
    path = os.path.abspath(os.path.expanduser(location))
    if location == "-" or path.startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
        return None
    if os.path.isfile(path) or os.path.isdir(path):
        return path + (f"#{part}" if part else "")
    return None if os.path.exists(path) else name


def answers_of(rows: Rows) -> Answers:
    labeled, found = rows.labeled(), dict[str, set[tuple[str, ...]]]()
    for text, labels in zip(labeled.each_text(), labeled.label_lists(), strict=True):
        answer = tuple(sorted(tables.label_keys(labels or ())))
        found.setdefault(tables.text_key(text), set()).add(answer)
    return {key: list(map(list, sorted(answers))) for key, answers in found.items()}


def _are_same(a: Any, b: Any) -> bool:
    if isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike):
        return os.path.realpath(os.path.expanduser(a)) == os.path.realpath(os.path.expanduser(b))
    return a is b


def _can_be_read_again(source: Any) -> bool:
    is_named = isinstance(source, str | os.PathLike)
    return bool(lasting_path(source)) if is_named else not isinstance(source, Iterator)
