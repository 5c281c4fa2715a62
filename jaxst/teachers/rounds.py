"""Chooses the rows to ask a teacher about, in rounds. The labeler is refitted after each round."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jaxst import labeler
from jaxst.evaluation.suggesting import close_calls, suggest_rows
from jaxst.teachers.prompt import Classes

Answers = Mapping[int, Classes | None]

_ROUNDS, _SMALLEST_ROUND, _LARGEST_FIRST_ROUND = 8, 10, 50
# The answers no longer help once two rounds in a row each change this share of the pool, or less.
_SETTLED, _SETTLED_ROUNDS = 0.005, 2
# Until then a class may have been missed, however settled the others are.
_FEWEST_ANSWERS, _FEWEST_ANSWERS_A_CLASS = 100, 5


class Problem(NamedTuple):
    """The trusted rows and then the pool, as the labeler reads them.

    Attributes:
      geometry, evidence: the teacher is the last source of `evidence.votes`, and has no votes yet.
      text_ids: [rows], equal for the copies of a text.
    """

    geometry: labeler.Geometry
    evidence: labeler.Evidence
    text_ids: np.ndarray
    multi_label: bool = False
    constants: labeler.Constants = labeler.Constants()
    steps: int = 4


class Round(NamedTuple):
    """What is known after some `answers`, by row.

    Attributes:
      logits: [rows, classes], which a row's own label and answer did not shape.
      significance: by how many standard errors the answers beat chance.
      changed: the share of the pool whose class the last round changed.
      is_settled: whether more answers are unlikely to help.
    """

    answers: Answers
    posterior: labeler.Posterior
    logits: np.ndarray
    significance: float
    changed: float = 1.0
    is_settled: bool = False


def ask_in_rounds(
    problem: Problem,
    ask: Callable[[list[int]], Answers],
    known: Answers,
    budget: int,
    rng: np.random.Generator,
) -> Iterator[Round]:
    """Yields the start, and then each round. `ask` is given `budget` rows at most.

    Args:
      ask: gives the teacher's answers to the rows, and leaves out those that it may not ask about.
      known: the answers that cost nothing more.
    """
    evidence, ids = problem.evidence, problem.text_ids
    trusted, classes = int(evidence.is_trusted.sum()), int(evidence.is_class.sum())
    shuffled, total = trusted + rng.permutation(len(ids) - trusted), len(known) + budget
    enough = max(_FEWEST_ANSWERS, _FEWEST_ANSWERS_A_CLASS * classes)
    last, quiet = fit_round(problem, known, total), 0
    yield last
    while (asked := len(last.answers)) < total:
        size = max(
            min(-(-budget // _ROUNDS), max(_LARGEST_FIRST_ROUND, asked // 2)), _SMALLEST_ROUND
        )
        counts = np.sum(evidence.labels, axis=0)[:classes] + masks(last.answers, classes).sum(
            axis=0
        )
        guesses, margins = _doubts(last.logits[trusted:], problem.multi_label)
        suggested = suggest_rows(
            trusted + close_calls(guesses, margins, counts),
            shuffled,
            text_of=ids.__getitem__,
            known=[*ids[:trusted], *ids[list(last.answers)]],
            answered=asked,
        )
        rows = [row for row, _ in itertools.islice(suggested, min(size, total - asked))]
        if not (answers := ask(rows)):
            return
        new = fit_round(problem, {**last.answers, **answers}, total)
        before, after = (decided(r.logits[trusted:], problem.multi_label) for r in (last, new))
        changed = float(np.mean((before != after).any(axis=1)))
        quiet = quiet + 1 if changed <= _SETTLED else 0
        is_settled = quiet >= _SETTLED_ROUNDS and len(new.answers) >= enough
        yield (last := new._replace(changed=changed, is_settled=is_settled))


def fit_round(problem: Problem, answers: Answers, most: int = 0) -> Round:
    """Fits the labeler to `answers`. Every fit with up to `most` answers has the same shapes."""
    evidence, rows = problem.evidence, len(problem.text_ids)
    votes, given = np.array(evidence.votes), np.asarray(evidence.support)
    votes[list(answers), -1] = masks(answers, votes.shape[2])
    support = np.union1d(given[given >= 0], np.flatnonzero(votes[:, -1].any(axis=1)))
    room = int(np.sum(given >= 0)) + max(most, len(answers))
    room = min(max(1 << (room - 1).bit_length(), len(given)), len(votes))
    support = np.pad(support, (0, room - len(support)), constant_values=-1).astype(np.int32)
    evidence = evidence._replace(votes=votes, support=support)  # type: ignore[arg-type]
    posterior, info = labeler.fit(
        problem.constants, problem.geometry, evidence, problem.steps, problem.multi_label
    )
    logits = np.asarray(info.logits)[:rows, : int(evidence.is_class.sum())]
    return Round(answers, posterior, logits, float(np.asarray(info.significance)[-1]))


def masks(answers: Answers, classes: int) -> np.ndarray:
    """Each answer as a row of `[answers, classes]`."""
    found = np.zeros((len(answers), classes), np.uint8)
    for row, answer in zip(found, answers.values(), strict=True):
        row[list(answer or ())] = 1
    return found


def decided(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """A mask of each row's classes."""
    return (
        logits > 0 if multi_label else logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])
    )


def _doubts(logits: np.ndarray, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    """The class of each row's closest call, and how close that is."""
    if multi_label:
        return np.abs(logits).argmin(axis=1), np.abs(logits).min(axis=1)
    return logits.argmax(axis=1), np.diff(np.sort(logits, axis=1)[:, -2:], axis=1)[:, 0]
