"""Draws the labeled, pool and test rows. Rows are ordered by a hash, so all machines agree."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Draw(NamedTuple):
    """Indices into the training set of the labeled rows and of the unlabeled pool."""

    labeled: list[int]
    pool: list[int]


def content(text: str | Sequence[str]) -> str:
    """The string by which a row is hashed and compared: its text, or its pair joined by a tab."""
    return text if isinstance(text, str) else "\t".join(text)


def draw_training(
    contents: Sequence[str],
    labels: Sequence[str | None],
    held_out: Iterable[str],
    seed: int,
    per_class: int,
    pool: int | None,
) -> Draw:
    """Shuffles the training rows by `seed`, and splits them into labeled rows and a pool.

    Args:
      contents: The `content` of each row. Repeated texts are skipped, ignoring case.
      labels: The label of each row, or None.
      held_out: The test texts, which are skipped too.
      seed: Decides the order of the rows.
      per_class: The first this many rows of each class become the labeled rows.
      pool: The first this many of the other rows become the pool. None takes them all.
    """
    seen = {text.lower() for text in held_out}
    counts: Counter[str | None] = Counter()
    labeled: list[int] = []
    rest: list[int] = []
    for row in _hash_order(contents, str(seed)):
        if (text := contents[row].lower()) not in seen:
            seen.add(text)
            label = labels[row]
            counts[label] += 1
            (labeled if label is not None and counts[label] <= per_class else rest).append(row)
    return Draw(labeled, rest[:pool])


def near_repeats(contents: Iterable[str], held_out: Iterable[str]) -> int:
    """Counts the texts that differ from a test text only in whitespace, and so are not skipped."""
    exact = {text.lower() for text in held_out}
    words = {tuple(text.split()) for text in exact}
    return sum(t not in exact and tuple(t.split()) in words for t in map(str.lower, contents))


def draw_test(contents: Sequence[str], size: int | None) -> list[int]:
    """The indices of the test rows to score, which are the same for every seed."""
    return _hash_order(contents, "test")[:size]


def _hash_order(contents: Sequence[str], salt: str) -> list[int]:
    hashes = [hashlib.sha256((salt + text).encode()).digest() for text in contents]
    return sorted(range(len(contents)), key=hashes.__getitem__)
