"""The history of each pool row: when it was chosen, and with which label and weight."""

from typing import Any, NamedTuple

import numpy as np

from jaxst.methods.records import Plan

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Ledger(NamedTuple):
    """The history of the pool, as arrays [pool].

    Attributes:
      chosen: a mask of the rows in the latest round.
      labels, weights: from the last round that chose the row.
      scores: the latest `Plan.scores`, or NaN if the method gives none.
      first_round: the first round that chose the row, or 0.
    """

    chosen: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    first_round: np.ndarray

    @classmethod
    def blank(cls, pool: int) -> "Ledger":
        zeros, unknown = np.zeros(pool, np.int32), np.full(pool, np.nan, np.float32)
        return cls(zeros.astype(bool), zeros, np.ones(pool, np.float32), unknown, zeros)

    @property
    def plan(self) -> Plan:
        return Plan(self.chosen, self.labels, self.weights)

    def updated(self, plan: Plan, round: int) -> "Ledger":
        is_new = plan.chosen & (self.first_round == 0)
        return Ledger(
            np.asarray(plan.chosen),
            np.where(plan.chosen, plan.labels, self.labels),
            np.where(plan.chosen, plan.weights, self.weights),
            self.scores if plan.scores is None else np.asarray(plan.scores),
            np.where(is_new, round, self.first_round),
        )


def plan_stats(plan: Plan, classes: int) -> dict[str, Any]:
    """Summarises a plan for the log, as JSON values."""
    counts = np.bincount(plan.labels[plan.chosen], minlength=classes)
    stats: dict[str, Any] = {"chosen": int(counts.sum()), "class_counts": counts.tolist()}
    if plan.chosen.any():
        spreads = {"weight_quantiles": plan.weights, "score_quantiles": plan.scores}
        stats["weight"] = float(plan.weights[plan.chosen].mean())
        stats |= {
            name: np.quantile(values[plan.chosen], _QUANTILES).tolist()
            for name, values in spreads.items()
            if values is not None
        }
    return stats | {name: np.asarray(value).tolist() for name, value in plan.stats.items()}
