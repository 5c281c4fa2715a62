"""Neighbourhood-regularised self-training."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxst import kernels
from jaxst.common.options import Count, Fraction, NonNegative, Positive, ProperFraction, options
from jaxst.data.batches import Batch
from jaxst.methods.base import Method, cross_entropy
from jaxst.methods.records import Anchors, Array, Needs, Plan, Survey, Task
from jaxst.training.model import Model, Params
from jaxst.training.passes import Measures, Seen
from jaxst.training.step import Metrics, Step

_TOO_FEW_PASSED = 0.05


class NestState(NamedTuple):
    """`scores` [pool] is the moving average of each row's divergence."""

    scores: Array


@options
class Nest(Method):
    """NeST (Xu et al., AAAI 2023).

    Each round scores a pool row by how far its prediction is from the labels of its `k` nearest
    labeled rows, averages that over rounds, and draws `c` rows for each label, favouring low
    scores. A drawn row counts while the student gives its pseudo-label more than `gamma`.
    """

    needs: ClassVar[Needs] = Needs(needs_labels=True)

    rounds: Count = 3
    epochs: Count = 1
    steps: Count | None = None
    batch_size: Count = 32
    labeled_batch_size: Count = 8
    k: Count = 5
    beta: NonNegative = 0.1
    m: Fraction = 0.6
    c: Positive = 10.0
    gamma: ProperFraction = 0.9
    lam: Fraction = 0.5

    def batch_sizes(self, task: Task) -> dict[str, int]:
        return {"drawn": self.batch_size, "labeled": self.labeled_batch_size}

    def init(self, task: Task, params: Params, key: jax.Array) -> NestState:
        return NestState(scores=np.zeros(task.pool, np.float32))

    def survey(self, state: NestState, round: int) -> Survey | None:
        return Survey(anchors=True) if round <= self.rounds else None

    def measure(self, state: NestState, seen: Seen, anchors: Anchors | None) -> Measures:
        assert anchors is not None
        k = min(self.k, len(anchors.labels))
        _, nearest = kernels.knn(seen.embeddings, anchors.embeddings, k)
        probs = jax.nn.softmax(seen.logits)
        divergence = kernels.knn_divergence(probs, anchors.labels[nearest], self.beta)
        return {**super().measure(state, seen, anchors), "divergence": divergence}

    def plan(
        self, state: NestState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[NestState, Plan | None]:
        if round > self.rounds:
            return state, None
        scores = kernels.score_ema(state.scores, measures["divergence"], self.m)
        count = min(task.pool, max(1, int(np.rint(self.c * task.labeled))))
        chosen = kernels.sample_without_replacement(key, kernels.selection_probs(scores), count)
        stats = {"score": jnp.mean(scores, where=chosen), "pool_score": jnp.mean(scores)}
        labels, weights = measures["label"], np.ones(task.pool)
        plan = Plan(chosen, labels, weights, self.epochs, self.steps, stats, scores)
        return NestState(scores), plan

    def loss(
        self, model: Model, state: NestState, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        labeled, drawn = batches["labeled"], batches["drawn"]
        on_labeled, on_drawn = model.together(labeled, drawn, key=key)
        known = labeled.mean(cross_entropy(on_labeled.logits, labeled.labels))
        losses = cross_entropy(on_drawn.logits, drawn.labels)
        passed = jnp.exp(-losses) > self.gamma
        guessed = drawn.mean(jnp.where(passed, drawn.weights * losses, 0.0))
        return self.lam * known + (1 - self.lam) * guessed, {"passed": drawn.mean(passed)}

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary["passed"] >= _TOO_FEW_PASSED:
            return None
        return (
            f"Only {summary['passed']:.1%} of the drawn rows passed gamma = {self.gamma}, so this "
            "round trained on little but the labels. Lower nest.gamma, or raise finetune.steps."
        )
