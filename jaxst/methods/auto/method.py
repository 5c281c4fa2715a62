"""The default method: label the pool from its embeddings, train on them, and check."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst import kernels
from jaxst.common.options import Count, Fraction, Natural, Positive, options
from jaxst.data.batches import Batch
from jaxst.labeler import Constants
from jaxst.methods.auto import guard, reviewing
from jaxst.methods.auto.state import AutoState
from jaxst.methods.base import Method, cross_entropy
from jaxst.methods.records import (
    Anchors,
    Array,
    Defaults,
    Evidence,
    Findings,
    Needs,
    Plan,
    Survey,
    Task,
)
from jaxst.training.mesh import to_host
from jaxst.training.model import Model, Params
from jaxst.training.passes import Measures, Seen, outputs
from jaxst.training.step import Metrics, Step

_FOLD_TOKENS, _FOLD_TOKENS_PER_CLASS = 50_000, 600
_LABELED_SHARE = 0.3
MOST_EPOCHS = 3
_DOUBTFUL_GAP = 0.3


@options
class Auto(Method):
    """One recipe for few labels or none.

    It labels the pool with `jaxst.labeler`, fits the head to those pseudo-labels, and
    calibrates it. A round then trains on a draw of the more confident rows, as NeST does, under
    GNC's weights. A guard keeps the earlier model if a step goes wrong.
    """

    needs: ClassVar[Needs] = Needs(
        uses_descriptions=True,
        uses_prior=True,
        uses_weak_labels=True,
        uses_none_class=True,
        uses_multi_label=True,
        oldest_checkpoint=2,
        defaults=Defaults(
            folds=3,
            probe_c=30.0,
            epochs=4,
            min_steps=30,
            max_steps=100,
            rate_factor=10 / 3,
            probe_only=True,
        ),
    )

    constants: ClassVar[Constants] = Constants()

    rounds: Natural = 1
    pool_rows: Count = 6000
    drawn_rows: Count = 1800
    batch_size: Count = 24
    labeled_batch_size: Count = 8
    refinements: Natural = 4
    k: Count = 10
    smoothing: Fraction = 0.5
    robust_cost: Literal["sgm", "gm", "none"] = "gm"
    c_bar: Positive = 1.0
    m: Fraction = 0.6
    descriptions: bool = True
    words: bool = True
    restart: bool = True
    guard: bool = True
    calibrate: bool = True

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
        state = to_host(state._replace(kept={}))._replace(kept=state.kept)
        label = reviewing.first_review if round == 1 else reviewing.later_review
        review = label(self, state, task, evidence)
        if review.alarm and self.guard:
            if round == 1:
                state = reviewing.keep_start(self, review.state, evidence, params)
            return state._replace(alarm=np.int32(review.alarm)), state.kept
        state = reviewing.adopt(self, review, task, round, evidence, params)
        params = state.kept
        # A fine-tuned encoder already fits its own pseudo-labels, so the student starts afresh.
        if (
            round == 1
            and self.rounds
            and self.restart
            and task.sentence_encoder
            and evidence.origin
        ):
            params = {**evidence.origin, "head": params["head"]}
        return state, params

    def plan(
        self, state: AutoState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[AutoState, Plan | None]:
        if state.alarm or round > self.rounds:
            return state, None
        rows, scores = state.in_use, np.zeros(task.pool, np.float32)
        if not task.multi_label:  # There the targets are calibrated, so every row counts alike.
            scores = -np.log(np.maximum(state.targets.max(axis=1), 1 / task.classes))
        count, chosen = min(self.drawn_rows, len(rows)), np.zeros(task.pool, bool)
        labels = np.asarray(state.pool.logits).argmax(axis=1)
        labels[rows] = state.targets[rows].argmax(axis=1)
        is_ranked = count < len(rows) and not task.multi_label
        odds = odds_by_class(scores[rows], labels[rows]) if is_ranked else np.ones(len(rows))
        chosen[rows] = kernels.sample_without_replacement(key, odds, count)
        predicted = np.bincount(measures["logits"].argmax(axis=1), minlength=task.classes)
        stats: dict[str, Any] = {"predicted_counts": predicted}
        if round > 1:
            stats["agreement"] = state.agreement
        elif task.prior:
            stats["prior_gap"] = guard.drift(predicted / task.pool, np.array(task.prior))
        epochs = min(self.drawn_rows // count, MOST_EPOCHS)
        weights = self._weights(scores, chosen)
        return state, Plan(chosen, labels, weights, epochs, stats=stats, scores=scores)

    def _weights(self, losses: np.ndarray, chosen: np.ndarray) -> Array:
        """GNC's weights at the end of its schedule, where `mu` is 1."""
        if self.robust_cost == "none":
            return np.ones(len(losses))
        schedule = kernels.gnc(self.robust_cost, self.c_bar)
        shift = schedule.update(losses, schedule.init(len(losses)), chosen).eps
        return kernels.sgm_weights(losses, 1.0, self.c_bar, shift)

    def loss(
        self, model: Model, state: AutoState, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        found = dict(zip(batches, model.together(*batches.values(), key=key), strict=True))
        drawn = batches["drawn"]
        targets = jnp.asarray(state.targets)[drawn.index]
        soft_loss = optax.softmax_cross_entropy if state.thresholds is None else cross_entropy
        loss = drawn.mean(drawn.weights * soft_loss(found["drawn"].logits, targets))
        if labeled := batches.get("labeled"):
            known = labeled.mean(cross_entropy(found["labeled"].logits, labeled.labels))
            loss += _LABELED_SHARE * (known - loss)
        return loss, {}

    def final_params(self, state: AutoState, params: Params) -> Params:
        return state.kept

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        if summary.get("prior_gap", 0) < _DOUBTFUL_GAP:
            return None
        return (
            f"To match --class-prior, {summary['prior_gap']:.0%} of the pool had to change class. "
            "That helps only if the prior is right, so leave it out if you are unsure."
        )

    def findings(self, state: AutoState) -> Findings:
        return state.findings()


def odds_by_class(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """NeST's odds, rescaled so that each class keeps its share of the rows.

    A rare class has the least confident rows, so odds over the whole pool would hardly draw it.
    """
    odds = np.asarray(kernels.selection_probs(scores)) + 1e-9
    return odds * (np.bincount(labels)[labels] / np.bincount(labels, odds)[labels])
