"""The files that a finished run writes beside its model."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from jaxst.data.tables import Roles, Rows, csv_lines
from jaxst.engine.ledger import Ledger
from jaxst.evaluation.audit import worth_labeling
from jaxst.evaluation.results import Results
from jaxst.report import tables
from jaxst.report.page import Page, render
from jaxst.report.summary import Summary

_EXAMPLES_SHOWN = 8


class Context(NamedTuple):
    """What the report shows of a run besides its `Results`.

    Attributes:
      out, model: the run's folder and its starting model, as the user named them.
      classes: {name: description}.
      labeled, pool, test: the rows as they were read.
      ledger, sample: the history of the pool rows that the method worked with, and their indices.
      columns: the column names that the user chose, which `label_next.csv` repeats.
      label_next: how many rows to suggest for labeling.
    """

    out: str
    model: str
    classes: Mapping[str, str | None]
    labeled: Rows | None
    pool: Rows | None
    test: Rows | None
    ledger: Ledger
    sample: np.ndarray
    columns: Roles
    label_next: int
    summary: Summary


def report_files(
    results: Results, metrics: Mapping[str, Any], run: Context
) -> dict[str, Iterable[str]]:
    """Returns each file's name and its contents, in pieces so that a large table is streamed."""
    classes, labeled, pool, audit = list(run.classes), run.labeled, run.pool, results.audit
    made: dict[str, Iterable[tables.Row]] = {}
    suspects, next_rows = None, []
    if results.suspects is not None and labeled is not None:
        made["suspect_labels.csv"] = tables.suspects_table(results.suspects, labeled, classes)
        given = labeled.labels()
        suspects = [
            (_text(labeled, row), str(given[row]), classes[suggested], probability)
            for row, _, suggested, probability in results.suspects[:_EXAMPLES_SHOWN]
        ]
    if audit is not None and pool is not None:
        rows = worth_labeling(audit, pool, labeled, run.label_next)
        made["audit.csv"] = tables.audit_table(
            audit, pool, labeled, classes, run.ledger, run.sample
        )
        made["label_next.csv"] = tables.label_next_table(
            rows, audit, pool, labeled, run.classes, run.columns
        )
        next_rows = [(_text(pool, r), classes[audit.label[r]]) for r in rows[:_EXAMPLES_SHOWN]]
    names = _last_part(run.out), _last_part(run.model)
    scored = run.test or labeled
    mistakes = [
        (mistake, [_text(scored, results.scored_rows[i]) for i in mistake.examples])
        for mistake in results.confusions
        if scored
    ]
    page = Page(*names, metrics, results, run.summary, mistakes, suspects, next_rows, list(made))
    return {name: csv_lines(table) for name, table in made.items()} | {
        "report.html": [render(page)]
    }


def _text(rows: Rows, row: int) -> str:
    return tables.joined(rows.texts(row, row + 1)[0])


def _last_part(path: str) -> str:
    """Drops the folders from a path, because people share reports."""
    return PurePosixPath(path.replace("\\", "/")).name or "run"
