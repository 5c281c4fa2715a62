"""What a run has done with each pool row."""

from typing import Any, NamedTuple

import numpy as np

from jaxst.methods.base import Plan

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Ledger(NamedTuple):
    """Arrays [pool].

    Attributes:
      chosen: the rows of the latest round.
      labels, weights: from the last round that chose the row.
      scores: the method's latest, or NaN if it has none.
      first_round: the first round that chose the row, or 0.
    """

    chosen: Any
    labels: Any
    weights: Any
    scores: Any
    first_round: Any

    @classmethod
    def blank(cls, pool: int) -> "Ledger":
        zeros, unknown = np.zeros(pool, np.int32), np.full(pool, np.nan, np.float32)
        return cls(zeros.astype(bool), zeros, np.ones(pool, np.float32), unknown, zeros)

    @property
    def plan(self) -> Plan:
        return Plan(self.chosen, self.labels, self.weights)

    def entered(self, plan: Plan, round: int) -> "Ledger":
        is_new = plan.chosen & (self.first_round == 0)
        return Ledger(
            plan.chosen,
            np.where(plan.chosen, plan.labels, self.labels),
            np.where(plan.chosen, plan.weights, self.weights),
            self.scores if plan.scores is None else plan.scores,
            np.where(is_new, round, self.first_round),
        )


def describe(plan: Plan, classes: int) -> dict[str, Any]:
    """A round's figures for the log."""
    counts = np.bincount(plan.labels[plan.chosen], minlength=classes)
    spreads = {"weight_quantiles": plan.weights, "score_quantiles": plan.scores}
    return {
        "chosen": int(counts.sum()),
        "class_counts": counts.tolist(),
        "weight": float(plan.weights[plan.chosen].mean()),
        **{
            name: np.quantile(values[plan.chosen], _QUANTILES).tolist()
            for name, values in spreads.items()
            if values is not None
        },
        **{name: np.asarray(value).tolist() for name, value in plan.stats.items()},
    }
