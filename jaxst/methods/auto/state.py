"""What the default method carries from round to round, and what it tells of it at the end."""

import functools
from typing import Any, NamedTuple

import numpy as np
import optax

from jaxst.methods.auto.guard import REASONS, Alarm
from jaxst.methods.auto.held_out import UNKNOWN
from jaxst.methods.auto.labeling import Labeling
from jaxst.methods.records import Findings, Task
from jaxst.training.model import Outputs, Params


class AutoState(NamedTuple):
    """The state of `Auto`. Every field keeps its shape.

    Attributes:
      kept, pool: the last parameters that the guard passed, and their outputs for the pool.
      targets: the pool's probabilities. A row that repeats an earlier one has zeros.
      held_out: as in `Findings`.
      start_accuracy, accuracy: on held-out rows, from the labels alone and with the pool.
      reviews: how many labelings the guard has passed.
      changed, calibrated: whether `kept` predicts other than the start did, and is calibrated.
    """

    kept: Params
    pool: Outputs
    targets: np.ndarray
    held_out: np.ndarray
    prior: np.ndarray
    start_accuracy: np.float32 = UNKNOWN
    accuracy: np.float32 = UNKNOWN
    agreement: np.float32 = UNKNOWN
    reviews: np.int32 = np.int32(0)
    changed: np.bool_ = np.False_
    calibrated: np.bool_ = np.False_
    alarm: np.int32 = np.int32(Alarm.NONE)

    @classmethod
    def blank(cls, task: Task, params: Params) -> "AutoState":
        zeros: Any = functools.partial(np.zeros, dtype=np.float32)
        width = len(params["head"]["kernel"])
        return cls(
            kept=params,
            pool=Outputs(zeros((task.pool, task.classes)), zeros((task.pool, width))),
            targets=zeros((task.pool, task.classes)),
            held_out=zeros((2, task.labeled, task.classes)),
            prior=zeros(task.classes),
        )

    @property
    def distinct(self) -> np.ndarray:
        """The indices of the pool rows that repeat no earlier row."""
        return np.flatnonzero(self.targets.any(axis=1))

    def with_labeling(self, rows: np.ndarray, labeling: Labeling) -> "AutoState":
        """Takes over the first labeling, of the pool's `rows`."""
        return self.with_targets(rows, labeling.targets)._replace(
            prior=labeling.prior.astype(np.float32),
            held_out=labeling.held_out.astype(np.float32),
            start_accuracy=labeling.start_accuracy,
            accuracy=labeling.accuracy,
        )

    def with_targets(self, rows: np.ndarray, targets: np.ndarray) -> "AutoState":
        everywhere = np.zeros_like(self.targets)
        everywhere[rows] = targets
        return self._replace(targets=everywhere)

    def scaled(self, factor: float) -> "AutoState":
        kept = {**self.kept, "head": optax.tree.scale(factor, self.kept["head"])}
        return self._replace(kept=kept, pool=self.pool._replace(logits=factor * self.pool.logits))

    def findings(self) -> Findings:
        figures = {
            "held_out_accuracy_at_start": self.start_accuracy,
            "held_out_accuracy": self.accuracy,
            "agreement": self.agreement,
        }
        measured = {name: value for name, value in figures.items() if not np.isnan(value)}
        repeats = len(self.targets) - len(self.distinct)
        return Findings(
            stopped=self._why_stopped() if self.alarm else None,
            self_trained=bool(self.changed),
            held_out=self.held_out if self.held_out.any() else None,
            pool=self.pool,
            prior=self.prior,
            figures=measured | {"calibrated": bool(self.calibrated), "repeats": repeats},
        )

    def _why_stopped(self) -> str:
        when = f"after round {self.reviews}" if self.reviews else "before round 1"
        kept = "the model from before that round" if self.changed else "the starting model"
        reason = REASONS[Alarm(int(self.alarm))]
        return f"The guard stopped self-training {when}, because {reason}. It kept {kept}."
