"""The default method: refine pseudo-labels on the embeddings, train on them, and check."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import softmax

from jaxst import kernels
from jaxst.data.batches import Batch
from jaxst.methods.auto import guard
from jaxst.methods.auto.calibration import scale_for
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.labeling import Labeler
from jaxst.methods.auto.refining import Rules, robust_weights
from jaxst.methods.base import (
    Anchors,
    Defaults,
    Evidence,
    Findings,
    Method,
    Plan,
    Survey,
    Task,
    cross_entropy,
)
from jaxst.methods.comparing import as_in_pool, effective_rows
from jaxst.options import Count, Fraction, Natural, Positive, options
from jaxst.training.mesh import to_host
from jaxst.training.model import Model, Outputs, Params
from jaxst.training.passes import Measures, Seen, outputs
from jaxst.training.probe import fit_head
from jaxst.training.step import Metrics, Step

# Stands in for the accuracy where no labels can measure it.
_ASSUMED_ACCURACY = 0.8
_FOLD_TOKENS = 50_000
_HEAD_C = 3.0
_LABELED_SHARE = 0.2
_MOST_EPOCHS = 3
_DOUBTFUL_GAP = 0.3
# An estimate from fewer held-out rows would make the probabilities worse as often as better.
_FEWEST_TO_CALIBRATE = 12


class AutoState(NamedTuple):
    """Fixed shapes throughout. An accuracy is NaN where the run has no held-out rows.

    Attributes:
      kept, pool: the last parameters that the guard passed, and their outputs for the pool.
      targets, labels, confidence: the pool's probabilities, and their top class and value.
      held_out: as in `Findings`.
      reviews: how many labelings the guard has passed.
      changed, calibrated: whether `kept` predicts other than the start did, and is calibrated.
    """

    kept: Params
    pool: Outputs
    targets: Any
    held_out: Any
    labels: Any
    confidence: Any
    prior: Any
    start_accuracy: Any = np.float32(np.nan)
    accuracy: Any = np.float32(np.nan)
    agreement: Any = np.float32(np.nan)
    reviews: Any = np.int32(0)
    changed: Any = np.False_
    calibrated: Any = np.False_
    alarm: Any = np.int32(Alarm.NONE)


@options
class Auto(Method):
    """One recipe for few labels or none.

    After round 0, and after each round of training, it refines pseudo-labels on the pool's
    embeddings, fits the head to them, and calibrates it. A guard keeps the earlier model if a
    round goes wrong.
    """

    uses_descriptions: ClassVar[bool] = True
    uses_prior: ClassVar[bool] = True
    defaults: ClassVar[Defaults] = Defaults(
        folds=3, probe_c=10.0, epochs=4, min_steps=30, max_steps=100, rate_factor=10 / 3
    )

    rounds: Natural = 1
    pool_rows: Count = 6000
    drawn_rows: Count = 2000
    batch_size: Count = 32
    labeled_batch_size: Count = 4
    refinements: Natural = 10
    k: Count = 10
    smoothing: Fraction = 0.5
    c_bar: Positive = 1.0
    m: Fraction = 0.6
    descriptions: bool = True
    restart: bool = True
    guard: bool = True
    calibrate: bool = True

    def pool_limit(self) -> int:
        return self.pool_rows

    def fold_tokens(self) -> int:
        return _FOLD_TOKENS

    def batch_sizes(self, task: Task) -> dict[str, int]:
        labeled = {"labeled": self.labeled_batch_size} if task.labeled else {}
        return {"drawn": self.batch_size, **labeled}

    def init(self, task: Task, params: Params) -> AutoState:
        blank: Any = functools.partial(np.zeros, dtype=np.float32)
        width = len(params["head"]["kernel"])
        return AutoState(
            kept=params,
            pool=Outputs(blank((task.pool, task.classes)), blank((task.pool, width))),
            targets=blank((task.pool, task.classes)),
            held_out=blank((2, task.labeled, task.classes)),
            labels=np.zeros(task.pool, np.int32),
            confidence=blank(task.pool),
            prior=np.full(task.classes, 1 / task.classes, np.float32),
        )

    def survey(self, state: AutoState, round: int) -> Survey:
        return Survey(anchors=True)

    def measure(self, state: AutoState, seen: Seen, anchors: Anchors | None) -> Measures:
        return outputs(seen)

    def review(
        self, state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[AutoState, Params]:
        evidence = evidence if self.descriptions else evidence._replace(descriptions=None)
        review = self._review_start if round == 1 else self._review_round
        state, belief = review(state, task, evidence)
        if state.alarm and round > 1:
            return state, state.kept
        seen, accuracy = Outputs(**evidence.measures), state.start_accuracy
        if not state.alarm:
            head, accuracy = _fitted_head(task, evidence, belief), state.accuracy
            state = _believing(state, belief, round, changed=round > 1 or head is not None)
            if head:
                params = {**params, "head": head}
                seen = seen._replace(logits=seen.embeddings @ head["kernel"] + head["bias"])
        calibrated = self.calibrate and task.pool >= guard.FEWEST_ROWS and not np.isnan(accuracy)
        scale = _calibration(seen.logits, float(accuracy)) if calibrated else 1.0
        state = state._replace(calibrated=np.bool_(calibrated))
        kept = {**params, "head": optax.tree.scale(scale, params["head"])}
        state = state._replace(kept=kept, pool=seen._replace(logits=scale * seen.logits))
        # An encoder that knows the labels by heart would only copy the pseudo-labels that it made.
        is_first = round == 1 and self.rounds and not state.alarm
        if is_first and self.restart and task.sentence_encoder and evidence.origin:
            return state, {**evidence.origin, "head": kept["head"]}
        return state, kept

    def _review_start(
        self, state: AutoState, task: Task, evidence: Evidence
    ) -> tuple[AutoState, np.ndarray]:
        """The only time that the labeled rows can be held out: later rounds train on them all."""
        folds, anchors, accuracy = evidence.folds, evidence.anchors, np.float32(np.nan)
        if folds and anchors:
            truth = anchors.labels[folds.held_out]
            accuracy = _accuracy(folds.held_out_logits.argmax(axis=1) == truth, np.ones(len(truth)))
        labeler = self._labeler(task, evidence, accuracy)
        belief, prior = labeler.pool()
        state = state._replace(prior=belief.mean(axis=0) if prior is None else prior)
        predicted = evidence.measures["logits"].argmax(axis=1)
        alarm = guard.check_pseudo_labels(predicted, belief.argmax(axis=1))
        if folds and anchors:
            found, weights = labeler.held_out(), as_in_pool(truth, state.prior)
            # The baseline is the better of a fitted head and the folds' own models.
            rows, own = folds.held_out, softmax(folds.held_out_logits, axis=1)
            found[0, rows] = max(
                found[0, rows], own, key=lambda p: weights @ (p.argmax(1) == truth)
            )
            before, after = found[:, rows].argmax(axis=-1) == truth
            alarm = Alarm.WORSE_HELD_OUT if guard.is_worse(before, after, weights) else alarm
            state = state._replace(
                held_out=found,
                start_accuracy=_accuracy(before, weights),
                accuracy=_accuracy(after, weights),
            )
        return state._replace(alarm=np.int32(alarm * self.guard)), belief

    def _review_round(
        self, state: AutoState, task: Task, evidence: Evidence
    ) -> tuple[AutoState, np.ndarray]:
        if task.labeled:  # A student's shares would only repeat those it was taught, with noise.
            task = task._replace(prior=tuple(np.asarray(state.prior).tolist()))
        belief, _ = self._labeler(task, evidence, state.accuracy, is_taught=True).pool()
        # A new head may mend what the round did to the old one, and then nothing is lost.
        after = (belief if task.linear_head else evidence.measures["logits"]).argmax(axis=1)
        before = np.asarray(state.labels)
        alarm = guard.check_round(before, after, task.classes)
        if (folds := evidence.folds) and (anchors := evidence.anchors):
            truth, logits = anchors.labels[folds.held_out], anchors.logits[folds.held_out]
            unseen, seen = (x.argmax(axis=1) == truth for x in (folds.held_out_logits, logits))
            alarm = Alarm.FORGOT_LABELS if guard.is_worse(unseen, seen) else alarm
        agreement = np.float32(np.mean(before == after))
        belief = np.asarray(kernels.score_ema(to_host(state.targets), belief, self.m))
        return state._replace(agreement=agreement, alarm=np.int32(alarm * self.guard)), belief

    def _labeler(
        self, task: Task, evidence: Evidence, accuracy: Any, is_taught: bool = False
    ) -> Labeler:
        rules = Rules(self.refinements, self.smoothing, self.c_bar)
        accuracy = _ASSUMED_ACCURACY if np.isnan(accuracy) else float(accuracy)
        # At chance the probabilities would be flat, and at 1 they would leave nothing to refine.
        accuracy = float(np.clip(accuracy, 0.1 + 0.9 / task.classes, 0.95))
        return Labeler(task, evidence, rules, self.k, accuracy, is_taught)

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
        stopped = None
        if state.alarm:
            kept = "the model from before that round" if state.changed else "the starting model"
            when = f"after round {state.reviews}" if state.reviews else "before round 1"
            reason = guard.REASONS[Alarm(int(state.alarm))]
            stopped = f"The guard stopped self-training {when}, because {reason}. It kept {kept}."
        figures = {
            "held_out_accuracy_at_start": state.start_accuracy,
            "held_out_accuracy": state.accuracy,
            "agreement": state.agreement,
        }
        measured = {name: value for name, value in figures.items() if not np.isnan(value)}
        return Findings(
            stopped,
            self_trained=bool(state.changed),
            held_out=state.held_out if state.changed and state.held_out.any() else None,
            pool=state.pool,
            prior=state.prior,
            figures=measured | {"calibrated": bool(state.calibrated)},
        )


def _calibration(logits: Any, accuracy: float) -> float:
    """The factor that makes `logits` on average as sure as they are accurate."""
    return float(scale_for(logits, max(accuracy, 1.05 / logits.shape[1])))


def _believing(state: AutoState, belief: np.ndarray, round: int, changed: bool) -> AutoState:
    return state._replace(
        targets=belief,
        labels=belief.argmax(axis=1),
        confidence=belief.max(axis=1),
        reviews=np.int32(round),
        changed=np.bool_(changed),
    )


def _accuracy(hits: np.ndarray, weights: np.ndarray) -> np.float32:
    """Laplace's estimate, which a lucky few rows cannot drive to 1."""
    if len(hits) < _FEWEST_TO_CALIBRATE:
        return np.float32(np.nan)
    rows = effective_rows(weights)
    return np.float32((np.average(hits, weights=weights) * rows + 1) / (rows + 2))


def _fitted_head(task: Task, evidence: Evidence, belief: np.ndarray) -> Params | None:
    """A head that gives the pool its pseudo-labels, if the model's head can be replaced."""
    embeddings, labels = [evidence.measures["embeddings"]], [belief.argmax(axis=1)]
    if evidence.anchors is not None:
        embeddings.append(evidence.anchors.embeddings)
        labels.append(evidence.anchors.labels)
    if evidence.descriptions is not None:
        embeddings.append(evidence.descriptions)
        labels.append(np.arange(task.classes))
    if not task.linear_head or len(np.unique(np.concatenate(labels))) < task.classes:
        return None
    return fit_head(np.concatenate(embeddings), np.concatenate(labels), _HEAD_C, rough=True)
