"""What the default method does between rounds: label the pool, check the result, fit the head."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jaxst import kernels, labeler
from jaxst.common.paired import row_f1
from jaxst.methods.auto import calibration, guard
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.held_out import HeldOut
from jaxst.methods.auto.inputs import distinct_rows, gather, stacked
from jaxst.methods.auto.labeling import fit_head, label_again, label_pool
from jaxst.methods.auto.state import AutoState
from jaxst.methods.records import Evidence, Task
from jaxst.training.model import Outputs, Params
from jaxst.training.probe import head_logits
from jaxst.training.sigmoid_probe import best_thresholds, fit_sigmoid_head

if TYPE_CHECKING:
    from jaxst.methods.auto.method import Auto

# A student has had every label and a round of training, so it errs less than the estimate says.
_STUDENT_ODDS = 0.85
_TRUSTED_WEIGHT = 2.0
# A head fits nearly hard targets better than calibrated ones, so they get this mean confidence.
_SHARPENED = 0.95
_FEWEST_FOR_PLATT = 30


class Review(NamedTuple):
    """A new labeling in `state.targets`, a `head` for it, and what the guard makes of it."""

    state: AutoState
    head: Params | None
    alarm: Alarm


def first_review(auto: "Auto", state: AutoState, task: Task, evidence: Evidence) -> Review:
    """Labels the pool under the warm start. Only now can labeled rows be held out."""
    rows, evidence = distinct_rows(task, evidence)
    found = label_pool(auto, task, evidence, rows)
    targets, alarm = found.probabilities, guard.check_held_out(task, evidence, found)
    if not task.multi_label:
        suggested = calibration.suggested_accuracy(task, targets)
        if found.votes and found.votes.is_used.any():
            suggested = float(found.votes.beliefs.max(axis=1).mean())
        at_start = calibration.measured_accuracy(
            task, evidence, found.held_out.at_start, found.shares
        )
        after = calibration.measured_accuracy(
            task, evidence, found.held_out.after, found.shares, suggested
        )
        after = after if found.held_out.after.any() else at_start  # as for an entailment student
        state = state._replace(start_accuracy=at_start, accuracy=after)
        targets = calibration.tempered(targets, suggested if np.isnan(after) else float(after))
        predicted = evidence.measures["logits"][rows].argmax(axis=1)
        alarm = alarm or guard.check_pseudo_labels(predicted, targets.argmax(axis=1))
    if len(rows) < guard.FEWEST_ROWS <= task.pool / 2 and task.labeled:
        alarm = Alarm.REPEATS
    # Without a none class to learn, far rows are kept out of training.
    is_used = ~found.is_far | (task.none_class is not None)
    state = state.with_labeling(rows, found).with_targets(rows[is_used], targets[is_used])
    return Review(state, found.head, alarm)


def later_review(auto: "Auto", state: AutoState, task: Task, evidence: Evidence) -> Review:
    """Averages the earlier pseudo-labels with those that the trained encoder gives."""
    rows = state.in_use
    earlier, logits = state.targets[rows], evidence.measures["logits"][rows]
    if task.multi_label:
        latest = expit(logits)
        agreement = row_f1(earlier >= state.thresholds, latest >= state.thresholds).mean()
        targets = np.asarray(kernels.score_ema(earlier, latest, auto.m)) + 1e-9
        state = state.with_targets(rows, targets)._replace(agreement=np.float32(agreement))
        return Review(state, None, guard.check_agreement(agreement, len(rows)))

    sharpened = _SHARPENED
    if auto.is_contrastive(task):
        latest = label_again(auto, task, evidence, state)
        logits, sharpened = np.log(latest + 1e-12), float(latest.max(axis=1).mean())
    logits = logits * calibration.scale(logits, state.confidence)
    before, after = earlier.argmax(axis=1), logits.argmax(axis=1)
    alarm = guard.check_labels(evidence, HeldOut(*state.held_out))
    alarm = alarm or guard.check_round(before, after, task.classes, float(state.accuracy))
    logits = np.asarray(kernels.score_ema(np.log(earlier + 1e-12), logits, auto.m))
    targets = softmax(logits * calibration.scale(logits, state.confidence), axis=1) + 1e-9
    state = state.with_targets(rows, targets)
    state = state._replace(agreement=np.float32(np.mean(before == after)))
    if not task.linear_head:
        return Review(state, None, alarm)
    head = _refitted(auto, task, evidence, rows, calibration.tempered(targets, sharpened))
    return Review(state, head, alarm)


def keep_start(auto: "Auto", state: AutoState, evidence: Evidence, params: Params) -> AutoState:
    """Keeps the warm start. Its scale comes from the held-out rows, since the pool is suspect."""
    unseen = HeldOut(*state.held_out).at_start
    state = state._replace(
        kept=params, pool=_outputs(evidence), held_out=np.stack(HeldOut(unseen, unseen))
    )
    if not auto.calibrate or np.isnan(state.start_accuracy):
        return state
    logits = np.log(unseen[unseen.any(axis=1)] + 1e-9)
    factor = calibration.scale(logits, float(state.start_accuracy))
    return state._replace(calibrated=np.True_).scaled(factor)


def adopt(
    auto: "Auto", review: Review, task: Task, round: int, evidence: Evidence, params: Params
) -> AutoState:
    """Keeps `params` under the review's head, and calibrates them."""
    (state, head, _), seen = review, _outputs(evidence)
    rows = state.in_use
    is_large = auto.calibrate and len(rows) >= guard.FEWEST_ROWS
    is_calibrated = is_large and not np.isnan(state.accuracy)
    if task.multi_label:  # There the head's own Platt scaling calibrates it.
        targets = np.vstack([_labels(task, evidence), state.targets[rows]])
        weights = np.repeat([_TRUSTED_WEIGHT, 1.0], [task.labeled, len(rows)])
        head, unseen = fit_sigmoid_head(stacked(evidence, rows), targets, weights)
        state = state._replace(thresholds=best_thresholds(unseen))
        is_calibrated = bool(task.probe_c) and task.labeled >= _FEWEST_FOR_PLATT
    if head:
        params = {**params, "head": head}
        seen = seen._replace(logits=head_logits(head, seen.embeddings))
    state = state._replace(
        kept=params,
        pool=seen,
        reviews=np.int32(round),
        changed=np.bool_(round > 1 or head is not None),
        calibrated=np.bool_(is_calibrated),
    )
    # Without an estimate, the targets' confidence at least keeps the head from claiming certainty.
    if task.multi_label or not (is_calibrated or (is_large and head)):
        return state
    accuracy = state.confidence
    if round > 1:
        accuracy /= accuracy + _STUDENT_ODDS * (1 - accuracy)
    return state.scaled(calibration.scale(np.asarray(seen.logits)[rows], accuracy))


def _outputs(evidence: Evidence) -> Outputs:
    return Outputs._make(evidence.measures[name] for name in Outputs._fields)


def _labels(task: Task, evidence: Evidence) -> np.ndarray:
    """The labeled rows' classes, as masks [labeled, classes]."""
    labels = evidence.anchors.labels if evidence.anchors else np.zeros(0, int)
    return labels if labels.ndim == 2 else np.eye(task.classes)[labels]


def _refitted(
    auto: "Auto", task: Task, evidence: Evidence, rows: np.ndarray, targets: np.ndarray
) -> Params:
    """Fits a head to the trained encoder's embeddings and the `targets` of the pool's `rows`."""
    geometry, known = gather(auto, task, evidence._replace(pool=None), rows, neighbors=False)
    padded = known.labels.copy()
    padded[task.labeled : task.labeled + len(rows), : task.classes] = targets
    weights = labeler.head_weights(auto.constants, padded, known.is_pool, known)
    posterior = labeler.Posterior(padded, weights)
    return fit_head(auto, task, geometry, posterior, evidence.measures["embeddings"][rows])
