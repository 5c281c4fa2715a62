"""Turns what the engine measured into the labeler's inputs."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxst import labeler
from jaxst.common.logits import without_class_bias
from jaxst.features import first_copies, word_features
from jaxst.features.words import WORDS
from jaxst.methods.records import Evidence, Task

if TYPE_CHECKING:
    from jaxst.methods.auto.method import Auto


class Inputs(NamedTuple):
    """The labeled rows, and then some pool rows, with padding."""

    geometry: labeler.Geometry
    evidence: labeler.Evidence


def distinct_rows(task: Task, evidence: Evidence) -> tuple[np.ndarray, Evidence]:
    """The pool rows that repeat no earlier one, which get the mean votes of their copies."""
    references = None  # Near repeats show only to a pretrained sentence encoder.
    if task.sentence_encoder and task.probe_c and evidence.anchors:
        references = evidence.anchors.embeddings
    elif task.sentence_encoder and evidence.hints is not None:
        references = evidence.descriptions
    first = first_copies(evidence.measures["embeddings"], references)
    if (votes := evidence.votes) is not None:
        copies = np.concatenate([np.arange(task.labeled), task.labeled + first])
        totals, voters = np.zeros(votes.shape, "f"), np.zeros((*votes.shape[:2], 1), "f")
        np.add.at(totals, copies, votes)
        np.add.at(voters, copies, votes.any(axis=2, keepdims=True))
        evidence = evidence._replace(votes=totals / np.maximum(voters, 1))
    return np.unique(first), evidence


def stacked(evidence: Evidence, rows: np.ndarray, name: str = "embeddings") -> np.ndarray:
    """The embeddings or the logits of the labeled rows, and then of the pool's `rows`."""
    pool = evidence.measures[name][rows]
    return np.vstack([getattr(evidence.anchors, name), pool]) if evidence.anchors else pool


def gather(
    auto: "Auto", task: Task, evidence: Evidence, rows: np.ndarray, neighbors: bool = True
) -> Inputs:
    """Builds the inputs for the labeled rows and the pool's `rows`. A head needs no `neighbors`."""
    embeddings = stacked(evidence, rows)
    labels = evidence.anchors.labels if evidence.anchors else np.zeros(0, int)
    names, logits, votes = evidence.descriptions, None, evidence.votes
    if names is None or not auto.descriptions:
        names = np.zeros((task.classes, embeddings.shape[1]))
    if not (task.linear_head and (task.labeled or task.sources)):
        logits = stacked(evidence, rows, "logits")
        logits = logits if evidence.hints is None else logits + evidence.hints[rows]
    if logits is not None and not task.linear_head:
        # An entailment model's embeddings don't part the classes, so only its logits count. Two
        # classes may share one statement, whose two logits are already set against each other.
        logits = without_class_bias(logits) if task.classes > 2 else logits
        embeddings, labels = 0 * embeddings, labels[:0]
    if votes is not None:
        votes = np.concatenate([votes[: task.labeled], votes[task.labeled + rows]])
    seeks_strays = task.probe_c and task.sentence_encoder and not task.sources
    known = labeler.gather_evidence(
        len(embeddings),
        names,
        labels,
        is_picked=evidence.picked,
        votes=votes,
        logits=logits,
        prior=task.prior,
        none_class=task.none_class,
        has_strays=bool(seeks_strays or task.none_class is not None),
    )
    words = np.zeros((len(embeddings), WORDS))
    if auto.words and evidence.pool and task.linear_head:
        parts = (evidence.labeled, range(task.labeled)), (evidence.pool, rows)
        words = word_features([texts.tokens(i)[0] for texts, part in parts if texts for i in part])
    # A text's neighbours share its topic, but seldom all of its several labels.
    k = auto.k if neighbors and not task.multi_label else 0
    padded = map(labeler.pad_rows, (embeddings, words))
    return Inputs(labeler.prepare(*padded, known.is_row, k, auto.smoothing), known)
