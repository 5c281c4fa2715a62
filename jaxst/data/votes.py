"""Turns columns of weak labels into counts of votes, by row, source and class."""

import collections
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxst.data.labels import label_key, usual_spellings
from jaxst.data.messages import counted, quoted
from jaxst.data.tables import Rows

# Spaces and punctuation, but not the sign or the decimal point of a number.
_PUNCTUATION = re.compile(r"(?![-.]\d)[\W_]")
# Without other evidence of the classes, a value is one if it is this common beside the median one.
_RAREST_CLASS = 0.05
_MOST_VOTES, _VALUES_SHOWN = 255, 5

Cell = list[str | None] | None


class Votes(NamedTuple):
    """The weak labels of the `labeled` rows and of the `pool`, each [rows, sources, classes].

    `same_text` [pool] is the labeled row that has a pool row's text, or -1.
    """

    sources: list[str]
    labeled: np.ndarray
    pool: np.ndarray
    same_text: np.ndarray
    notes: list[str]


def count_votes(
    labeled: Rows | None, pool: Rows, columns: Sequence[str], classes: Sequence[str]
) -> Votes:
    """In a column whose lists have one length, each position is a source. Else the column is."""
    match, known = _matcher(classes), len(labeled or ())
    names, parts, notes = [], [], []
    for column in columns:
        cells = (labeled.extra(column) if labeled else []) + pool.extra(column)
        lengths = {len(cell) for cell in cells if cell and any(cell)}
        width = lengths.pop() if len(lengths) == 1 else 1
        counts, unmatched = np.zeros((len(cells), width, len(classes)), np.uint8), []
        for row, position, value in _each_vote(cells):
            if (number := match(value)) is None:
                unmatched.append(value)
            elif counts[row, position % width, number] < _MOST_VOTES:
                counts[row, position % width, number] += 1
        names += [f"{column}[{i + 1}]" for i in range(width)] if width > 1 else [column]
        parts.append(counts)
        notes += [_unmatched_note(column, unmatched)] if unmatched else []
    votes = np.concatenate(parts, axis=1)
    places = {text: row for row, text in enumerate(labeled.each_text() if labeled else ())}
    same_text = np.array([places.get(text, -1) for text in pool.each_text()])
    return Votes(names, votes[:known], votes[known:], same_text, notes)


def voted_classes(pool: Rows, columns: Sequence[str]) -> set[str]:
    """The values that are common enough to be classes, each in its commonest spelling."""
    values = collections.Counter(
        v for column in columns for *_, v in _each_vote(pool.extra(column))
    )
    usual, spellings = usual_spellings(values), dict[str, str]()
    totals = collections.Counter[str]()
    for value, count in values.most_common():
        totals[spellings.setdefault(_loose_key(value) or value, usual[value])] += count
    if not totals:
        return set()
    median = np.median(np.repeat(list(totals.values()), list(totals.values())))
    return {value for value, count in totals.items() if count >= _RAREST_CLASS * median}


def _each_vote(cells: Sequence[Cell]) -> Iterator[tuple[int, int, str]]:
    for row, cell in enumerate(cells):
        yield from ((row, place, value) for place, value in enumerate(cell or ()) if value)


def _matcher(classes: Sequence[str]) -> Callable[[str], int | None]:
    """Finds a value's class, even if its case, spaces or punctuation differ."""
    exact = {label_key(name): number for number, name in enumerate(classes)}
    keys = list(map(_loose_key, classes))
    loose = {key: number for number, key in enumerate(keys) if key and keys.count(key) == 1}
    return functools.cache(lambda value: exact.get(label_key(value), loose.get(_loose_key(value))))


def _loose_key(value: str) -> str:
    return _PUNCTUATION.sub("", label_key(value))


def _unmatched_note(column: str, values: list[str]) -> str:
    common = collections.Counter(values).most_common()
    shown = ", ".join(f"{quoted(value)} ({count:,})" for value, count in common[:_VALUES_SHOWN])
    more = f" and {counted(len(common) - _VALUES_SHOWN, 'other')}" * (len(common) > _VALUES_SHOWN)
    return (
        f"In {quoted(column)}, {counted(len(values), 'weak label')} named no class and counted as "
        f"blank: {shown}{more}. If one of them is a class, list all the classes with --classes."
    )
