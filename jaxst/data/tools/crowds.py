"""A row for each answer of each worker, as MTurk, Toloka and crowd-kit write them.

Such rows may hold their answers in any tool's form, so this module amends that tool's `Export`.
"""

import dataclasses
import re
from collections.abc import Sequence

from jaxst.data.cells import is_blank
from jaxst.data.names import LABEL_NAMES, TEXT_NAMES, leaf_key
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, class_names, word

_WORKER = re.compile(r"(worker|annotator|rater|coder|labell?er|performer|contributor)(id)?")
_TASK = re.compile(r"task|(task|hit|unit|item)id")
_STATUS = re.compile(r"(assignment)?status")
_NOT_DONE = {"rejected", "skipped", "expired"}
_NOTE = "Rejected, skipped and expired rows give no label. See --clean."


def amended(table: Table, export: Export) -> Export:
    """Merges the rows of each task, if the table has a column of workers."""
    workers, tasks, statuses = (
        [column for column in table.columns if pattern.fullmatch(leaf_key(column))]
        for pattern in (_WORKER, _TASK, _STATUS)
    )
    if not workers or export.task:
        return dataclasses.replace(export, worker=next(iter(workers), None))
    inputs = [c for c in table.columns if re.match(r"(?i)input[.:]", c)]
    answers = [c for c in table.columns if re.match(r"(?i)(answer|output)[.:]", c)]
    answers = [c for c in answers if (seen := table.profile(c)).count and not seen.is_sentences]
    others = [c for c in inputs or table.columns if c not in workers]
    texts = inputs or [c for c in others if leaf_key(c) in TEXT_NAMES]
    texts = texts or sorted(others, key=lambda column: table.profile(column).words)[-1:]
    reject = table.find("Reject") or ""  # MTurk's column for the reason of a rejection

    def is_done(row: Record) -> bool:
        return is_blank(row.get(reject)) and not _NOT_DONE & {word(row.get(c)) for c in statuses}

    def votes(task: Sequence[Record], column: str) -> list[object]:
        kept = filter(is_done, task)
        return [class_names(vote) for row in kept for vote in export.votes([row], column)]

    named = [column for column in answers if leaf_key(column) in LABEL_NAMES]
    unused = [c for c in table.columns if c not in others] + statuses
    return dataclasses.replace(
        export,
        name=export.name or "a row for each annotator",
        note=export.note if all(map(is_done, table.sample)) else f"{export.note} {_NOTE}".strip(),
        questions=export.questions or named or answers,
        metadata=[*export.metadata, *unused, *(c for c in tasks if c not in texts)],
        task=[*tasks, *texts],
        worker=workers[0],
        votes=votes,
    )
