"""The files that a finished run writes beside its model."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from jaxst.data.tables import Roles, Rows, csv_lines
from jaxst.evaluation.results import Results
from jaxst.report import tables, weak_labels
from jaxst.report.page import Page, render
from jaxst.report.summary import Summary

_EXAMPLES_SHOWN = 8
LABEL_TABLES = {"label_next.csv", "suspect_labels.csv", "wrong_labels.csv", "cleaned_labels.csv"}


class Context(NamedTuple):
    """What the report shows of a run besides its `Results`.

    Attributes:
      out, model: the run's folder and its starting model, as the user named them.
      classes: {name: description}.
      labeled, pool, test: the rows as they were read.
      history: what training did with the pool rows.
      picked: as in `Evidence`.
      weak_labels: the names of the columns of weak labels.
      columns: the column names that the user chose, which the files to fill in repeat.
      audit: whether to write `audit.csv` and `label_next.csv`.
      label_next: how many rows to suggest for labeling.
    """

    out: str
    model: str
    classes: Mapping[str, str | None]
    labeled: Rows | None
    pool: Rows | None
    test: Rows | None
    history: tables.History
    picked: np.ndarray | None
    weak_labels: Sequence[str]
    columns: Roles
    audit: bool
    label_next: int
    summary: Summary


def report_files(
    results: Results, metrics: Mapping[str, Any], run: Context
) -> dict[str, Iterable[str]]:
    """Returns each file's name and its contents, in pieces so that a large table is streamed."""
    classes, labeled, pool, audit = list(run.classes), run.labeled, run.pool, results.audit
    made: dict[str, Iterable[tables.Row]] = {}
    suspects, next_rows, groups, wrong = None, [], [], []
    if results.suspects is not None and labeled is not None:
        made["suspect_labels.csv"] = tables.suspects_table(results.suspects, labeled, classes)
        given = tables.given_labels(labeled)
        suspects = [
            (_text(labeled, row), tables.in_words(given[row]), classes[suggested], probability)
            for row, _, suggested, probability in results.suspects[:_EXAMPLES_SHOWN]
        ]
    if run.audit and audit is not None and pool is not None:
        asked = tables.rows_to_label(audit, pool, labeled, classes, run.label_next)
        rows = np.array([row for row, _ in asked], int)
        answers, space = list(audit.answers(results.space, classes)), results.space
        guesses = [None if is_random else answers[row] for row, is_random in asked]
        made["audit.csv"] = tables.audit_table(audit, space, pool, labeled, classes, run.history)
        made["label_next.csv"] = tables.label_next_table(
            pool.take(rows), guesses, labeled, run.picked, run.classes, run.columns, space
        )
        next_rows = [(_text(pool, r), tables.in_words(answers[r])) for r in rows[:_EXAMPLES_SHOWN]]
        groups = [(size, [_text(pool, r) for r in shown]) for size, shown in results.far_groups]
    if (weak := results.weak_labels) and pool is not None:
        made["wrong_labels.csv"] = weak_labels.wrong_labels_table(
            weak, pool, run.weak_labels, run.columns, classes
        )
        made["cleaned_labels.csv"] = weak_labels.cleaned_table(weak, pool, classes)
        for row in weak.wrong[:_EXAMPLES_SHOWN]:
            found = weak.posteriors[row]
            wrong.append(
                (_text(pool, row), classes[weak.voted[row]], classes[found.argmax()], found.max())
            )
    names = _last_part(run.out), _last_part(run.model)
    scored = run.test or labeled
    mistakes = [
        (mistake, [_text(scored, results.scored_rows[i]) for i in mistake.examples])
        for mistake in results.confusions
        if scored
    ]
    page = Page(
        *names,
        metrics,
        results,
        run.summary,
        mistakes,
        suspects,
        next_rows,
        groups,
        wrong,
        list(made),
    )
    return {name: csv_lines(table) for name, table in made.items()} | {
        "report.html": [render(page)]
    }


def _text(rows: Rows, row: int) -> str:
    return tables.joined(rows.texts(row, row + 1)[0])


def _last_part(path: str) -> str:
    """Drops the folders from a path, because people share reports."""
    return PurePosixPath(path.replace("\\", "/")).name or "run"
