"""Runs the labeler on the pool, and measures on held-out rows how good its labels are."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit

from jaxst import labeler
from jaxst.errors import JaxstError
from jaxst.labeler.sources import SIGNIFICANT
from jaxst.methods.auto import held_out
from jaxst.methods.auto.held_out import HeldOut
from jaxst.methods.auto.inputs import Inputs, distinct_rows, gather
from jaxst.methods.records import Anchors, Evidence, Task, VoteFindings
from jaxst.training.model import Params
from jaxst.training.probe import head_logits

if TYPE_CHECKING:
    from jaxst.methods.auto.method import Auto
    from jaxst.methods.auto.state import AutoState

# The labeler finds the clear strays, and a pool has about this many times as many.
_UNSEEN_STRAYS, _MOST_STRAYS = 1.4, 0.9
_LEAST_NONE_SHARE = 0.005
# A row that looks far only after training loses at most this part of its weight in its class.
_LATER_STRAYS = 0.5
# Training draws the means of similar classes together, so among many the discriminant counts less.
_ANCHORING_A_CLASS = 0.0125


class Labeling(NamedTuple):
    """The labeler's results for some pool rows.

    Attributes:
      probabilities: [rows, classes], which are not calibrated if a text has one label.
      head: a linear head that is fitted to them, if a text has one label.
      shares, is_far, votes: as `prior`, `is_far` and `votes` in `Findings`.
    """

    probabilities: np.ndarray
    head: Params | None
    held_out: HeldOut
    shares: np.ndarray
    is_far: np.ndarray
    votes: VoteFindings | None


def label_pool(auto: "Auto", task: Task, evidence: Evidence, rows: np.ndarray) -> Labeling:
    inputs = gather(auto, task, evidence, rows)
    posterior, info = _fit(auto, task, inputs)
    is_used = np.ones(0, bool) if info.significance is None else info.significance > SIGNIFICANT
    if not is_used.all():
        evidence = _with_sources(task, evidence, is_used)
        known = inputs.evidence
        assert known.votes is not None
        inputs = inputs._replace(evidence=known._replace(votes=known.votes * is_used[:, None]))
        posterior, info = _fit(auto, task, inputs)

    head = votes = None
    pool, classes = slice(task.labeled, task.labeled + len(rows)), slice(task.classes)
    if task.linear_head and not task.multi_label:
        head = fit_head(
            auto, task, inputs.geometry, posterior, evidence.measures["embeddings"][rows]
        )
    if (known := inputs.evidence).votes is not None and not task.multi_label:
        real = known.votes[: pool.stop, :, classes], info.logits[: pool.stop, classes]
        weighed = labeler.weigh_votes(*real, known.labels[: pool.stop, classes])
        votes = VoteFindings(np.asarray(weighed[0])[pool], np.asarray(weighed[1])[pool], is_used)
    found = _held_out(auto, task, evidence, inputs, info)
    strays = 0 if task.none_class is not None else _UNSEEN_STRAYS * info.is_stray[pool].mean()
    shares = info.shares[classes] * (1 - min(strays, _MOST_STRAYS))
    is_far = info.is_stray[pool] > 0.5
    is_far &= not is_far.all()  # Some rows must be left to train on.
    return Labeling(posterior.probabilities[pool, classes], head, found, shares, is_far, votes)


def label_again(auto: "Auto", task: Task, evidence: Evidence, state: "AutoState") -> np.ndarray:
    """The probabilities of the rows in use, from a trained encoder's embeddings.

    Training pulls the labeled rows to their prototypes, so that most of the pool may now look far.
    The first labeling's strays are therefore left out, and later ones lose only some weight.
    """
    used = state.in_use
    # With the same number of rows as in the first labeling, the labeler is not compiled again.
    rows = np.append(used, np.setdiff1d(np.flatnonzero(state.is_far), used))
    if evidence.votes is not None and state.votes:
        votes = evidence.votes * state.votes.is_used[:, None]
        evidence = distinct_rows(task, evidence._replace(votes=votes))[1]
    geometry, known = gather(auto, task, evidence, rows)
    known = known.without(labeler.pad_rows(np.pad(state.is_far[rows], (task.labeled, 0))))
    known = known._replace(has_strays=_LATER_STRAYS * known.has_strays)
    anchoring = max(float(auto.constants.anchoring), _ANCHORING_A_CLASS * task.classes)
    constants = auto.constants._replace(anchoring=anchoring)
    posterior, _ = labeler.fit(constants, geometry, known, auto.refinements, False)
    found = np.array(posterior.probabilities)[task.labeled :][: len(used), : task.classes]
    if (none := task.none_class) is not None:
        strays, found[:, none] = state.targets[used, none], 0
        found = (found + 1e-12) / (found + 1e-12).sum(axis=1, keepdims=True) * (1 - strays[:, None])
        found[:, none] = strays
    return found


def fit_head(
    auto: "Auto",
    task: Task,
    geometry: labeler.Geometry,
    posterior: labeler.Posterior,
    pool: np.ndarray,
) -> Params:
    """Returns the head without its padding. `pool` holds the embeddings of the pool's rows."""
    padded = labeler.fit_head(auto.constants, geometry, *posterior)
    head = {name: np.array(values)[..., : task.classes] for name, values in padded.items()}
    if (none := task.none_class) is not None:
        # Later texts may be strays even if the pool has none, so the class keeps a few rows.
        logits = head_logits(head, pool)
        gaps = np.delete(logits, none, axis=1).max(axis=1) - logits[:, none]
        head["bias"][none] += max(np.quantile(gaps, _LEAST_NONE_SHARE), 0)
    return head


def _fit(auto: "Auto", task: Task, inputs: Inputs) -> Any:
    """Returns the labeler's `Posterior` and `Info`, as NumPy arrays."""
    return jax.device_get(labeler.fit(auto.constants, *inputs, auto.refinements, task.multi_label))


def _with_sources(task: Task, evidence: Evidence, is_used: np.ndarray) -> Evidence:
    """Blanks the other sources, and refuses a task that then lacks the labels to go on."""
    assert evidence.votes is not None
    labels = evidence.anchors.labels if evidence.anchors else np.zeros(0, int)
    trusted = labels.any(axis=0) if task.multi_label else np.isin(range(task.classes), labels)
    if not (is_used.any() or np.all(trusted | (np.arange(task.classes) == task.none_class))):
        raise JaxstError(
            f"On these {len(evidence.votes):,} rows, no column of weak labels is clearly better "
            "than chance. Check --weak-labels, add rows, or give trusted rows of every class with "
            "--labeled."
        )
    return evidence._replace(votes=evidence.votes * is_used[:, None])


def _held_out(
    auto: "Auto", task: Task, evidence: Evidence, inputs: Inputs, info: labeler.Info
) -> HeldOut:
    anchors, folds = evidence.anchors, evidence.folds
    real = slice(task.labeled), slice(task.classes)

    def hiding(inputs: Inputs, is_hidden: np.ndarray) -> np.ndarray:
        known = inputs.evidence
        known = known.without(np.pad(is_hidden, (0, len(known.is_row) - len(is_hidden))))
        return _fit(auto, task, Inputs(inputs.geometry, known))[1].logits[real]

    def under_fold_model(fold: int, is_hidden: np.ndarray) -> np.ndarray:
        assert folds
        assert anchors
        own = Anchors(np.asarray(folds.labeled.embeddings[fold]), anchors.labels)
        measures = {"embeddings": folds.pool.embeddings[fold]}
        seen = Evidence(measures, own, evidence.descriptions, picked=evidence.picked)
        return hiding(gather(auto, task, seen, np.arange(len(measures["embeddings"]))), is_hidden)

    if anchors and task.probe_c and task.multi_label:  # These logits are already held out.
        return HeldOut(
            held_out.of_plain_head(task, evidence, np.zeros(0)), expit(info.logits[real])
        )
    if anchors and task.probe_c:
        assigned = held_out.assign_folds(anchors.labels)
        after = held_out.cross_validate(assigned, task.classes, lambda _, out: hiding(inputs, out))
        return HeldOut(held_out.of_plain_head(task, evidence, assigned), after)
    # A fine-tuned encoder has seen the labels, so only the warm start's folds can be validated.
    if folds and task.linear_head:
        after = held_out.cross_validate(folds.assigned, task.classes, under_fold_model)
        return HeldOut(folds.held_out_probabilities, after)
    blank = np.zeros((task.labeled, task.classes), np.float32)
    return HeldOut(folds.held_out_probabilities if folds else blank, blank)
