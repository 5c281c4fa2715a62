"""The live model: the labeler on a session's rows, and what its held-out answers show.

Everything here is a pure function of arrays. Rows are counted as in the `Geometry`.
"""

import itertools
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jaxst import labeler
from jaxst.common import accuracy, paired
from jaxst.common.logits import scale_for
from jaxst.evaluation.suggesting import close_calls
from jaxst.features import word_features

_FOLDS = 5
# A label looks wrong if its held-out probability is under 0.2, and another class's is over 0.5.
_DOUBTED, _PREFERRED = 0.2, 0.5
_FEWEST_TO_COMPARE = 100
_HEAD_PENALTY = 0.1


class Task(NamedTuple):
    """What the person has said so far.

    Attributes:
      names: [classes, width], the embeddings of the classes' descriptions.
      labeled: [labels], the labeled rows, the earliest first.
      masks: [labels, classes], their classes.
      is_random: [labels], whether a row is part of the random sample of the pool.
    """

    names: np.ndarray
    labeled: np.ndarray
    masks: np.ndarray
    is_random: np.ndarray
    none_class: int | None = None
    multi_label: bool = False

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The answers, as masks [rows, classes]."""
        if self.multi_label:
            return logits > 0
        return logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])


class Fit(NamedTuple):
    """`logits` [rows, classes] come from the text alone, and `shares` are of the pool."""

    logits: np.ndarray
    shares: np.ndarray
    posterior: labeler.Posterior


class Assessment(NamedTuple):
    """What the labels show about the model, when each is hidden from it in turn.

    Attributes:
      estimate: the accuracy on the random rows, or None if they are too few. With several labels,
        it is the mean F1 of a text's classes.
      found, sampled: [classes], the random rows of each class that were answered right, and all.
      suspects: the rows whose label looks wrong, the worst first, each with a likelier class.
      gain: the most that the later half of the labels can have added to the accuracy.
    """

    estimate: accuracy.Estimate | None
    found: np.ndarray
    sampled: np.ndarray
    suspects: list[tuple[int, int]]
    gain: float | None


def prepare(
    embeddings: np.ndarray, tokens: Sequence[np.ndarray], multi_label: bool = False
) -> labeler.Geometry:
    parts = embeddings, word_features(tokens), np.ones(len(embeddings))
    return labeler.prepare(*map(labeler.pad_rows, parts), **({"k": 0} if multi_label else {}))


def fit(geometry: labeler.Geometry, task: Task, hidden: Any = ()) -> Fit:
    """Fits the labeler. It sees the `hidden` rows as new texts."""
    rows, classes = int(geometry.rows), len(task.names)
    evidence = labeler.gather_evidence(
        rows,
        task.names,
        task.masks,
        is_picked=~task.is_random,
        none_class=task.none_class,
        has_strays=not task.multi_label,
    )
    # `gather_evidence` puts the labels on the first rows, and this moves them to their own.
    everyone = np.arange(len(evidence.is_row))
    places = np.concatenate([task.labeled, np.setdiff1d(everyone, task.labeled)])
    back, support = np.argsort(places), np.asarray(evidence.support)
    evidence = evidence._replace(
        labels=evidence.labels[back],
        is_trusted=evidence.is_trusted[back],
        is_picked=evidence.is_picked[back],
        support=np.where(support < 0, -1, places[support]).astype(np.int32),  # type: ignore[arg-type]
    ).without(np.isin(everyone, hidden).astype(np.float32))
    posterior, info = labeler.fit(
        labeler.Constants(), geometry, evidence, multi_label=task.multi_label
    )
    logits, shares = np.asarray(info.logits), np.asarray(info.shares)
    return Fit(logits[:rows, :classes], shares[:classes], posterior)


def logits_of_new(
    geometry: labeler.Geometry, task: Task, fitted: Fit, embeddings: np.ndarray
) -> np.ndarray:
    """Scores rows that are not in the geometry, with a linear head."""
    if task.multi_label:
        ridge = labeler.fit_ridge(geometry.features, *fitted.posterior, _HEAD_PENALTY)
        kernel = geometry.axes @ ridge.kernel
        head = {"kernel": kernel, "bias": ridge.bias - 0.5 - geometry.centre @ kernel}
    else:
        head = labeler.fit_head(labeler.Constants(), geometry, *fitted.posterior)
    logits = embeddings @ np.asarray(head["kernel"]) + np.asarray(head["bias"])
    return logits[:, : len(task.names)]


def rank_rows(task: Task, logits: np.ndarray | None, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Orders the unlabeled rows by how much their label would teach.

    A model has no doubts about a class that it has never seen, and while some class has only one
    label, there are probably such classes. Until then, the close calls take turns with the most
    typical row of each of the `groups` that has no label.
    """
    is_exploring = logits is None or task.masks.sum(axis=0).min() < 2
    unseen = [g[0] for g in groups if is_exploring and not np.isin(g, task.labeled).any()]
    if logits is None:
        turns = itertools.zip_longest(*groups, fillvalue=-1)
        rows = np.array([*unseen, *itertools.chain(*turns)], int)
    else:
        rows = np.setdiff1d(np.arange(len(logits)), task.labeled)
        if task.multi_label:
            doubts = np.abs(logits[rows])
            guesses, margins = doubts.argmin(axis=1), doubts.min(axis=1)
        else:
            best = np.sort(logits[rows], axis=1)
            guesses, margins = logits[rows].argmax(axis=1), best[:, -1] - best[:, -2]
        rows = rows[close_calls(guesses, margins, task.masks.sum(axis=0))]
        # The turns go on from the last label, so that one row at a time also gets both kinds.
        places = np.arange(len(unseen)) + len(task.labeled) % 2
        rows = np.insert(rows, np.minimum(places, len(rows)), unseen)
    return rows[(rows >= 0) & ~np.isin(rows, task.labeled)]


def assess(
    geometry: labeler.Geometry, task: Task, fitted: Fit
) -> Generator[None, None, Assessment]:
    """Cross-validates. It yields after each fit, so that the caller can do what is more urgent."""
    held_out, folds = np.zeros(task.masks.shape, np.float32), np.empty(len(task.labeled), int)
    folds[np.argsort(task.masks.argmax(axis=1), kind="stable")] = np.arange(len(folds)) % _FOLDS
    for fold in np.unique(folds):
        rows = task.labeled[folds == fold]
        held_out[folds == fold] = fit(geometry, task, rows).logits[rows]
        yield
    answers = task.decide(held_out)
    hits = paired.row_f1(task.masks, answers)
    # A random sample needs no weights by class, so its rows are passed as one class.
    estimate = accuracy.estimate(hits[task.is_random], np.zeros(task.is_random.sum(), int))
    found, sampled = (m[task.is_random].sum(axis=0) for m in (task.masks & answers, task.masks))
    suspects = _suspects(task, held_out, hits) if len(hits) >= accuracy.FEWEST_ROWS else []
    gain = _gain(geometry, task, fitted, answers) if len(hits) >= _FEWEST_TO_COMPARE else None
    return Assessment(estimate, found, sampled, suspects, gain)


def finished(steps: Generator[None, None, Assessment]) -> Assessment:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def _suspects(task: Task, held_out: np.ndarray, hits: np.ndarray) -> list[tuple[int, int]]:
    if task.multi_label:
        probabilities = scipy.special.expit(held_out)
    else:
        # The labeler is overconfident, so its mean confidence is scaled down to its accuracy.
        scale = scale_for(held_out, float(np.clip(hits.mean(), 1.1 / held_out.shape[1], 0.98)))
        probabilities = scipy.special.softmax(scale * held_out, axis=1)
    others = np.where(task.masks, 0, probabilities)
    best, likelier = others.max(axis=1), others.argmax(axis=1)
    given = 1 - best if task.multi_label else probabilities[task.masks]
    return [
        (int(task.labeled[at]), int(likelier[at]))
        for at in np.argsort(given, kind="stable")
        if given[at] < _DOUBTED and best[at] > _PREFERRED and likelier[at] != task.none_class
    ]


def _gain(geometry: labeler.Geometry, task: Task, fitted: Fit, held_out: np.ndarray) -> float:
    """Compares the model with one that has only the earlier half of the labels.

    The gain is at most the share of answers that changed. The later random rows bound it too.
    """
    half = len(task.labeled) // 2
    earlier, later = np.split(task.labeled, [half])
    before, after = task.decide(fit(geometry, task, later).logits), task.decide(fitted.logits)
    after[task.labeled] = held_out
    changed = 1 - float(np.delete(paired.row_f1(before, after), earlier).mean())
    if not (is_random := task.is_random[half:]).any():
        return changed
    truth, rows = task.masks[half:][is_random], later[is_random]
    hits = (paired.row_f1(truth, answers[rows]) for answers in (before, after))
    return min(changed, paired.compare(*hits).high)
