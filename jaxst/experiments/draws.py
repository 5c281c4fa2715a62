"""Which rows a seed gets. The order comes from a hash, so it is the same on any machine."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Draw(NamedTuple):
    """Row numbers in the training set."""

    labeled: list[int]
    pool: list[int]


def content(text: str | Sequence[str]) -> str:
    """A text or a pair of texts as the one string that stands for its row."""
    return text if isinstance(text, str) else "\t".join(text)


def draw_training(
    contents: Sequence[str],
    labels: Sequence[str | None],
    held_out: Iterable[str],
    seed: int,
    per_class: int,
    pool: int | None,
) -> Draw:
    """In the seed's order, the first `per_class` rows of each class, and the first of the rest.

    Repeated and held-out texts are skipped, whatever their case.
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
    """How many texts would be skipped as held out, but for their spacing."""
    exact = {text.lower() for text in held_out}
    words = {tuple(text.split()) for text in exact}
    return sum(t not in exact and tuple(t.split()) in words for t in map(str.lower, contents))


def draw_test(contents: Sequence[str], size: int | None) -> list[int]:
    """The rows to score, which are the same for every seed."""
    return _hash_order(contents, "test")[:size]


def _hash_order(contents: Sequence[str], salt: str) -> list[int]:
    hashes = [hashlib.sha256((salt + text).encode()).digest() for text in contents]
    return sorted(range(len(contents)), key=hashes.__getitem__)
