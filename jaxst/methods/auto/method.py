"""The default method: refine pseudo-labels on the embeddings, train on them, and check."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst import kernels
from jaxst.common.options import Count, Natural, options
from jaxst.data.batches import Batch
from jaxst.methods.auto import guard
from jaxst.methods.auto.refining import robust_weights
from jaxst.methods.auto.reviewing import Reviewing
from jaxst.methods.auto.state import AutoState
from jaxst.methods.base import cross_entropy
from jaxst.methods.records import (
    Anchors,
    Defaults,
    Evidence,
    Findings,
    Needs,
    Plan,
    Survey,
    Task,
)
from jaxst.training.model import Model, Params
from jaxst.training.passes import Measures, Seen, outputs
from jaxst.training.step import Metrics, Step

_FOLD_TOKENS, _FOLD_TOKENS_PER_CLASS = 50_000, 600
_LABELED_SHARE = 0.2
_MOST_EPOCHS = 3
_DOUBTFUL_GAP = 0.3


@options
class Auto(Reviewing):
    """One recipe for few labels or none.

    After the warm start, and after each round of training, it refines pseudo-labels on the pool's
    embeddings, fits the head to them, and calibrates it. A round trains on a draw of the more
    confident rows, as NeST does, under GNC's weights. A guard keeps the earlier model if a round
    goes wrong.
    """

    needs: ClassVar[Needs] = Needs(
        uses_descriptions=True,
        uses_prior=True,
        defaults=Defaults(
            folds=3, probe_c=10.0, epochs=4, min_steps=30, max_steps=100, rate_factor=10 / 3
        ),
    )

    rounds: Natural = 1
    pool_rows: Count = 6000
    drawn_rows: Count = 2000
    batch_size: Count = 32
    labeled_batch_size: Count = 4
    restart: bool = True

    def pool_limit(self) -> int:
        return self.pool_rows

    def fold_tokens(self, task: Task) -> int:
        return max(_FOLD_TOKENS, _FOLD_TOKENS_PER_CLASS * task.classes) if task.linear_head else 0

    def batch_sizes(self, task: Task) -> dict[str, int]:
        labeled = {"labeled": self.labeled_batch_size} if task.labeled else {}
        return {"drawn": self.batch_size, **labeled}

    def init(self, task: Task, params: Params, key: jax.Array) -> AutoState:
        return AutoState.blank(task, params)

    def survey(self, state: AutoState, round: int) -> Survey:
        return Survey(anchors=True)

    def measure(self, state: AutoState, seen: Seen, anchors: Anchors | None) -> Measures:
        return outputs(seen)

    def review(
        self, state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[AutoState, Params]:
        state, kept = super().review(state, task, round, evidence, params)
        # The fine-tuned encoder already fits its own pseudo-labels, so the student starts afresh.
        is_first = round == 1 and self.rounds and not state.alarm
        if is_first and self.restart and task.sentence_encoder and evidence.origin:
            return state, {**evidence.origin, "head": kept["head"]}
        return state, kept

    def plan(
        self, state: AutoState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[AutoState, Plan | None]:
        if state.alarm or round > self.rounds:
            return state, None
        scores, count = -np.log(state.confidence), min(self.drawn_rows, task.pool)
        odds = kernels.selection_probs(scores) if count < task.pool else np.ones(task.pool)
        chosen = kernels.sample_without_replacement(key, odds, count)
        predicted = np.bincount(measures["logits"].argmax(axis=1), minlength=task.classes)
        stats: dict[str, Any] = {"predicted_counts": predicted}
        if round > 1:
            stats["agreement"] = state.agreement
        elif task.prior:
            stats["prior_gap"] = guard.drift(predicted / task.pool, np.array(task.prior))
        weights = robust_weights(state.confidence, self.c_bar)
        epochs = min(self.drawn_rows // count, _MOST_EPOCHS)
        return state, Plan(chosen, state.labels, weights, epochs, stats=stats, scores=scores)

    def loss(
        self, model: Model, state: AutoState, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        found = dict(zip(batches, model.together(*batches.values(), key=key), strict=True))
        drawn = batches["drawn"]
        targets = jnp.asarray(state.targets)[drawn.index]
        loss = drawn.mean(
            drawn.weights * optax.softmax_cross_entropy(found["drawn"].logits, targets)
        )
        if labeled := batches.get("labeled"):
            known = labeled.mean(cross_entropy(found["labeled"].logits, labeled.labels))
            loss += _LABELED_SHARE * (known - loss)
        return loss, {}

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary.get("prior_gap", 0) < _DOUBTFUL_GAP:
            return None
        return (
            f"To match --class-prior, {summary['prior_gap']:.0%} of the pool had to change class. "
            "That helps only if the prior is right, so leave it out if you are unsure."
        )

    def findings(self, state: AutoState) -> Findings:
        return state.findings()
