"""The finished cells' results as flat records, from which the tables and plots are made."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from jaxst.experiments.cells import Cell
from jaxst.experiments.design import Design
from jaxst.experiments.summaries import Score


class RoundError(NamedTuple):
    """The quality of the pseudo-labels in one round of one run.

    Attributes:
      chosen: The number of pool rows that the round trained on.
      error: The share of them with a wrong pseudo-label, or None if the pool has no true labels.
      weighted_error: The same, with each row counted by its weight.
      passed: The share of them above the loss's confidence threshold, if it has one.
    """

    task: str
    method: str
    seed: int
    round: int
    chosen: int
    error: float | None
    weighted_error: float | None
    passed: float | None = None


class RowWeight(NamedTuple):
    """A pool row's weight in the first round of a run in which some weight differs from 1.

    Attributes:
      confidence: The model's confidence in the round that first chose the row.
      class_share: The share of the round's rows that have the same pseudo-label.
      right: Whether the pseudo-label is correct, or None if the true label is unknown.
    """

    task: str
    method: str
    seed: int
    round: int
    weight: float
    confidence: float | None
    class_share: float
    right: bool | None


Record = TypeVar("Record", RoundError, RowWeight)


class ExperimentResults(NamedTuple):
    """The lines of runs.csv, rounds.csv and weights.csv."""

    scores: list[Score]
    rounds: list[RoundError]
    weights: list[RowWeight]


def collect(design: Design, done: Iterable[tuple[Cell, Mapping[str, Any]]]) -> ExperimentResults:
    results = ExperimentResults([], [], [])
    for cell, result in done:
        results.scores.extend(_score(cell, test, result) for test in design.tasks[cell.task].test)
        results.rounds.extend(_record(RoundError, cell, found) for found in result["rounds"])
        results.weights.extend(_record(RowWeight, cell, found) for found in result["weights"])
    return results


def _record(kind: type[Record], cell: Cell, stored: Mapping[str, Any]) -> Record:
    """Looks each field up by name. A field that an older jaxst did not store becomes None."""
    named = {**stored, "task": cell.task, "method": cell.method, "seed": cell.seed}
    return kind._make(map(named.get, kind.__annotations__))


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
