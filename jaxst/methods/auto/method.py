"""The default method: label the pool from its embeddings, train on them, and check."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst.common.options import Count, Fraction, Natural, Positive, options
from jaxst.data.batches import Batch, Source
from jaxst.data.tokenizing import Corpus
from jaxst.labeler import Constants
from jaxst.methods.auto import contrastive, drawing, guard, reviewing
from jaxst.methods.auto.inputs import stacked
from jaxst.methods.auto.state import AutoState
from jaxst.methods.base import Method, cross_entropy
from jaxst.methods.nest import Nest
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
from jaxst.training.mesh import to_host
from jaxst.training.model import Model, Params
from jaxst.training.seen import Measures, Seen, outputs
from jaxst.training.step import Metrics, Step

_FOLD_TOKENS, _FOLD_TOKENS_PER_CLASS = 50_000, 600
_LABELED_SHARE, _LEAST_PROBABILITY = 0.3, 0.01
_MOST_EPOCHS, _MOST_DRAWN_SHARE = 3, 0.7
_DOUBTFUL_GAP = 0.3


@options
class Auto(Method):
    """One recipe for few labels or none.

    It labels the pool with `jaxst.labeler`, fits the head to those pseudo-labels, and
    calibrates it. A sentence encoder then has a contrastive round on the labels alone. Each further
    round trains on a draw of the pool, as NeST does, under GNC's weights. The pool is labeled again
    after every round, and a guard keeps the earlier model if a step goes wrong.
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
    drawn_rows: Count = 1200
    batch_size: Count = 24
    labeled_batch_size: Count = 8
    refinements: Natural = 4
    k: Count = 10
    smoothing: Fraction = 0.5
    contrastive: bool = True
    selection: Literal["divergence", "confidence", "random"] = "confidence"
    robust_cost: Literal["sgm", "gm", "none"] = "gm"
    c_bar: Positive = 1.0
    m: Fraction = 0.6
    descriptions: bool = True
    words: bool = True
    restart: bool = True
    guard: bool = True
    calibrate: bool = True

    def is_contrastive(self, task: Task) -> bool:
        """Whether the rounds train against prototypes. That needs a start that was not tuned."""
        has_space = task.linear_head and task.sentence_encoder and not task.multi_label
        return self.contrastive and has_space and bool(task.probe_c or not task.labeled)

    def label_rounds(self, task: Task) -> int:
        """How many rounds train on the labels alone, before the `rounds` on the pool."""
        has_labels = task.labeled > 0 and not task.sources
        return int(self.rounds > 0 and has_labels and self.is_contrastive(task))

    def draw_size(self, task: Task, rows: int) -> tuple[int, int]:
        """How many of the `rows` in use a round draws, and how often it goes through them."""
        is_selective = self.is_contrastive(task) and not task.sources
        count = min(
            self.drawn_rows, max(round(_MOST_DRAWN_SHARE * rows), 1) if is_selective else rows
        )
        return count, min(self.drawn_rows // count, _MOST_EPOCHS)

    def pool_limit(self) -> int:
        return self.pool_rows

    def fold_tokens(self, task: Task) -> int:
        return max(_FOLD_TOKENS, _FOLD_TOKENS_PER_CLASS * task.classes) if task.linear_head else 0

    def batch_sizes(self, task: Task) -> dict[str, int]:
        labeled = {"labeled": self.labeled_batch_size} if task.labeled else {}
        return {"drawn": self.batch_size, **labeled}

    def examples(self, task: Task, labeled: Source, descriptions: Corpus | None) -> Source:
        if not self.is_contrastive(task):
            return labeled
        return contrastive.examples(
            labeled, descriptions if self.descriptions else None, task.classes
        )

    def init(self, task: Task, params: Params, key: jax.Array) -> AutoState:
        return AutoState.blank(task, params)

    def survey(self, state: AutoState, round: int) -> Survey:
        return Survey(anchors=True)

    def measure(self, state: AutoState, seen: Seen, anchors: Anchors | None) -> Measures:
        measures = outputs(seen)
        if self.selection == "divergence" and anchors and state.thresholds is None:
            measures["divergence"] = Nest().divergences(seen, anchors)
        return measures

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
        params, last = state.kept, self.label_rounds(task) + self.rounds
        # A fine-tuned encoder already fits its own pseudo-labels, so the student starts afresh.
        if round == 1 <= last and self.restart and task.sentence_encoder and evidence.origin:
            params = {**evidence.origin, "head": params["head"]}
        if round <= last and self.is_contrastive(task):
            params = {**params, "head": self._prototypes(state, task, round, evidence)}
        return state, params

    def _prototypes(self, state: AutoState, task: Task, round: int, evidence: Evidence) -> Params:
        """The head for a round, from the labeled rows, the pool and the descriptions."""
        embeddings, classes = stacked(evidence, state.in_use), np.eye(task.classes)
        variance = float(embeddings.var(axis=0).sum())
        labeled, named = classes[evidence.anchors.labels if evidence.anchors else []], classes[:0]
        if self.descriptions and evidence.descriptions is not None:
            embeddings, named = np.vstack([embeddings, evidence.descriptions]), classes
        targets = state.targets[state.in_use]
        pool = targets * classes[targets.argmax(axis=1)]
        if round <= self.label_rounds(task):
            pool = contrastive.capped(pool, labeled.sum(axis=0) + named.sum(axis=0))
        return contrastive.prototype_head(embeddings, np.vstack([labeled, pool, named]), variance)

    def plan(
        self, state: AutoState, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[AutoState, Plan | None]:
        if state.alarm or round > self.label_rounds(task) + self.rounds:
            return state, None
        logits = measures["logits"] if round == 1 else state.pool.logits
        predicted = np.bincount(logits.argmax(axis=1), minlength=task.classes)
        stats: dict[str, Any] = {"predicted_counts": predicted}
        if round > 1:
            stats["agreement"] = state.agreement
        elif task.prior:
            stats["prior_gap"] = guard.drift(predicted / task.pool, np.array(task.prior))

        rows, chosen = state.in_use, np.zeros(task.pool, bool)
        labels = np.asarray(state.pool.logits).argmax(axis=1)
        labels[rows] = state.targets[rows].argmax(axis=1)
        if round <= self.label_rounds(task):
            steps = contrastive.steps_for(task.labeled + task.classes)
            return state, Plan(chosen, labels, np.ones(task.pool), steps=steps, stats=stats)

        if state.votes and self.is_contrastive(task):
            labels = np.where(state.is_far, labels, drawing.voted_labels(labels, state.votes))
        losses = np.zeros(task.pool, np.float32)
        if not task.multi_label:  # There the targets are calibrated, so every row counts alike.
            of_labels = state.targets[np.arange(task.pool), labels]
            losses = -np.log(np.maximum(of_labels, _LEAST_PROBABILITY))
        scores = losses * (self.selection != "random")
        if self.selection == "divergence" and "divergence" in measures:
            scores = measures["divergence"]
        count, epochs = self.draw_size(task, len(rows))
        chosen[rows] = drawing.draw(key, scores[rows], labels[rows] * (not task.multi_label), count)
        weights = drawing.gnc_weights(losses, chosen, self.robust_cost, self.c_bar)
        return state, Plan(chosen, labels, weights, epochs, stats=stats, scores=scores)

    def loss(
        self, model: Model, state: AutoState, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        found = dict(zip(batches, model.together(*batches.values(), key=key), strict=True))
        drawn = batches["drawn"]
        logits = found["drawn"].logits
        if state.thresholds is not None:
            losses = cross_entropy(logits, jnp.asarray(state.targets)[drawn.index])
        elif self.contrastive:
            losses = cross_entropy(logits, drawn.labels)
        else:
            losses = optax.softmax_cross_entropy(logits, jnp.asarray(state.targets)[drawn.index])
        loss = drawn.mean(drawn.weights * losses)
        if labeled := batches.get("labeled"):
            losses = cross_entropy(found["labeled"].logits, labeled.labels)
            loss += _LABELED_SHARE * (labeled.mean(labeled.weights * losses) - loss)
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
