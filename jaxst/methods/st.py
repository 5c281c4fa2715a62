"""Plain self-training."""

import jax
import numpy as np

from jaxst.common.options import Count, options
from jaxst.methods.pseudo_labels import PseudoLabeling
from jaxst.methods.records import Plan, State, Survey, Task
from jaxst.training.seen import Measures


@options
class SelfTraining(PseudoLabeling):
    """Each round labels the pool with the current model, and trains on that for `epochs`."""

    rounds: Count = 1
    epochs: Count = 6

    def survey(self, state: State, round: int) -> Survey | None:
        return Survey() if round <= self.rounds else None

    def plan(
        self, state: State, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[State, Plan | None]:
        if round > self.rounds:
            return state, None
        labels, confidence = self._pseudo_labels(measures)
        chosen = self._confident_rows(confidence)
        stats = {"confidence": confidence[chosen].mean()}
        return state, Plan(chosen, labels, np.ones(task.pool), self.epochs, stats=stats)
