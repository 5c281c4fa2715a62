"""The finished cells' results as flat records, from which the tables and plots are made."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jaxst.experiments.cells import Cell
from jaxst.experiments.design import Design
from jaxst.experiments.summaries import Score


class RoundError(NamedTuple):
    """One round of one run. The errors are None if the pool has no labels to check against."""

    task: str
    method: str
    seed: int
    round: int
    chosen: int
    error: float | None
    weighted_error: float | None
    passed: float | None = None


class RowWeight(NamedTuple):
    """One row, in the first round of a run that weighted its rows."""

    task: str
    method: str
    seed: int
    round: int
    weight: float
    confidence: float | None
    class_share: float
    right: bool | None


class ExperimentResults(NamedTuple):
    scores: list[Score]
    rounds: list[RoundError]
    weights: list[RowWeight]


def collect(
    design: Design, finished: Iterable[tuple[Cell, Mapping[str, Any]]]
) -> ExperimentResults:
    results = ExperimentResults([], [], [])
    for cell, result in finished:
        results.scores.extend(_score(cell, test, result) for test in design.tasks[cell.task].test)
        results.rounds.extend(_record(RoundError, cell, found) for found in result["rounds"])
        results.weights.extend(_record(RowWeight, cell, found) for found in result["weights"])
    return results


def _record(kind: Any, cell: Cell, stored: Mapping[str, Any]) -> Any:
    """By name, so that a figure newer than the cell is blank."""
    return kind(cell.task, cell.method, cell.seed, *map(stored.get, kind._fields[3:]))


def _score(cell: Cell, test: str, result: Mapping[str, Any]) -> Score:
    return Score(
        task=cell.task,
        test=test,
        method=cell.method,
        seed=cell.seed,
        accuracy=result["tests"][test]["accuracy"],
        macro_f1=result["tests"][test]["macro_f1"],
        test_rows=result["tests"][test]["rows"],
        labeled_rows=result["rows"]["labeled"],
        unlabeled_rows=result["rows"]["unlabeled"],
        seconds=result["seconds"],
        same_as=result["same_as"],
    )
