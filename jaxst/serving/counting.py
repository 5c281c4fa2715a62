"""Counts a model's answers on new texts, and reads the labeled sample that corrects the counts."""

from typing import Any, NamedTuple

import numpy as np

from jaxst.data import tables
from jaxst.data.marks import words_for_no_class
from jaxst.data.messages import counted, listed
from jaxst.errors import JaxstError
from jaxst.evaluation.reference import Tally
from jaxst.serving import shares
from jaxst.serving.base import Served, Tell
from jaxst.serving.drift import find_drift
from jaxst.task.classes import label_masks, only_labeled

ASSUMPTION = (
    "These shares assume that each class's texts look as they did in training. With 100 labeled "
    "rows, drawn at random from the new texts, they hold whatever has changed."
)
NO_REFERENCE = (
    "This model holds no record of a training pool, because it had none, or an earlier release "
    "saved it. Train it again with --unlabeled"
)


class Sample(NamedTuple):
    """Labeled new texts: a mask [rows, classes] of their labels, and the model's outputs."""

    truth: np.ndarray
    probabilities: np.ndarray
    unfamiliarity: np.ndarray


def read_sample(model: Served, source: Any, options: tables.ReadOptions, tell: Tell) -> Sample:
    """A label that the model lacks marks a text of no class, since new texts may bring new ones."""
    classes, none_class = model.spec.classes, model.spec.none_class
    # To drop the rows that are marked as of no class would raise every class's share.
    rows = model.read_labeled(source, options, also=words_for_no_class(classes))
    notes = list(rows.notes)
    rows = only_labeled(rows, notes)
    masks, unknown = label_masks(rows, classes)
    truth, is_stray = masks[:, : len(classes)] > 0, masks[:, len(classes) :].any(axis=1)
    if unknown and not truth.any():
        raise JaxstError(
            f"No label in {rows.name} is one of the model's classes: it has {listed(unknown)}, and "
            f"the model {listed(classes)}. Use the model's names, or set --label-column."
        )
    if unknown:
        notes.append(
            f"{rows.name}: {counted(int(is_stray.sum()), 'label')} of no class of the model: "
            f"{listed(unknown, 10)}."
        )
    if none_class is not None:
        truth[:, none_class] |= is_stray
    tell(notes)
    logits, embeddings = model.outputs(rows.texts(), track=iter)
    return Sample(truth, model.spec.space.probabilities(logits), model.unfamiliarity(embeddings))


def check_countable(model: Served, has_labels: bool) -> None:
    if model.reference is None and not has_labels:
        raise JaxstError(
            f"{NO_REFERENCE}, or label about 100 random rows of the new texts and pass them as "
            "`labeled` (--labeled)."
        )


def estimate(model: Served, tally: Tally, sample: Sample | None, tell: Tell) -> shares.Shares:
    space = model.spec.space
    if not tally.rows:
        raise JaxstError("There are no texts to count, or all are blank. Check --text-column.")
    if sample is None:
        assert model.reference, "`check_countable` comes first."
        return shares.corrected(space, model.reference, tally)
    if find_drift(tally, Tally.of(space, sample.probabilities, sample.unfamiliarity)).found:
        tell(
            [
                "The labeled rows get other answers than the texts do, so they are no random "
                "sample of them, and the shares may be wrong. Label rows that are drawn at random."
            ]
        )
    return shares.prediction_powered(space, tally, sample.truth, sample.probabilities)
