"""Neighbourhood-regularised self-training."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst import kernels
from jaxst.common.options import Count, Fraction, NonNegative, Positive, ProperFraction, options
from jaxst.data.batches import Batch
from jaxst.methods.base import Method, cross_entropy
from jaxst.methods.records import Anchors, Array, Needs, Plan, Survey, Task
from jaxst.training.model import Model, Params
from jaxst.training.seen import Measures, Seen
from jaxst.training.step import Metrics, Step

_TOO_FEW_PASSED = 0.05


class NestState(NamedTuple):
    """The state of `Nest`.

    Attributes:
      scores: [pool], the moving average of each row's divergence.
      teacher: [pool, classes], the probabilities at the round's start, if `soft` needs them.
    """

    scores: Array
    teacher: Array | None = None


@options
class Nest(Method):
    """NeST (Xu et al., AAAI 2023).

    Each round scores a pool row by how far its prediction is from the labels of its `k` nearest
    labeled rows, averages that over rounds, and draws `c` rows for each label, favouring low
    scores. A drawn row counts while the student gives its pseudo-label more than `gamma`.

    `best_rows` and `soft` follow the authors' released script instead.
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
    best_rows: Count | None = None
    soft: bool = False

    def batch_sizes(self, task: Task) -> dict[str, int]:
        return {"drawn": self.batch_size, "labeled": self.labeled_batch_size}

    def init(self, task: Task, params: Params, key: jax.Array) -> NestState:
        teacher = np.zeros((task.pool, task.classes), np.float32) if self.soft else None
        return NestState(np.zeros(task.pool, np.float32), teacher)

    def survey(self, state: NestState, round: int) -> Survey | None:
        return Survey(anchors=True) if round <= self.rounds else None

    def divergences(self, seen: Seen, anchors: Anchors) -> jax.Array:
        """How far each row's prediction is from its nearest labeled rows' classes."""
        k = min(self.k, len(anchors.labels))
        _, nearest = kernels.knn(seen.embeddings, anchors.embeddings, k)
        probs = jax.nn.softmax(seen.logits)
        return kernels.knn_divergence(probs, anchors.labels[nearest], self.beta)

    def measure(self, state: NestState, seen: Seen, anchors: Anchors | None) -> Measures:
        assert anchors is not None
        divergence = self.divergences(seen, anchors)
        kept = {"probabilities": jax.nn.softmax(seen.logits)} if self.soft else {}
        return {**super().measure(state, seen, anchors), "divergence": divergence, **kept}

    def plan(
        self, state: NestState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[NestState, Plan | None]:
        if round > self.rounds:
            return state, None
        scores = kernels.score_ema(state.scores, measures["divergence"], self.m)
        if self.best_rows:
            chosen = jnp.argsort(jnp.argsort(scores)) < round * self.best_rows
        else:
            count = min(task.pool, max(1, int(np.rint(self.c * task.labeled))))
            chosen = kernels.sample_without_replacement(key, kernels.selection_probs(scores), count)
        stats = {"score": jnp.mean(scores, where=chosen), "pool_score": jnp.mean(scores)}
        labels, weights = measures["label"], np.ones(task.pool)
        plan = Plan(chosen, labels, weights, self.epochs, self.steps, stats, scores)
        return NestState(scores, measures.get("probabilities")), plan

    def loss(
        self, model: Model, state: NestState, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        labeled, drawn = batches["labeled"], batches["drawn"]
        on_labeled, on_drawn = model.together(labeled, drawn, key=key)
        known = labeled.mean(cross_entropy(on_labeled.logits, labeled.labels))
        if not self.soft:
            losses = cross_entropy(on_drawn.logits, drawn.labels)
            passed = jnp.exp(-losses) > self.gamma
        else:
            teacher = jnp.asarray(state.teacher)[drawn.index]
            sharpened = teacher**2 / jnp.sum(teacher**2, axis=-1, keepdims=True)
            losses = optax.losses.kl_divergence(jax.nn.log_softmax(on_drawn.logits), sharpened)
            entropy = jax.scipy.special.entr(teacher).sum(axis=-1)
            passed = 1 - entropy / np.log(teacher.shape[-1]) > self.gamma
        guessed = drawn.mean(jnp.where(passed, drawn.weights * losses, 0.0))
        return self.lam * known + (1 - self.lam) * guessed, {"passed": drawn.mean(passed)}

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary["passed"] >= _TOO_FEW_PASSED:
            return None
        return (
            f"Only {summary['passed']:.1%} of the drawn rows passed gamma = {self.gamma}, so this "
            "round trained on little but the labels. Lower nest.gamma, or raise finetune.steps."
        )
