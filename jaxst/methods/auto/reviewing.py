"""What the default method does between rounds: label the pool, check, fit the head, calibrate."""

from typing import Any

import numpy as np
from scipy.special import softmax

from jaxst import kernels
from jaxst.common.options import Count, Fraction, Natural, Positive, options
from jaxst.common.paired import as_in_pool, effective_rows
from jaxst.methods.auto import guard
from jaxst.methods.auto.calibration import scale_for
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.labeling import Labeler
from jaxst.methods.auto.refining import Rules
from jaxst.methods.auto.state import UNKNOWN, AutoState
from jaxst.methods.base import Method
from jaxst.methods.records import Evidence, Folds, Task
from jaxst.training.mesh import to_host
from jaxst.training.model import Outputs, Params
from jaxst.training.probe import fit_head, head_logits

# The accuracy that is assumed when there are too few labels to measure it.
_ASSUMED_ACCURACY = 0.8
_FEWEST_HELD_OUT = 12
_HEAD_C = 3.0
_SPARED_SHARE, _MOST_SHARPENING = 0.2, 2.0
# The student trains on more rows than any fold, so its odds of a mistake are 85% of the estimate.
_STUDENT_ODDS = 0.85


@options
class Reviewing(Method):
    """The half of `Auto` that needs no gradient of the encoder."""

    refinements: Natural = 10
    k: Count = 10
    smoothing: Fraction = 0.5
    c_bar: Positive = 1.0
    m: Fraction = 0.6
    descriptions: bool = True
    guard: bool = True
    calibrate: bool = True

    def review(
        self, state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[AutoState, Params]:
        evidence = evidence if self.descriptions else evidence._replace(descriptions=None)
        label = self._label_at_start if round == 1 else self._label_after_round
        state, targets, alarm = label(state, task, evidence)
        seen = Outputs(**evidence.measures)
        if alarm and self.guard:
            state = state._replace(alarm=np.int32(alarm))
            if round > 1:
                return state, state.kept
            return self._keep(state, params, seen, state.start_accuracy)

        if head := _fitted_head(task, evidence, targets, np.ones(len(targets), bool)):
            params = {**params, "head": head}
            seen = seen._replace(logits=head_logits(head, seen.embeddings))
        state = state.believing(targets, round, changed=round > 1 or head is not None)
        accuracy = float(state.accuracy)
        if round > 1:
            accuracy /= accuracy + _STUDENT_ODDS * (1 - accuracy)
        state, params = self._keep(state, params, seen, accuracy)
        if head and state.calibrated:  # Only the saved head needs the scale for new rows.
            state = state.scaled(_for_new_rows(task, evidence, targets, seen.logits, accuracy))
        return state, params

    def final_params(self, state: AutoState, params: Params) -> Params:
        return state.kept

    def _label_at_start(
        self, state: AutoState, task: Task, evidence: Evidence
    ) -> tuple[AutoState, np.ndarray, Alarm]:
        """Labels the pool, and estimates accuracy now, before a round trains on every label."""
        folds, anchors, accuracy = evidence.folds, evidence.anchors, UNKNOWN
        if folds and anchors:
            truth = anchors.labels[folds.held_out]
            accuracy = _accuracy(_hits(folds.held_out_logits, truth), np.ones(len(truth)))
        labeler = self._labeler(task, evidence, accuracy, is_student=False)
        targets, prior = labeler.pool()
        state = state._replace(prior=targets.mean(axis=0) if prior is None else prior)
        predicted = evidence.measures["logits"].argmax(axis=1)
        alarm = guard.check_pseudo_labels(predicted, targets.argmax(axis=1))
        if not (folds and anchors):
            return state, targets, alarm

        weights = as_in_pool(truth, state.prior)
        if not task.linear_head:  # An NLI head is not refined, so the folds show no gain.
            accuracy = _accuracy(_hits(folds.held_out_logits, truth), weights)
            return state._replace(start_accuracy=accuracy, accuracy=accuracy), targets, alarm
        found = _with_fair_baseline(labeler.held_out(), folds, truth, weights)
        before, after = _hits(found[:, folds.held_out], truth)
        state = state._replace(
            held_out=found,
            start_accuracy=_accuracy(before, weights),
            accuracy=_accuracy(after, weights),
        )
        is_worse = guard.is_worse(before, after, weights)
        return state, targets, Alarm.WORSE_HELD_OUT if is_worse else alarm

    def _label_after_round(
        self, state: AutoState, task: Task, evidence: Evidence
    ) -> tuple[AutoState, np.ndarray, Alarm]:
        if task.labeled:  # The student's class shares only repeat the first prior, with noise.
            task = task._replace(prior=tuple(to_host(state.prior).tolist()))
        latest, _ = self._labeler(task, evidence, state.accuracy, is_student=True).pool()
        # The guard compares refined labels, since refitting the head may undo a round's drift.
        earlier = to_host(state.targets)
        before, after = earlier.argmax(axis=1), latest.argmax(axis=1)
        alarm = guard.check_round(before, after, task.classes)
        if (folds := evidence.folds) and (anchors := evidence.anchors):
            truth, logits = (
                anchors.labels[folds.held_out],
                np.asarray(anchors.logits)[folds.held_out],
            )
            if guard.is_worse(_hits(folds.held_out_logits, truth), _hits(logits, truth)):
                alarm = Alarm.FORGOT_LABELS
        targets = np.asarray(kernels.score_ema(earlier, latest, self.m))
        return state._replace(agreement=np.float32(np.mean(before == after))), targets, alarm

    def _labeler(self, task: Task, evidence: Evidence, accuracy: Any, is_student: bool) -> Labeler:
        # A student needs fewer refinements: with more, whole clusters drift to a wrong class.
        steps = self.refinements // 3 if is_student and task.labeled else self.refinements
        rules = Rules(steps, self.smoothing, self.c_bar)
        accuracy = _ASSUMED_ACCURACY if np.isnan(float(accuracy)) else float(accuracy)
        # At chance the probabilities would be flat, and at 1 they would leave nothing to refine.
        accuracy = float(np.clip(accuracy, 0.1 + 0.9 / task.classes, 0.95))
        return Labeler(task, evidence, rules, self.k, accuracy, is_student)

    def _keep(
        self, state: AutoState, params: Params, seen: Outputs, accuracy: Any
    ) -> tuple[AutoState, Params]:
        """Keeps `params`, with a head scaled so that its mean confidence equals `accuracy`."""
        rows, accuracy = len(seen.logits), float(accuracy)
        calibrated = self.calibrate and rows >= guard.FEWEST_ROWS and not np.isnan(accuracy)
        state = state._replace(kept=params, pool=seen, calibrated=np.bool_(calibrated))
        state = state.scaled(_scale(seen.logits, accuracy) if calibrated else 1.0)
        return state, state.kept


def _hits(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return scores.argmax(axis=-1) == truth


def _accuracy(hits: np.ndarray, weights: np.ndarray) -> np.float32:
    """The accuracy with Laplace smoothing, so that a few lucky rows cannot give 1."""
    if len(hits) < _FEWEST_HELD_OUT:
        return UNKNOWN
    rows = effective_rows(weights)
    return np.float32((np.average(hits, weights=weights) * rows + 1) / (rows + 2))


def _with_fair_baseline(
    found: np.ndarray, folds: Folds, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Self-training has to beat the better of a fitted head and the folds' own models."""
    candidates = found[0, folds.held_out], softmax(folds.held_out_logits, axis=1)
    fair = found.copy()
    fair[0, folds.held_out] = max(candidates, key=lambda scores: weights @ _hits(scores, truth))
    return fair


def _scale(logits: Any, accuracy: float) -> float:
    return float(scale_for(logits, max(accuracy, 1.05 / logits.shape[1])))


def _for_new_rows(
    task: Task, evidence: Evidence, targets: np.ndarray, logits: Any, accuracy: float
) -> float:
    """How much more scale new rows need, since a head is surer of the rows that it was fitted to.

    A second head, fitted without some of the pool, shows that on those rows.
    """
    spared = np.random.default_rng(0).random(len(targets)) < _SPARED_SHARE
    if not (head := _fitted_head(task, evidence, targets, ~spared)):
        return 1.0
    as_new = head_logits(head, evidence.measures["embeddings"][spared])
    factor = _scale(as_new, accuracy) / _scale(logits[spared], accuracy)
    return float(np.clip(factor, 1.0, _MOST_SHARPENING))


def _fitted_head(
    task: Task, evidence: Evidence, targets: np.ndarray, rows: np.ndarray
) -> Params | None:
    """A head that gives these pool rows their pseudo-labels, if the model's can be replaced."""
    embeddings, labels = [evidence.measures["embeddings"][rows]], [targets[rows].argmax(axis=1)]
    if evidence.anchors is not None:
        embeddings.append(evidence.anchors.embeddings)
        labels.append(evidence.anchors.labels)
    if evidence.descriptions is not None:
        embeddings.append(evidence.descriptions)
        labels.append(np.arange(task.classes))
    if not task.linear_head or len(np.unique(np.concatenate(labels))) < task.classes:
        return None
    inverse_penalty = _HEAD_C / rows.mean()  # So that fewer rows give weights as large.
    return fit_head(np.concatenate(embeddings), np.concatenate(labels), inverse_penalty, rough=True)
