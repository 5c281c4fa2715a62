"""Exports of labeling tools, surveys and help desks, one module each.

A format reads a file into rows. A tool then says what those rows mean, so it works for every
format. To add a tool, write a module with `recognize(table)` and list it in `TOOLS`.
"""

import collections
import dataclasses
from collections.abc import Collection, Hashable, Iterator
from typing import Protocol

import pyarrow as pa

from jaxst.data.answers import answer_labels
from jaxst.data.cells import as_text, plain
from jaxst.data.labels import BY_WORKER, cell_votes, label_keys
from jaxst.data.messages import Places, counted
from jaxst.data.names import LABEL_NAMES, leaf_key
from jaxst.data.options import ReadOptions
from jaxst.data.records import Record, Records
from jaxst.data.tools import (
    argilla,
    chats,
    crowds,
    doccano,
    jira,
    label_studio,
    manifests,
    one_hot,
    prodigy,
    qualtrics,
    spread,
    survey_monkey,
    zendesk,
)
from jaxst.data.tools._export import Export, Table


class Tool(Protocol):
    """The function that a tool's module defines."""

    def recognize(self, table: Table) -> Export | None:
        """How to read the table, or None if this tool did not write it."""


# The first tool that recognizes a table reads it, so those with the surest signs come first.
TOOLS: tuple[Tool, ...] = (
    label_studio,
    prodigy,
    argilla,
    qualtrics,
    survey_monkey,
    jira,
    zendesk,
    doccano,
    manifests,
    chats,
    one_hot,
    spread,
)


def recognize(
    records: Records, options: ReadOptions, wants_labels: bool, reserved: Collection[str]
) -> Export:
    """Finds the tool that wrote `records`, drops its extra header rows and adds its text columns.

    A table that no tool wrote gets an `Export` that changes nothing. The `reserved` columns
    have another use, so they count as metadata.
    """
    if records.has_roles and "label" not in records.schema.names:  # bare texts
        return Export("")
    columns = [column for column in records.schema.names if column not in reserved]
    table = Table(records, columns, records.sample(), options, wants_labels)
    export = next(filter(None, (tool.recognize(table) for tool in TOOLS)), Export(""))
    export = crowds.amended(table, export) if options.clean else export
    if not export.name:
        return Export("", metadata=reserved)
    records.notes.append(f"Read as {export.name}. {export.note}".strip())
    for _ in range(export.header_rows):
        next(records.rows)
    if added := {k: get for k, get in export.texts.items() if k not in records.schema.names}:
        records.schema = pa.schema([*records.schema, *((name, pa.string()) for name in added)])
        records.rows = (
            {**row, **{k: get(row) for k, get in added.items()}} for row in records.rows
        )
    return dataclasses.replace(export, metadata=[*export.metadata, *reserved])


def annotated(
    records: Records,
    export: Export,
    column: str | None,
    options: ReadOptions,
    merged: bool,
    weak: Collection[str] = (),
) -> Iterator[Record]:
    """The rows of `records`, with the annotators' answer in the label column `column`.

    With `merged`, rows that annotate the same task become one. Annotators who disagree are
    settled by the commonest answer, and a tie leaves the row unlabeled. In the `weak` columns,
    every annotator's answer is kept.
    """
    if not export.name:
        return records.rows
    tasks: Iterator[list[Record]] = ([row] for row in records.rows)
    if export.task and (merged or export.always_merged):
        grouped: dict[Hashable, list[Record]] = collections.defaultdict(list)
        for number, row in enumerate(rows := records.load()):
            grouped[export.task_key(row, number)].append(row)
        if len(grouped) < len(rows):
            records.notes.append(
                f"Merged {len(rows):,} annotations of {counted(len(grouped), 'text')}."
            )
        for name in set(weak) - {column} if export.worker else ():
            _gather_votes(grouped.values(), export, name, options)
        tasks = iter(grouped.values())
    if column is None:
        return (task[0] for task in tasks)
    return _voted(tasks, export, column, options, records.notes)


def _gather_votes(
    tasks: Collection[list[Record]], export: Export, column: str, options: ReadOptions
) -> None:
    """Lists each task's votes in its first row, each after its worker's name and `BY_WORKER`."""
    differs = any(row.get(column) != task[0].get(column) for task in tasks for row in task)
    if differs or leaf_key(column) in LABEL_NAMES:  # Else it came with the task, as an LLM's would.
        for task in tasks:
            votes = [
                f"{as_text(row.get(export.worker or ''))}{BY_WORKER}{vote}"
                for row in task
                for answer in export.votes([row], column)
                for vote in filter(None, cell_votes(answer, options) or ())
            ]
            task[0] = {**task[0], column: votes}


def _voted(
    tasks: Iterator[list[Record]],
    export: Export,
    column: str,
    options: ReadOptions,
    notes: list[str],
) -> Iterator[Record]:
    outvoted, tied = Places("row"), Places("row")
    for number, task in enumerate(tasks, 1):
        votes = list(map(plain, export.votes(task, column)))
        answers = collections.defaultdict(list)
        for vote in votes:
            if labels := answer_labels(vote, options):
                answers[frozenset(label_keys(labels))].append(vote)
        ranked = sorted(answers.values(), key=len, reverse=True)
        no_class: list[str] | None = [] if [] in votes else None
        answer = ranked[0][0] if ranked else no_class
        if len(ranked) > 1 and len(ranked[0]) == len(ranked[1]):
            answer = None
            tied.add(number)
        elif len(ranked) > 1:
            outvoted.add(number)
        yield {**task[0], column: answer}
    if outvoted:
        notes.append(f"Annotators disagree on {outvoted}: took the commonest answer.")
    if tied:
        notes.append(f"Annotators disagree on {tied}, with no majority: read as unlabeled.")
