"""The rows that one round chose, as a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxst.methods import Plan
from jaxst.report.tables import Row
from jaxst.training.seen import Measures


def round_file(round: int) -> str:
    return f"rounds/{round}.csv"


def round_table(
    plan: Plan, measures: Measures, numbers: np.ndarray, classes: Sequence[str]
) -> Iterator[Row]:
    """A header, then a line for each chosen row. `numbers` are the pool's row numbers."""
    yield "row", "pseudo_label", "weight", "score", "confidence"
    unknown = np.full(len(numbers), np.nan)
    scores = unknown if plan.scores is None else plan.scores
    figures = plan.weights, scores, measures.get("confidence", unknown)
    for row in np.flatnonzero(plan.chosen):
        yield (
            int(numbers[row]),
            classes[int(plan.labels[row])],
            *(_brief(float(f[row])) for f in figures),
        )


def _brief(value: float) -> float | None:
    """Rounds to six significant digits, because weights differ both near 0 and near 1."""
    return None if np.isnan(value) else float(f"{value:.6g}")
