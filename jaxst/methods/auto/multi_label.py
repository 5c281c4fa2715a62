"""The default method's reviews when a text may have several classes, or none."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from jaxst import kernels
from jaxst.common.paired import row_f1
from jaxst.methods.auto import guard
from jaxst.methods.auto.guard import Alarm
from jaxst.methods.auto.reviewing import first_pool_copies
from jaxst.methods.auto.space import TINY, word_features
from jaxst.methods.auto.state import AutoState
from jaxst.methods.auto.view import View
from jaxst.methods.records import Evidence, Task
from jaxst.training.model import Outputs, Params
from jaxst.training.probe import head_logits
from jaxst.training.ridge import fit_ridge
from jaxst.training.sigmoid_probe import RIDGE_PENALTY, best_thresholds, fit_platt, fit_sigmoid_head

if TYPE_CHECKING:
    from jaxst.methods.auto.method import Auto

_LABEL_WEIGHT = 2.0
_FEWEST_TO_CALIBRATE = 30


def review(
    auto: "Auto", state: AutoState, task: Task, round: int, evidence: Evidence, params: Params
) -> tuple[AutoState, Params]:
    """Labels the pool or averages the student's predictions in, and then fits the head to that."""
    rows = np.unique(first_pool_copies(task, evidence)) if round == 1 else state.in_use
    view = View.of(evidence, rows)
    if round == 1:
        state = state._replace(kept=params, pool=Outputs(**evidence.measures))
        targets, state, alarm = _first_targets(state, task, view)
    else:
        targets, state, alarm = _later_targets(state, view, auto.m)
    if alarm and auto.guard:
        if round == 1:
            state = state.with_targets(rows, targets)._replace(held_out=state.held_out[[0, 0]])
        return state._replace(alarm=np.int32(alarm)), state.kept

    weights = np.repeat([_LABEL_WEIGHT, 1.0], [view.labeled, len(rows)])
    head, unseen = fit_sigmoid_head(view.embeddings, np.vstack([view.labels, targets]), weights)
    params, embeddings = {**params, "head": head}, evidence.measures["embeddings"]
    state = state.with_targets(rows, targets)._replace(
        kept=params,
        pool=Outputs(head_logits(head, embeddings), embeddings),
        prior=targets.mean(axis=0, dtype=np.float32),
        thresholds=best_thresholds(unseen),
        reviews=np.int32(round),
        changed=np.True_,
        calibrated=np.bool_(task.probe_c and task.labeled >= _FEWEST_TO_CALIBRATE),
    )
    return state, params


def _first_targets(state: AutoState, task: Task, view: View) -> tuple[np.ndarray, AutoState, Alarm]:
    """Combines ridge scores from embeddings and words with the similarity to each description."""
    labels, labeled = view.labels, view.labeled
    centred = view.embeddings - view.embeddings.mean(axis=0)
    features = centred / (np.sqrt(centred.var(axis=0).sum()) + TINY)
    if view.tokens is not None:
        features = np.hstack([features, word_features(view.tokens, labeled)])
    kernel, bias, unseen = fit_ridge(features[:labeled], labels, np.ones(labeled), RIDGE_PENALTY)
    kinds = [np.vstack([unseen, features[labeled:] @ kernel + bias])]
    if view.descriptions is not None:
        kinds.append(centred @ (view.descriptions - view.descriptions.mean(axis=0)).T)
    scores = np.stack(kinds)
    scores = (scores - scores.mean(axis=1, keepdims=True)) / (
        scores.std(axis=1, keepdims=True) + TINY
    )
    found = expit(fit_platt(scores[:, :labeled], labels).logits(scores)) + TINY
    if not task.probe_c:  # A fine-tuned encoder has seen the labels, so none can be held out.
        return found[labeled:], state, Alarm.NONE
    both = np.stack([fit_sigmoid_head(view.embeddings[:labeled], labels)[1], found[:labeled]])
    before, after = (row_f1(labels > 0, p >= best_thresholds(p)) for p in both)
    alarm = Alarm.WORSE_HELD_OUT if guard.is_worse(before, after) else Alarm.NONE
    return found[labeled:], state._replace(held_out=both.astype(np.float32)), alarm


def _later_targets(state: AutoState, view: View, m: float) -> tuple[np.ndarray, AutoState, Alarm]:
    earlier, latest = state.targets[state.in_use], expit(view.logits[view.labeled :])
    agreement = row_f1(earlier >= state.thresholds, latest >= state.thresholds).mean()
    is_lost = len(latest) >= guard.FEWEST_ROWS and agreement < guard.LEAST_AGREEMENT
    targets = np.asarray(kernels.score_ema(earlier, latest, m)) + TINY
    state = state._replace(agreement=np.float32(agreement))
    return targets, state, Alarm.DISAGREEMENT if is_lost else Alarm.NONE
