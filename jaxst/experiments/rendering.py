"""Formats an experiment's results as CSV files, and as Markdown and LaTeX tables."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxst.experiments.design import Design
from jaxst.experiments.results import ExperimentResults, RoundError, RowWeight
from jaxst.experiments.summaries import MethodSummary, Score, SeedComparison, SeedSpread, summarize

MARKDOWN = "tables.md"

# The stability verdicts, which follow the four numeric fields.
_VERDICTS = SeedComparison._fields[4:]
_DETAIL_COLUMNS = (
    *("method", "labeled", "pool", *SeedSpread._fields),
    *("baseline", "difference", "95% interval", "stability", "seconds"),
)
_LATEX_ESCAPES = str.maketrans({"_": r"\_", "%": r"\%", "±": r"$\pm$"})
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def files(results: ExperimentResults, design: Design) -> dict[str, str]:
    """Maps the name of each table's file to its text."""
    scores = results.scores
    summaries = summarize(scores, design.baseline_of)
    header = (*MethodSummary._fields[:6], *SeedSpread._fields, "baseline")
    rows = ((*s[:6], *s.spread, s.baseline, *s.comparison, s.seconds) for s in summaries)
    tables = _tables(summaries, design, finished=len({(s.task, s.method, s.seed) for s in scores}))
    return {
        "runs.csv": _csv(Score._fields, scores),
        "rounds.csv": _csv(RoundError._fields, results.rounds),
        "weights.csv": _csv(RowWeight._fields, results.weights),
        "summary.csv": _csv((*header, *SeedComparison._fields, "seconds"), rows),
        MARKDOWN: "\n".join(map(_markdown, tables)),
        "tables.tex": "\n".join(map(_latex, tables)),
    }


def _tables(summaries: Sequence[MethodSummary], design: Design, finished: int) -> list[Table]:
    """An overview with a column for each test set, then a detailed table for each test set."""
    shown = {
        (s.task, s.test, s.method): s for s in summaries if s.metric == design.tasks[s.task].metric
    }
    columns = [(name, test) for name, task in design.tasks.items() for test in task.test]
    total = sum(len(design.methods_of(task)) for task in design.tasks) * len(design.seeds)
    overview = Table(
        f"Mean ± std in %, from {finished} of {total} runs",
        ["method", *map("/".join, columns)],
        [
            [method, *(_mean_and_std(shown.get((*column, method))) for column in columns)]
            for method in design.methods
        ],
    )
    details = [
        Table(f"{task}/{test}: {design.tasks[task].metric} in %", _DETAIL_COLUMNS, rows)
        for task, test in columns
        if (rows := [_row(s) for key, s in shown.items() if key[:2] == (task, test)])
    ]
    return [overview, *details]


def _mean_and_std(summary: MethodSummary | None) -> str:
    values = (summary.spread.mean, summary.spread.std) if summary else ()
    return " ± ".join(_percent(value) for value in values if value is not None)


def _row(summary: MethodSummary) -> list[str]:
    spread, versus = summary.spread, summary.comparison
    ends = [_percent(end, "+") for end in (versus.low, versus.high) if end is not None]
    verdicts = [name.replace("_", " ") for name in _VERDICTS if getattr(versus, name)]
    return [
        summary.method,
        *map(str, (summary.labeled_rows, summary.unlabeled_rows, spread.runs)),
        *map(_percent, (spread.mean, spread.std, spread.min, spread.max)),
        summary.baseline if versus.pairs else "",
        _percent(versus.difference, "+"),
        " to ".join(ends),
        (", ".join(verdicts) or "none") if ends else "",
        "" if summary.seconds is None else f"{summary.seconds:.1f}",
    ]


def _percent(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{100 * value:{sign}z.1f}"


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def _markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    lines = [f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines)


def _latex(table: Table) -> str:
    header, *rows = (
        " & ".join(row).translate(_LATEX_ESCAPES) + r" \\" for row in [table.header, *table.rows]
    )
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{table.title.translate(_LATEX_ESCAPES)}}}",
        _SHRINK_TO_FIT + "{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
        "",
    ]
    return "\n".join(lines)
