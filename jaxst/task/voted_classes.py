"""Takes a task's classes from its weak labels, when nothing else names them."""

import collections
import functools
from collections.abc import Sequence

import numpy as np

from jaxst.data.answers import is_sentence, unwrapped
from jaxst.data.labels import label_key, loose_key, spelling, usual_spellings
from jaxst.data.marks import REFUSAL, is_mark, no_label_marks
from jaxst.data.tables import Rows
from jaxst.data.votes import each_vote
from jaxst.errors import JaxstError, suggest

# A value is a class if it is this common beside the median one, or is one of the two commonest.
_RAREST_CLASS = 0.05
# So is a value with this share of all the votes, and at least this many.
_SMALLEST_SHARE, _FEWEST_VOTES = 0.005, 3


def voted_classes(
    pool: Rows, columns: Sequence[str], none_class: str | None = None
) -> dict[str, int]:
    """Counts the values that are common enough to be classes, each in its commonest spelling."""
    name, values = functools.cache(_class_name), collections.Counter[str]()
    for cells in map(pool.extra, columns):
        if any(cell != cells[0] for cell in cells):
            values.update(filter(None, (name(value) for *_, value in each_vote(cells))))
    totals = collections.Counter[str]()
    for value, usual in usual_spellings(values, loose_key).items():
        totals[usual] += values[value]
    counts = sorted(count for value, count in totals.items() if not is_mark(value)) or [0]
    least = min(_RAREST_CLASS * np.median(np.repeat(counts, np.maximum(counts, 1))), *counts[-2:])
    least = min(least, max(_SMALLEST_SHARE * sum(counts), _FEWEST_VOTES))
    common = {value: count for value, count in totals.most_common() if count >= least}
    marks = no_label_marks(common, [none_class] if none_class else [], pool.name)
    return {value: count for value, count in common.items() if value not in marks}


def _class_name(vote: str) -> str | None:
    name = spelling(unwrapped(vote))
    return None if not name or is_sentence(name) or REFUSAL.search(label_key(name)) else name


def check_weak_columns(pools: Sequence[Rows], columns: Sequence[str]) -> None:
    for column in columns:
        if pools and not any(column in rows.extras for rows in pools):
            others = suggest(column, pools[-1].unused) if pools[-1].unused else "Add one."
            raise JaxstError(f"{pools[-1].name} has no column {column!r} of weak labels. {others}")
