"""`sources.json`: where a run's rows came from, so that an update finds them and sees edits."""

import os
from typing import Any, Literal, NamedTuple, TypeAlias

from jaxst.common import versioned
from jaxst.store.folder import FORMAT, RunFolder

SOURCES_FILE = "sources.json"
Role: TypeAlias = Literal["labeled", "unlabeled", "test", "table"]
# By the key of each text, the distinct answers that its rows give. An answer is a list of labels.
Answers: TypeAlias = dict[str, list[list[str]]]


class SourceRecord(NamedTuple):
    """A source as a run read it. The role "table" is a table that a run wrote to be filled in.

    Attributes:
      path: an absolute path or a hub name, or None for rows that cannot be read again.
      options: the `ReadOptions` that it was read with.
      label_column: the column that gave labels, if one did.
      in_pool: whether some of its rows joined the pool.
      sample: the keys of some of its texts, by which it is recognised after a move.
      answers: its labels, or None if they were not used or not recorded.
      digest: the hash of its rows, which stands in for a sample that a run did not keep.
    """

    role: Role
    path: str | None
    options: dict[str, Any]
    label_column: str | None = None
    in_pool: bool = False
    sample: tuple[str, ...] = ()
    answers: Answers | None = None
    digest: str | None = None


class Sources(NamedTuple):
    """`run` is where the run's folder was, and `working_folder` where its command ran."""

    run: str
    working_folder: str
    records: tuple[SourceRecord, ...]


def write_sources(folder: RunFolder, records: tuple[SourceRecord, ...]) -> None:
    sources = Sources(str(folder.path), os.getcwd(), records)._asdict()
    folder.write_json(SOURCES_FILE, sources | {"records": [r._asdict() for r in records]})


def read_sources(folder: RunFolder) -> Sources | None:
    """Returns None for a run of a release that wrote no such file."""
    if not (stored := versioned.read(folder.path / SOURCES_FILE, FORMAT)):
        return None
    try:
        records = tuple(SourceRecord(**record) for record in stored["records"])
        return Sources(stored["run"], stored["working_folder"], records)
    except (KeyError, TypeError) as error:
        raise versioned.damaged(folder.path / SOURCES_FILE) from error
