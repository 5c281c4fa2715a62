"""Scores a finished run's pseudo-labels against the pool's true labels, which it never saw."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxst.data.tables import formulas, label_key
from jaxst.report.rounds import round_file

# Pools are in random order, so their first rows are a fair sample for a scatter plot.
_WEIGHTS_KEPT = 132


class ChosenRow(NamedTuple):
    """A pool row that a round trained on. `right` is None if its true label is unknown."""

    row: int
    label: str
    weight: float
    confidence: float | None
    right: bool | None


def check_run(
    run: Path, summaries: Iterable[Mapping[str, Any]], truth: Sequence[str | None]
) -> dict[str, Any]:
    """Computes the `rounds` and `weights` entries of a cell's result.

    Args:
      run: The run's folder, which has a file of the chosen rows for each round.
      summaries: The run's summary of each self-training round.
      truth: The true label of each pool row, or None.
    """
    passed = {summary["round"]: summary.get("passed") for summary in summaries}
    chosen = {round: _read(run / round_file(round), truth) for round in passed}
    return {
        "rounds": [{"round": n, **errors(rows), "passed": passed[n]} for n, rows in chosen.items()],
        "weights": first_weights(chosen),
    }


def errors(chosen: Sequence[ChosenRow]) -> dict[str, float | None]:
    """The share of the rows whose pseudo-label is wrong, and those rows' share of the weight."""
    known = [choice for choice in chosen if choice.right is not None]
    wrong = [choice for choice in known if not choice.right]
    weight = sum(choice.weight for choice in known)
    return {
        "chosen": len(chosen),
        "error": len(wrong) / len(known) if known else None,
        "weighted_error": sum(choice.weight for choice in wrong) / weight if weight else None,
    }


def first_weights(chosen: dict[int, list[ChosenRow]]) -> list[dict[str, float | None]]:
    """A sample of rows from the first round in which some weight differs from 1.

    A row's confidence is from the round that first chose it. For GNC, that gives the weights after
    the first episode and the teacher's confidence.
    """
    confidence: dict[int, float | None] = {}
    for round, rows in chosen.items():
        confidence = {choice.row: choice.confidence for choice in rows} | confidence
        if any(choice.weight != 1 for choice in rows):
            counts = Counter(choice.label for choice in rows)
            return [
                {
                    "round": round,
                    "weight": choice.weight,
                    "confidence": confidence[choice.row],
                    "class_share": counts[choice.label] / len(rows),
                    "right": choice.right,
                }
                for choice in rows[:_WEIGHTS_KEPT]
            ]
    return []


def _read(file: Path, truth: Sequence[str | None]) -> list[ChosenRow]:
    def choice(line: dict[str, str]) -> ChosenRow:
        row, label = int(line["row"]), formulas.restored(line["pseudo_label"])
        true = truth[row - 1]
        confidence = float(line["confidence"]) if line["confidence"] else None
        right = None if true is None else label_key(true) == label_key(label)
        return ChosenRow(row, label, float(line["weight"]), confidence, right)

    with file.open(encoding="utf-8", newline="") as opened:
        return list(map(choice, csv.DictReader(opened)))
