"""Self-training with graduated non-convexity on a shifted Geman-McClure cost."""

from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field
from scipy.special import softmax

from jaxst import kernels
from jaxst.common.options import Natural, NonNegative, Positive, options
from jaxst.methods.base import cross_entropy
from jaxst.methods.pseudo_labels import PseudoLabeling
from jaxst.methods.records import Anchors, Array, Plan, Survey, Task
from jaxst.training.mesh import to_host
from jaxst.training.model import Params
from jaxst.training.seen import Measures, Seen, outputs


class GncState(NamedTuple):
    """The rows in use and their fixed pseudo-labels, both [pool], and the schedule's state.

    `neighbors` [pool, k] are each row's nearest under the teacher, if the losses come from them.
    """

    chosen: Array
    labels: Array
    schedule: kernels.GNCState
    neighbors: Array | None = None


@options
class Gnc(PseudoLabeling):
    """Algorithm 1 of "Graduated Non-Convexity for Robust Self-Trained Language Understanding".

    The teacher labels the pool once. Each round trains one epoch, then weights every row by

        w = (s / (s + (loss - eps)^2))^2,  s = mu * c_bar^2,

    and lowers `mu`, until it reaches 1.

    A model soon fits every label, right or wrong, and its losses then tell them apart no longer.
    With `neighbors`, a row's loss is that of its label under its neighbours' mean prediction.
    """

    robust_cost: Literal["sgm", "gm"] = "sgm"
    c_bar: Positive | None = 0.01
    alpha: NonNegative = 2.0
    factor: Annotated[float, Field(gt=1)] = 2.8
    squared: bool = False
    neighbors: Natural = 0

    @property
    def _schedule(self) -> kernels.GNCSchedule:
        return kernels.gnc(
            cost=self.robust_cost, c_bar=self.c_bar, alpha=self.alpha, factor=self.factor
        )

    def init(self, task: Task, params: Params, key: jax.Array) -> GncState:
        everything, unknown = np.ones(task.pool, bool), np.zeros(task.pool, np.int32)
        count = min(self.neighbors, task.pool - 1)
        neighbors = np.zeros((task.pool, count), np.int32) if count else None
        return GncState(everything, unknown, self._schedule.init(task.pool), neighbors)

    def survey(self, state: GncState, round: int) -> Survey:
        return Survey(rows=state.chosen if state.neighbors is None else None)

    def measure(self, state: GncState, seen: Seen, anchors: Anchors | None) -> Measures:
        losses = cross_entropy(seen.logits, state.labels[seen.index])
        more = {} if state.neighbors is None else outputs(seen)
        return {**super().measure(state, seen, anchors), "loss": losses, **more}

    def plan(
        self, state: GncState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[GncState, Plan | None]:
        stats, losses = {}, None
        if round == 1:
            labels, confidence = self._pseudo_labels(measures)
            state = state._replace(chosen=self._confident_rows(confidence), labels=labels)
            if state.neighbors is not None:
                nearest = _nearest(measures["embeddings"], state.neighbors.shape[1])
                state = state._replace(neighbors=nearest)
        else:
            losses = (
                measures["loss"] if state.neighbors is None else _neighbor_losses(state, measures)
            )
            schedule = self._schedule.update(losses, state.schedule, mask=state.chosen)
            state = state._replace(schedule=schedule)
            if schedule.done:
                return state, None
            stats = {"mu": schedule.mu, "eps": schedule.eps}
        weights = state.schedule.weights
        return state, Plan(state.chosen, state.labels, weights, stats=stats, scores=losses)

    def _cost(self, state: GncState, losses: jax.Array) -> jax.Array:
        return jnp.square(losses - state.schedule.eps) if self.squared else losses


def _nearest(embeddings: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` nearest other rows."""
    found = np.asarray(kernels.knn(embeddings, embeddings, count + 1)[1])
    # Among equal rows, a row need not be its own first neighbour.
    order = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, order[:, :count], axis=1).astype(np.int32)


def _neighbor_losses(state: GncState, measures: Measures) -> np.ndarray:
    neighbors, labels = to_host((state.neighbors, state.labels))
    support = softmax(measures["logits"], axis=1)[neighbors, labels[:, None]]
    # Half a neighbour's vote bounds the loss of a row that no neighbour supports.
    return -np.log((support.sum(axis=1) + 0.5) / (support.shape[1] + 0.5))
