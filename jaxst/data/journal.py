"""`journal.jsonl`: a labeling session's texts, and every change to its classes and labels.

The first line is the `Header`. Each later line sets some entries of the `State`'s tables, and
null removes an entry:

    {"change": "label", "set": {"classes": {"1": {"name": "refund", "description": null}},
                                "labels": {"17": [1]}}}
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from jaxst.data.records import Record, Records
from jaxst.errors import JaxstError

JOURNAL_FILE, FORMAT = "journal.jsonl", 1
_MARK = "jaxst_journal"
# The number of the class that stands for "none of these".
NONE = 0

Patch: TypeAlias = dict[str, dict[Any, Any]]


class Header(NamedTuple):
    """The first `rows` texts are the pool. Later ones came with a file of labels."""

    rows: int
    multi_label: bool
    seed: int

    def line(self) -> str:
        return json.dumps({_MARK: FORMAT, **self._asdict()}) + "\n"


class State(NamedTuple):
    """A session's tables. Rows count from 0, and a class keeps its number when it is renamed.

    Attributes:
      texts: each row's text, and its id in its file.
      classes: each class's `name` and `description`.
      labels: each labeled row's classes, the earliest row first. The copies of a text share the
        entry of its first row.
      bulk: the rows that were labeled together with many others.
      skipped: the rows that the person chose not to label.
      random: the rows that belong to the random sample of the pool.
      given: the `model`, and the classes and labels that came from flags and files, so that none
        is taken twice.
      estimates: for some numbers of labels, the accuracy and its interval at that time.
    """

    texts: Mapping[int, list[Any]]
    classes: Mapping[int, dict[str, Any]]
    labels: Mapping[int, list[int]]
    bulk: Mapping[int, bool]
    skipped: Mapping[int, bool]
    random: Mapping[int, bool]
    given: Mapping[str, Any]
    estimates: Mapping[int, list[float]]

    def patched(self, patch: Patch) -> "State":
        tables = {name: dict(getattr(self, name)) for name in patch}
        _apply(patch, tables)
        return self._replace(**tables)

    def names(self, numbers: list[int]) -> list[str]:
        return [self.classes[number]["name"] for number in numbers]

    def is_random(self, row: int) -> bool:
        return row in self.random and row not in self.bulk


class Change(NamedTuple):
    """A line of the journal. `before` holds the entries that `patch` replaced."""

    kind: str
    patch: Patch
    before: Patch
    undoes: int | None = None

    def line(self) -> str:
        undoes = {} if self.undoes is None else {"undoes": self.undoes}
        return json.dumps({"change": self.kind, **undoes, "set": self.patch}) + "\n"


class Journal(NamedTuple):
    """`size` is the length in bytes of the complete lines."""

    header: Header
    state: State
    changes: list[Change]
    size: int


def entries_of(patch: Patch, tables: Mapping[str, Mapping[Any, Any]]) -> Patch:
    """The present values of the entries that `patch` sets."""
    return {name: {key: tables[name].get(key) for key in patch[name]} for name in patch}


def find(source: Any) -> Path | None:
    """The journal that `source` is or holds, if it is one."""
    if not isinstance(source, str | Path):
        return None
    path = Path(os.path.expanduser(source))
    if not os.path.isfile(file := path / JOURNAL_FILE if os.path.isdir(path) else path):
        return None
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return file if opened.read(32).startswith(f'{{"{_MARK}"'.encode()) else None
    return None


def read(file: Path) -> Journal:
    """Replays the journal. A last line without its end was never acknowledged, and is left out."""
    *lines, _ = file.read_bytes().split(b"\n")
    tables: Patch = {name: {} for name in State._fields}
    changes: list[Change] = []
    number = 1
    try:
        first = json.loads(lines[0])
        if is_readable := first[_MARK] <= FORMAT:
            header = Header._make(first[name] for name in Header._fields)
        for entry in lines[1:] if is_readable else ():
            number += 1
            line = json.loads(entry)
            patch = {
                name: {key if name == "given" else int(key): value for key, value in table.items()}
                for name, table in line["set"].items()
            }
            before = entries_of(patch, tables)
            changes.append(Change(line["change"], patch, before, line.get("undoes")))
            _apply(patch, tables)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise JaxstError(
            f"Line {number} of {file} is damaged. Restore the file from a copy, or mend that line."
        ) from error
    if not is_readable:
        raise JaxstError(f"A newer jaxst wrote {file}. Upgrade jaxst to open it.")
    return Journal(header, State(**tables), changes, sum(map(len, lines)) + len(lines))


def label_records(header: Header, state: State) -> Records:
    """The texts as a table. A label outside the random sample has a guess, as in label_next.csv."""
    from jaxst.data.tables import GUESS_COLUMN  # That package imports this module.

    def rows() -> Iterator[Record]:
        for row, (text, name) in state.texts.items():
            label: Any = state.names(state.labels[row]) if row in state.labels else None
            is_picked = label is not None and not state.is_random(row)
            guess = (" | ".join(label) or "(no class)") if is_picked else None
            label = label if header.multi_label else label and label[0]
            yield {"id": name or str(row + 1), "text": text, "label": label, GUESS_COLUMN: guess}

    kinds = dict.fromkeys(("text", "label", "id", GUESS_COLUMN), pa.string())
    kinds |= {"label": pa.list_(pa.string())} if header.multi_label else {}
    return Records(pa.schema(kinds), rows(), has_roles=True)


def _apply(patch: Patch, tables: Patch) -> None:
    for name, entries in patch.items():
        for key, value in entries.items():
            if value is None:
                tables[name].pop(key, None)
            else:
                tables[name][key] = value
