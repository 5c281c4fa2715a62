"""Turns columns of weak labels into counts of votes, by row, source and class."""

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxst.data.answers import ClassFinder
from jaxst.data.labels import BY_WORKER
from jaxst.data.messages import Places, counted, quoted, tallied
from jaxst.data.tables import Rows

# If this share of the lists have one length, the others are probably slips.
_USUAL_LENGTH_SHARE = 0.9
_MOST_VOTES, _MOST_WORKERS, _VALUES_SHOWN = 255, 100, 5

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

    @property
    def varies(self) -> np.ndarray:
        """Masks the sources that are neither blank nor the same on every pool row."""
        return np.ptp(self.pool, axis=0).any(axis=1)

    def for_training(self, rows: np.ndarray) -> np.ndarray:
        """The votes of the labeled rows and the pool's `rows`, with zeros for constant sources."""
        return np.concatenate([self.labeled, self.pool[rows]]) * self.varies[:, None]


def count_votes(
    labeled: Rows | None,
    pool: Rows,
    columns: Sequence[str],
    classes: Sequence[str],
    multi_label: bool = False,
) -> Votes:
    """A source is a worker, or a position in lists that have one length, or else a whole column.

    A labeled row without votes has those of its text in the pool. With `multi_label`, a list is one
    source's classes.
    """
    match, known = functools.cache(ClassFinder(classes)), len(labeled or ())
    names, parts, notes = [], [], list[str]()
    for column in columns:
        cells = pool.extra(column)
        crowd = workers(cells)
        width = max(crowd.values(), default=0) + 1
        if not (crowd or multi_label):
            width = list_width(cells, pool.numbers, column, notes)
        if labeled:
            aligned = labeled if crowd else _aligned(labeled, column, width, notes)
            cells = with_votes_of(aligned, pool, column).extra(column) + cells
        counts, unmatched = np.zeros((len(cells), width, len(classes)), np.uint8), []
        for row, place, value in each_vote(cells):
            source = crowd.get(place) if crowd or isinstance(place, str) else place % width
            if (number := match(value)) is None:
                unmatched.append(value)
            elif source is not None and counts[row, source, number] < _MOST_VOTES:
                counts[row, source, number] += 1
        own = [*list(crowd)[:_MOST_WORKERS], "others"] if crowd else range(1, width + 1)
        names += [f"{column}[{name}]" for name in own[:width]] if width > 1 else [column]
        parts.append(counts)
        notes += [_unmatched_note(column, unmatched)] if unmatched else []
    votes = np.concatenate(parts, axis=1)
    return Votes(names, votes[:known], votes[known:], _same_text(labeled, pool), notes)


def with_blank_source(
    votes: Votes | None, name: str, labeled: Rows | None, pool: Rows, classes: int
) -> Votes:
    """Adds a last source, which has not voted yet."""
    if votes is None:
        blanks = (np.zeros((len(rows or ()), 0, classes), np.uint8) for rows in (labeled, pool))
        votes = Votes([], next(blanks), next(blanks), _same_text(labeled, pool), [])
    wider = (np.pad(part, [(0, 0), (0, 1), (0, 0)]) for part in (votes.labeled, votes.pool))
    return votes._replace(sources=[*votes.sources, name], labeled=next(wider), pool=next(wider))


def _same_text(labeled: Rows | None, pool: Rows) -> np.ndarray:
    places = {text: row for row, text in enumerate(labeled.each_text() if labeled else ())}
    return np.array([places.get(text, -1) for text in pool.each_text()])


def majority(votes: np.ndarray) -> np.ndarray:
    """Each row's commonest vote, or -1. Ties go to the classes in turn, to favour none."""
    totals, (rows, _, classes) = votes.sum(axis=1), votes.shape
    turns = (np.arange(classes) + np.arange(rows)[:, None]) % classes / classes
    return np.where(totals.any(axis=1), np.argmax(totals + 1e-3 * turns, axis=1), -1)


def with_votes_of(rows: Rows, others: Rows, column: str) -> Rows:
    """Gives each row without votes in `column` those that its text has among the `others`."""
    wanted = set(rows.each_text())
    theirs = zip(others.each_text(), others.extra(column), strict=True)
    known = {text: cell for text, cell in theirs if text in wanted and _length(cell)}
    own = zip(rows.each_text(), rows.extra(column), strict=True)
    return rows.with_extra(column, [cell if _length(cell) else known.get(t) for t, cell in own])


def workers(cells: Sequence[Cell]) -> dict[int | str, int]:
    """The number of each worker's source. In a large crowd, the least active share the last one."""
    counts = collections.Counter(
        place for _, place, _ in each_vote(cells) if isinstance(place, str)
    )
    busiest = {name for name, _ in counts.most_common(_MOST_WORKERS)}
    names = sorted(counts, key=lambda name: (name not in busiest, name))
    return {name: min(number, _MOST_WORKERS) for number, name in enumerate(names)}


def _length(cell: Cell) -> int:
    return len(cell) if cell and any(cell) else 0


def list_width(cells: Sequence[Cell], numbers: np.ndarray, column: str, notes: list[str]) -> int:
    """The number of sources in a column. A note names the rows if only a few spoil the lists."""
    lengths = np.array(list(map(_length, cells)))
    if not lengths.any():
        return 1
    usual = int(np.bincount(lengths[lengths > 0]).argmax())
    if not (odd := Places.of("row", numbers[(lengths > 0) & (lengths != usual)])):
        return usual
    if usual > 1 and np.mean(lengths[lengths > 0] == usual) >= _USUAL_LENGTH_SHARE:
        notes.append(
            f"In {quoted(column)}, the lists have {usual} votes except on {odd}, so all the votes "
            "count as one source. To judge each position, fill those lists up with null."
        )
    return 1


def _aligned(labeled: Rows, column: str, width: int, notes: list[str]) -> Rows:
    """Blanks the cells whose votes cannot be assigned to the pool's `width` sources."""
    cells = labeled.extra(column)
    is_odd = np.array([width > 1 and _length(cell) not in (0, width) for cell in cells])
    if odd := Places.of("row", labeled.numbers[is_odd]):
        notes.append(
            f"{labeled.name}, {odd}: {quoted(column)} is not a list of {width} votes, as it is in "
            "the pool, so those votes are not used."
        )
    return labeled.with_extra(
        column, [None if o else c for o, c in zip(is_odd, cells, strict=True)]
    )


def each_vote(cells: Sequence[Cell]) -> Iterator[tuple[int, int | str, str]]:
    """Yields each vote's row, its worker or else its position in the cell, and its value."""
    for row, cell in enumerate(cells):
        for place, vote in enumerate(cell or ()):
            if vote:
                worker, _, value = vote.rpartition(BY_WORKER)
                yield row, worker or place, value


def _unmatched_note(column: str, values: list[str]) -> str:
    shown = tallied(dict(collections.Counter(values).most_common()), _VALUES_SHOWN)
    return (
        f"In {quoted(column)}, {counted(len(values), 'weak label')} named no class and counted as "
        f"blank: {shown}. If one of them is a class, list all the classes with --classes."
    )
