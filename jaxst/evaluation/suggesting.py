"""Chooses the rows to label next: mostly close calls, and every fourth one at random.

Close calls teach the most, but a model is wrong on them more often than on other rows. Only the
random rows can therefore measure its accuracy.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

RANDOM_EVERY = 4
# A close call in a class with few labels counts as closer, by this power of their number.
_RARITY_POWER = 1.0


class Suggestion(NamedTuple):
    row: int
    is_random: bool


def close_calls(guesses: np.ndarray, margins: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """Orders all rows by how much their label would teach.

    Args:
      guesses: [rows], each row's likeliest class.
      margins: [rows], which are small where the model is unsure. Only their order matters.
      label_counts: [classes], how many labels each class has so far.
    """
    by_margin = np.argsort(margins, kind="stable")
    guesses = guesses[by_margin]
    # Each row that is chosen counts as one more label of its class, which spreads the choices.
    sizes, turns = np.bincount(guesses), np.empty(len(guesses))
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    turns[np.argsort(guesses, kind="stable")] = np.arange(len(guesses)) - starts
    costs = np.arange(1, len(guesses) + 1) * (label_counts[guesses] + turns + 1) ** _RARITY_POWER
    return by_margin[np.argsort(costs, kind="stable")]


def suggest_rows(
    ranked: Iterable[int],
    shuffled: Iterable[int],
    *,
    text_of: Callable[[int], Hashable] = int,
    known: Iterable[Hashable] = (),
    answered: int = 0,
) -> Iterator[Suggestion]:
    """Yields each distinct text once, from the two orders in turn.

    Args:
      ranked: the rows, as `close_calls` orders them.
      shuffled: the rows in a random order.
      text_of: gives a row's text, or anything else that is equal for its copies.
      known: the texts that have a label, which are left out.
      answered: how many suggestions came before these, so that the turns go on from there.

    Example:
      >>> [row for row, _ in suggest_rows([0, 1, 2, 3, 4], [4, 0, 3, 1, 2], known=[1])]
      [4, 0, 2, 3]
    """
    seen = set(known)

    def unseen(rows: Iterable[int], is_random: bool) -> Iterator[Suggestion]:
        for row in map(int, rows):
            if (text := text_of(row)) not in seen:
                seen.add(text)
                yield Suggestion(row, is_random)

    picked, drawn = unseen(ranked, False), unseen(shuffled, True)
    for turn in itertools.count(answered):
        first, second = (picked, drawn) if turn % RANDOM_EVERY else (drawn, picked)
        if (found := next(first, None) or next(second, None)) is None:
            return
        yield found
