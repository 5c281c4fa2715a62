"""What the default method carries from round to round, and what it tells of it at the end."""

import functools
from typing import Any, NamedTuple

import numpy as np
import optax

from jaxst.methods.auto.calibration import UNKNOWN
from jaxst.methods.auto.guard import REASONS, Alarm
from jaxst.methods.auto.held_out import HeldOut
from jaxst.methods.auto.labeling import Labeling
from jaxst.methods.records import Findings, Task, VoteFindings
from jaxst.training.model import Outputs, Params


class AutoState(NamedTuple):
    """The state of `Auto`. Every field keeps its shape.

    Attributes:
      kept, pool: the last parameters that the guard passed, and their outputs for the pool.
      targets: the pool's probabilities. A row that is kept out of training has zeros.
      held_out, prior, is_far, thresholds, votes: as in `Findings`. The last two are None in a task
        that has no use for them.
      start_accuracy, accuracy: on held-out rows, from the labels alone and with the pool.
      reviews: how many labelings the guard has passed.
      changed, calibrated: whether `kept` predicts other than the start did, and is calibrated.
    """

    kept: Params
    pool: Outputs
    targets: np.ndarray
    held_out: np.ndarray
    prior: np.ndarray
    is_far: np.ndarray
    thresholds: np.ndarray | None = None
    votes: VoteFindings | None = None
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
        by_class = task.pool, task.classes
        votes = VoteFindings(zeros(by_class), zeros(by_class), np.zeros(task.sources, bool))
        return cls(
            kept=params,
            pool=Outputs(zeros(by_class), zeros((task.pool, width))),
            targets=zeros(by_class),
            held_out=zeros((2, task.labeled, task.classes)),
            prior=zeros(task.classes),
            is_far=np.zeros(task.pool, bool),
            thresholds=zeros(task.classes) if task.multi_label else None,
            votes=votes if task.sources and not task.multi_label else None,
        )

    @property
    def in_use(self) -> np.ndarray:
        """The indices of the pool rows that are not kept out of training."""
        return np.flatnonzero(self.targets.any(axis=1))

    @property
    def confidence(self) -> float:
        """The measured accuracy, or else the one to which the targets were scaled."""
        if np.isnan(self.accuracy):
            return float(self.targets[self.in_use].max(axis=1).mean())
        return float(self.accuracy)

    def with_labeling(self, rows: np.ndarray, labeling: Labeling) -> "AutoState":
        """Takes over what the first labeling found out about the pool's `rows`."""
        if votes := labeling.votes:
            beliefs, posteriors = (self._spread(rows, part) for part in votes[:2])
            votes = VoteFindings(beliefs, posteriors, votes.is_used)
        return self._replace(
            is_far=self._spread(rows, labeling.is_far),
            votes=votes,
            prior=labeling.shares.astype(np.float32),
            held_out=np.stack(labeling.held_out).astype(np.float32),
        )

    def with_targets(self, rows: np.ndarray, targets: np.ndarray) -> "AutoState":
        return self._replace(targets=self._spread(rows, targets.astype(np.float32)))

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
        is_repeat = ~(self.targets.any(axis=1) | self.is_far)
        counts = {"repeats": int(is_repeat.sum()), "far_rows": int(self.is_far.sum())}
        return Findings(
            stopped=self._why_stopped() if self.alarm else None,
            self_trained=bool(self.changed),
            held_out=self.held_out if HeldOut(*self.held_out).after.any() else None,
            pool=self.pool,
            prior=self.prior,
            figures=measured | counts | {"calibrated": bool(self.calibrated)},
            is_far=self.is_far,
            is_repeat=is_repeat,
            thresholds=self.thresholds if self.changed else None,
            votes=self.votes,
        )

    def _spread(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """An array for the whole pool, with `values` at `rows` and zeros elsewhere."""
        everywhere = np.zeros((len(self.targets), *values.shape[1:]), values.dtype)
        everywhere[rows] = values
        return everywhere

    def _why_stopped(self) -> str:
        when = f"after round {self.reviews}" if self.reviews else "before round 1"
        kept = "the model from before that round" if self.changed else "the starting model"
        reason = REASONS[Alarm(int(self.alarm))]
        return f"The guard stopped self-training {when}, because {reason}. It kept {kept}."
