"""What the default method does between rounds: label the pool, check the result, fit the head."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from jaxst import kernels
from jaxst.methods.auto import guard, heads, held_out, labeling, open_set, sources, weak_labels
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.refinement import Rules, refine
from jaxst.methods.auto.scaling import normalised, scale_for
from jaxst.methods.auto.space import TINY, first_copies
from jaxst.methods.auto.state import AutoState
from jaxst.methods.auto.view import View
from jaxst.methods.auto.weak_labels import Weighting
from jaxst.methods.records import Evidence, Task
from jaxst.training.model import Outputs, Params
from jaxst.training.probe import head_logits

if TYPE_CHECKING:
    from jaxst.methods.auto.method import Auto

# A student has had every label and a round of training, so it errs less than the estimate says.
_STUDENT_ODDS = 0.85


class Review(NamedTuple):
    """A new labeling of the pool in `state.targets`, and what the guard makes of it."""

    state: AutoState
    alarm: Alarm


def first_review(auto: "Auto", state: AutoState, task: Task, evidence: Evidence) -> Review:
    """Labels the pool under the warm start. Only now can labeled rows be held out."""
    first = first_pool_copies(task, evidence)
    if evidence.votes is not None:
        copies = np.concatenate([np.arange(task.labeled), task.labeled + first])
        evidence = evidence._replace(votes=sources.mean_of_copies(evidence.votes, copies))
    rows = np.unique(first)
    view = View.of(evidence, rows)
    found = _label(auto, task, view)
    used = found.targets.any(axis=1)
    predicted = view.logits[view.labeled :][used].argmax(axis=1)
    alarm = guard.check_pseudo_labels(predicted, found.targets[used].argmax(axis=1))
    weights = held_out.row_weights(view.labels, view.is_picked, found.prior)
    scored = found.held_out[0].any(axis=1) & (weights > 0)
    # The warm start is no refuge if it trusts the weak labels, or cannot answer "none".
    if scored.any() and not task.sources and task.none_class is None:
        before, after = found.held_out[:, scored].argmax(axis=-1) == view.labels[scored]
        if guard.is_worse(before, after, weights[scored]):
            alarm = Alarm.WORSE_HELD_OUT
    if len(rows) < guard.FEWEST_ROWS <= task.pool / 2 and task.labeled:
        alarm = Alarm.REPEATS
    return Review(state.with_labeling(rows, found), alarm)


def later_review(auto: "Auto", state: AutoState, task: Task, evidence: Evidence) -> Review:
    """Averages the student's predictions with the earlier pseudo-labels."""
    rows, accuracy = state.in_use, held_out.known_or_assumed(state.accuracy)
    view = View.of(evidence, rows)
    guess = view.logits * _scale(view.logits, accuracy)
    latest = softmax(guess, axis=1)
    # After a probe, the student has just learnt what the frozen geometry had missed, and refining
    # would take that away again.
    if not task.probe_c:
        rules = _rules(auto, task)
        rules = rules._replace(steps=rules.steps // 3, prior=state.prior, accuracy=accuracy)
        # The student has learnt the prior, and the refinement applies it again.
        latest = refine(view.space(auto.k), guess - np.log(state.prior + TINY), view.labels, rules)
    earlier, latest = state.targets[rows], latest[view.labeled :]
    before, after = earlier.argmax(axis=1), latest.argmax(axis=1)
    alarm = guard.check_round(before, after, task.classes)
    unseen = _held_out(state, evidence)
    if (scored := unseen.any(axis=1)).any():
        both = unseen, view.logits[: view.labeled]
        if guard.is_worse(*(s[scored].argmax(axis=1) == view.labels[scored] for s in both)):
            alarm = Alarm.FORGOT_LABELS
    state = state.with_targets(rows, np.asarray(kernels.score_ema(earlier, latest, auto.m)))
    return Review(state._replace(agreement=np.float32(np.mean(before == after))), alarm)


def keep_start(auto: "Auto", state: AutoState, evidence: Evidence, params: Params) -> AutoState:
    """Keeps the warm start. Its scale comes from the held-out rows, since the pool is suspect."""
    unseen = _held_out(state, evidence, at_start=True)
    state = state._replace(
        kept=params, pool=Outputs(**evidence.measures), held_out=np.stack([unseen, unseen])
    )
    if not auto.calibrate or np.isnan(state.start_accuracy):
        return state
    logits = np.log(unseen[unseen.any(axis=1)] + TINY)
    return state._replace(calibrated=np.True_).scaled(_scale(logits, float(state.start_accuracy)))


def adopt(
    auto: "Auto", state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
) -> tuple[AutoState, Params]:
    """Fits the head to `state.targets`, and calibrates it.

    Returns:
      The state, whose kept model is scaled for new rows, and parameters to go on training from,
      which are scaled for the pool.
    """
    rows, seen = state.in_use, Outputs(**evidence.measures)
    head = (
        heads.fit_to_targets(evidence, state.targets, rows, task.none_class)
        if task.linear_head
        else None
    )
    if head:
        params = {**params, "head": head}
        seen = seen._replace(logits=head_logits(head, seen.embeddings))
    is_large = auto.calibrate and len(rows) >= guard.FEWEST_ROWS
    # Weak labels suggest an accuracy too, but only trusted rows can show their systematic errors.
    is_measured = not np.isnan(state.accuracy) and task.labeled >= held_out.FEWEST_ROWS
    state = state._replace(
        kept=params,
        pool=seen,
        reviews=np.int32(round),
        changed=np.bool_(round > 1 or head is not None),
        calibrated=np.bool_(is_large and is_measured),
    )
    if not (state.calibrated or (is_large and head)):
        return state, params
    # Without an estimate, the assumed accuracy at least keeps the head from claiming certainty.
    accuracy = held_out.known_or_assumed(state.accuracy)
    if round > 1:
        accuracy /= accuracy + _STUDENT_ODDS * (1 - accuracy)
    logits = np.asarray(seen.logits)
    state = state.scaled(_scale(logits[rows], accuracy))
    if not head:
        return state, state.kept
    sharpening = heads.sharpening_for_new_rows(
        evidence, state.targets, rows, logits, accuracy, task.none_class
    )
    return state.scaled(sharpening), state.kept


def first_pool_copies(task: Task, evidence: Evidence) -> np.ndarray:
    """Each pool row's first copy. Near repeats show only to a pretrained sentence encoder."""
    references = None
    if task.sentence_encoder and task.probe_c and evidence.anchors:
        references = evidence.anchors.embeddings
    elif task.sentence_encoder and evidence.hints is not None:
        references = evidence.descriptions
    return first_copies(evidence.measures["embeddings"], references)


def _label(auto: "Auto", task: Task, view: View) -> labeling.Labeling:
    rules, probe_c = _rules(auto, task), task.probe_c
    if not probe_c:
        label = labeling.from_fine_tuned if view.labeled else labeling.from_teacher
        return label(view, rules, task.linear_head)
    if task.sources:
        return weak_labels.from_votes(view, rules, Weighting(auto.robust_cost, auto.c_bar), probe_c)

    def label_known(known: View, is_known: np.ndarray) -> labeling.Labeling:
        shares = rules._replace(prior=normalised(rules.prior[is_known]))
        return labeling.from_probe(known, shares, probe_c, blend=auto.guard)

    if task.none_class is None and not task.sentence_encoder:
        return label_known(view, np.ones(task.classes, bool))
    return open_set.label_known(view, auto.k, task.none_class, label_known)


def _rules(auto: "Auto", task: Task) -> Rules:
    prior = np.array(task.prior or [1 / task.classes] * task.classes)
    shares = held_out.ASSUMED_ACCURACY, prior, task.prior is not None
    if not task.linear_head:  # An entailment model's embeddings do not separate the classes.
        return Rules(0, 0, 0.0, *shares)
    return Rules(auto.refinements, auto.k, auto.smoothing, *shares)


def _held_out(state: AutoState, evidence: Evidence, at_start: bool = False) -> np.ndarray:
    """Held-out probabilities [labeled, classes], with zeros for the rows that have none."""
    found = state.held_out[0 if at_start else 1]
    return held_out.of_folds(evidence.folds) if evidence.folds and not found.any() else found


def _scale(logits: np.ndarray, accuracy: float) -> float:
    return scale_for(logits, max(accuracy, 1.05 / logits.shape[1]))
