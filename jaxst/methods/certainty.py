"""What UST and CEST share: drawing pseudo-labels by their certainty under MC dropout."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from pydantic import Field

from jaxst import kernels
from jaxst.common.options import Count, Positive, options
from jaxst.methods.base import Method
from jaxst.methods.records import Anchors, Array, Needs, Plan, Survey, Task
from jaxst.training.model import Params
from jaxst.training.seen import Measures, Seen

_CANDIDATES_PER_DRAWN_ROW = 4
# With many classes BALD can exceed 1. Such rows get tiny odds, so that a round is never empty.
_LEAST_CERTAINTY = 1e-6
_NO_VARIANCE = 1e-13  # Rounding can turn a variance of 0 into this much.


class CertaintyState(NamedTuple):
    """Arrays [pool]: a mask of the rows to score next, and the last round's variances."""

    candidates: Array
    variances: Array


@options
class CertaintySampling(Method):
    """Each round draws equally from each predicted class, in proportion to `1 - BALD`."""

    needs: ClassVar[Needs] = Needs(needs_labels=True)

    rounds: Count = 3
    epochs: Count = 1
    steps: Count | None = None
    batch_size: Count = 32
    c: Positive = 10.0
    passes: Annotated[Count, Field(ge=2)] = 10

    def batch_sizes(self, task: Task) -> dict[str, int]:
        return {"drawn": self.batch_size}

    def init(self, task: Task, params: Params, key: jax.Array) -> CertaintyState:
        return CertaintyState(self._candidates(task, key), np.zeros(task.pool, np.float32))

    def survey(self, state: CertaintyState, round: int) -> Survey | None:
        return Survey(state.candidates, self.passes) if round <= self.rounds else None

    def measure(self, state: CertaintyState, seen: Seen, anchors: Anchors | None) -> Measures:
        assert seen.sampled_logits is not None
        probs, labels = jax.nn.softmax(seen.sampled_logits), seen.logits.argmax(axis=-1)
        bald = jnp.sum(entr(probs.mean(axis=0)) - entr(probs).mean(axis=0), axis=-1)
        variance = jnp.take_along_axis(probs.var(axis=0), labels[:, None], axis=-1)[:, 0]
        return {**super().measure(state, seen, anchors), "bald": bald, "variance": variance}

    def plan(
        self, state: CertaintyState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[CertaintyState, Plan | None]:
        if round > self.rounds:
            return state, None
        draw_key, next_key = jax.random.split(key)
        labels, bald, variances = measures["label"], measures["bald"], measures["variance"]
        certainty = np.asarray(state.candidates) * np.maximum(1 - bald, _LEAST_CERTAINTY)
        chosen = np.zeros(task.pool, bool)
        for label in np.unique(labels):  # The classes' rows are disjoint, so one key serves all.
            odds = certainty * (labels == label)
            chosen |= np.asarray(_draw(draw_key, odds, self._quota(task)))
        stats = {"bald": bald[chosen].mean(), "variance": variances[chosen].mean()}
        plan = Plan(chosen, labels, self._weights(variances), self.epochs, self.steps, stats)
        return CertaintyState(self._candidates(task, next_key), variances), plan

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary["variance"] > _NO_VARIANCE:
            return None
        return (
            "The passes with dropout all agreed, so the rows were drawn at random. Use a model "
            "whose config.json sets a dropout rate."
        )

    def _weights(self, variances: np.ndarray) -> np.ndarray:
        """Each row's weight, from the variance of its pseudo-label's probability."""
        return np.ones_like(variances)

    def _quota(self, task: Task) -> int:
        """The number of rows to draw from each class."""
        return max(1, round(min(task.pool, self.c * task.labeled) / task.classes))

    def _candidates(self, task: Task, key: jax.Array) -> jax.Array:
        count = min(task.pool, _CANDIDATES_PER_DRAWN_ROW * task.classes * self._quota(task))
        return _draw(key, np.ones(task.pool, np.float32), count)


_draw = jax.jit(kernels.sample_without_replacement)
