"""Self-training with graduated non-convexity on a shifted Geman-McClure cost."""

from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from jaxst import kernels
from jaxst.common.options import NonNegative, Positive, options
from jaxst.methods.base import cross_entropy
from jaxst.methods.pseudo_labels import PseudoLabeling
from jaxst.methods.records import Anchors, Array, Plan, Survey, Task
from jaxst.training.model import Params
from jaxst.training.passes import Measures, Seen


class GncState(NamedTuple):
    """The rows in use and their fixed pseudo-labels, both [pool], and the schedule's state."""

    chosen: Array
    labels: Array
    schedule: kernels.GNCState


@options
class Gnc(PseudoLabeling):
    """Algorithm 1 of "Graduated Non-Convexity for Robust Self-Trained Language Understanding".

    The teacher labels the pool once. Each round trains one epoch, then weights every row by

        w = (s / (s + (loss - eps)^2))^2,  s = mu * c_bar^2,

    and lowers `mu`, until it reaches 1.
    """

    robust_cost: Literal["sgm", "gm"] = "sgm"
    c_bar: Positive | None = 0.01
    alpha: NonNegative = 2.0
    factor: Annotated[float, Field(gt=1)] = 2.8
    squared: bool = False

    @property
    def _schedule(self) -> kernels.GNCSchedule:
        return kernels.gnc(
            cost=self.robust_cost, c_bar=self.c_bar, alpha=self.alpha, factor=self.factor
        )

    def init(self, task: Task, params: Params, key: jax.Array) -> GncState:
        everything, unknown = np.ones(task.pool, bool), np.zeros(task.pool, np.int32)
        return GncState(everything, unknown, self._schedule.init(task.pool))

    def survey(self, state: GncState, round: int) -> Survey:
        return Survey(rows=state.chosen)

    def measure(self, state: GncState, seen: Seen, anchors: Anchors | None) -> Measures:
        losses = cross_entropy(seen.logits, state.labels[seen.index])
        return {**super().measure(state, seen, anchors), "loss": losses}

    def plan(
        self, state: GncState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[GncState, Plan | None]:
        stats, losses = {}, None
        if round == 1:
            chosen = self._confident_rows(measures["confidence"])
            state = state._replace(chosen=chosen, labels=measures["label"])
        else:
            schedule = self._schedule.update(measures["loss"], state.schedule, mask=state.chosen)
            state = state._replace(schedule=schedule)
            if schedule.done:
                return state, None
            stats, losses = {"mu": schedule.mu, "eps": schedule.eps}, measures["loss"]
        weights = state.schedule.weights
        return state, Plan(state.chosen, state.labels, weights, stats=stats, scores=losses)

    def _cost(self, state: GncState, losses: jax.Array) -> jax.Array:
        return jnp.square(losses - state.schedule.eps) if self.squared else losses
