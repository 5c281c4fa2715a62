"""What a model answered on its training pool, and how it errs. New texts are compared with it."""

import operator
from typing import NamedTuple

import numpy as np

from jaxst.evaluation.label_spaces import LabelSpace

# A text is unfamiliar if nine in ten training rows lie closer to their class.
UNFAMILIAR = 0.9


class Tally(NamedTuple):
    """Sums over some texts that are not blank. Each array is [classes].

    Attributes:
      answers, probabilities: how many texts got each class, and the sum of its probabilities.
      likeliest: how many texts have it as their likeliest class.
      unfamiliar: how many of those are unfamiliar.
    """

    rows: int
    answers: np.ndarray
    probabilities: np.ndarray
    likeliest: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def of(cls, space: LabelSpace, probabilities: np.ndarray, unfamiliarity: np.ndarray) -> "Tally":
        present = ~np.isnan(probabilities[:, 0])
        found, is_unfamiliar = probabilities[present], unfamiliarity[present] >= UNFAMILIAR
        likeliest, classes = found.argmax(axis=1), found.shape[1]
        return cls(
            len(found),
            space.decide(found).sum(axis=0),
            found.sum(axis=0, dtype=float),
            np.bincount(likeliest, minlength=classes),
            np.bincount(likeliest[is_unfamiliar], minlength=classes),
        )

    @classmethod
    def empty(cls, classes: int) -> "Tally":
        return cls(0, *np.zeros((4, classes), int))

    def plus(self, other: "Tally") -> "Tally":
        return Tally._make(map(operator.add, self, other))


class Reference(NamedTuple):
    """Counts only, so that a model's folder gives away no text.

    A model with one label a text answers one question, which has an option for each class. With
    several labels, each class is a question with two options: no and yes.

    Attributes:
      pool: the tally of the training pool.
      strays: [classes], the pool rows that training took for texts of no class, by likeliest class.
      expected: [questions, true option, answer], the pool's confusions by its own probabilities.
      observed: the same, counted on test rows or held-out labeled rows.
    """

    pool: Tally
    strays: np.ndarray
    expected: np.ndarray
    observed: np.ndarray


def describe_pool(
    space: LabelSpace,
    probabilities: np.ndarray,
    unfamiliarity: np.ndarray,
    is_stray: np.ndarray | None,
    observed: np.ndarray | None,
) -> Reference:
    """`unfamiliarity` must be what the rows would have as new texts: see `as_if_new`."""
    expected = confusions(space, probabilities, probabilities)
    strays = np.bincount(probabilities.argmax(axis=1), is_stray, probabilities.shape[1])
    return Reference(
        Tally.of(space, probabilities, unfamiliarity),
        0 * strays if is_stray is None else strays,
        expected,
        0 * expected if observed is None else observed,
    )


def confusions(space: LabelSpace, truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts [questions, true option, answer]. `truth` holds masks or probabilities of classes."""
    true, answered = (
        as_options(space, values[:, : probabilities.shape[1]].astype(np.float32))
        for values in (truth, space.decide(probabilities))
    )
    return true.transpose(1, 2, 0) @ answered.transpose(1, 0, 2)


def as_options(space: LabelSpace, values: np.ndarray, total: float = 1) -> np.ndarray:
    """Turns [..., classes] into [..., questions, options]. A question's options sum to `total`."""
    return np.stack([total - values, values], -1) if space.multi_label else values[..., None, :]
