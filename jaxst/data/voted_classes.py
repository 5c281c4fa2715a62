"""Takes a task's classes from its weak labels, when nothing else names them."""

import collections
import re
from collections.abc import Iterator, Sequence

import numpy as np

from jaxst.data.labels import label_key, usual_spellings
from jaxst.data.tables import Rows
from jaxst.data.tables.suspects import suspect_classes
from jaxst.data.votes import each_vote, loose_key, matcher

_REFUSAL = re.compile(
    r"\b(can ?not|can.t|unable to|do not|don.t) (tell|know|say|decide|determine|classify)\b"
)
# A value is a class if it is this common beside the median one, or is one of the two commonest.
_RAREST_CLASS = 0.05


def voted_classes(pool: Rows, columns: Sequence[str]) -> dict[str, int]:
    """Counts the values that are common enough to be classes, each in its commonest spelling."""
    values = collections.Counter[str]()
    for cells in map(pool.extra, columns):
        if any(cell != cells[0] for cell in cells):
            values.update(value for *_, value in each_vote(cells))
    usual, spellings = usual_spellings(values), dict[str, str]()
    totals = collections.Counter[str]()
    for value, count in values.most_common():
        if not _REFUSAL.search(label_key(value)):
            totals[spellings.setdefault(loose_key(value) or value, usual[value])] += count
    if len(totals) <= 2:
        return dict(totals.most_common())
    counts = sorted(totals.values())
    least = min(_RAREST_CLASS * np.median(np.repeat(counts, counts)), counts[-2])
    return {value: count for value, count in totals.most_common() if count >= least}


def suspect_voted_classes(
    pool: Rows, columns: Sequence[str], classes: Sequence[str], none_class: str | None
) -> Iterator[str]:
    """Warns of the `classes` that suggest a misread, as for a column of trusted labels."""
    match, lists = matcher(classes), [list[str | None]() for _ in range(len(pool))]
    for column in columns:
        for row, _, value in each_vote(pool.extra(column)):
            if (number := match(value)) is not None:
                lists[row].append(classes[number])
    return suspect_classes(pool.with_lists(lists), none_class)
