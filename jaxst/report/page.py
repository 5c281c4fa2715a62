"""`report.html`: one file with no script and no outside resource. Jinja escapes every text."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxst.evaluation.quality import ClassScores, Confusion
from jaxst.evaluation.results import Results
from jaxst.report import charts
from jaxst.report.rendering import template
from jaxst.report.summary import Summary

_CLASSES_SHOWN = 12
_PATH_START = re.compile(r"(?<![\w./\\])(?:~?/(?!/)|[A-Za-z]:\\)")
_FOLDER_END = re.compile(r"[/\\](?![\s,:;'\"]|\.?$|\.\s)")


@dataclasses.dataclass(frozen=True)
class Page:
    """What the report is made from.

    Attributes:
      mistakes: each of the commonest confusions, with the texts of its examples.
      suspects: (text, label, suggested label, its probability), or None if none were looked for.
      next_rows: (text, the model's guess).
      groups: (rows, examples) of the texts that are far from every class.
      wrong: the weak labels that are probably wrong, in the form of `suspects`.
      files: the names of the CSV files that are written with the report.
    """

    name: str
    model: str
    metrics: Mapping[str, Any]
    results: Results
    summary: Summary
    mistakes: Sequence[tuple[Confusion, Sequence[str]]]
    suspects: Sequence[tuple[str, str, str, float]] | None
    next_rows: Sequence[tuple[str, str]]
    groups: Sequence[tuple[int, Sequence[str]]]
    wrong: Sequence[tuple[str, str, str, float]]
    files: Sequence[str]


def render(page: Page) -> str:
    classes, rounds, scored = page.metrics["classes"], page.metrics["rounds"], page.results.scored
    plots: dict[str, Any] = {
        "shares": charts.class_shares(page.results.class_counts, classes),
        "scores": charts.spread(rounds, "score_quantiles"),
        "weights": charts.spread(rounds, "weight_quantiles", at_least=1.0),
        "matrix": None,
        "reliability": scored
        and scored.space.reliability(scored.truth, scored.probabilities, scored.weights),
    }
    if scored and not scored.space.multi_label:
        plots["matrix"] = charts.confusion_matrix(scored.truth, scored.probabilities.argmax(1))
    by_class = sorted(zip(classes, page.results.by_class, strict=False), key=_weakest_first)
    shown = {"classes": classes, "by_class": by_class, "classes_shown": _CLASSES_SHOWN}
    shown["warnings"] = [without_folders(warning) for warning in page.metrics["warnings"]]
    return template("report.html.j2").render(
        vars(page) | plots | shown, verdict=page.results.verdict, scored=scored
    )


def without_folders(message: str) -> str:
    """Cuts each absolute path in `message` to its last name, because people share reports.

    A folder's name may hold spaces and punctuation, so only the disk can tell where a path ends.
    """
    for start in reversed([found.start() for found in _PATH_START.finditer(message)]):
        ends = [found.end() for found in _FOLDER_END.finditer(message, start)]
        ends = [end for end in ends if os.path.isdir(os.path.expanduser(message[start:end]))]
        if ends and ends[-1] > start + 1:
            message = message[:start] + message[ends[-1] :]
    return message


def _weakest_first(entry: tuple[str, ClassScores]) -> tuple[bool, float]:
    """Sorts by the lower of precision and recall. Classes without rows come last."""
    rows, precision, recall = entry[1]
    return not rows, min(precision or 0.0, recall or 0.0)
