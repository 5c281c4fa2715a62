"""Counts the rows that are not in English, which decide a run's default encoder."""

import collections
from typing import NamedTuple

import numpy as np
import py3langid

from jaxst.data.tables import Rows

_SAMPLE_ROWS, _CHARACTERS_PER_ROW = 1000, 200
# A few English words often look a little more like another language. So a row counts only if that
# language leads English by this much in log-likelihood.
_CLEAR_LEAD = 10.0
_NO_LANGUAGE = "zxx"  # py3langid's answer for numbers, identifiers and code.


class Foreign(NamedTuple):
    """The share of rows that are clearly not English, and the ISO 639 code of most of those."""

    share: float = 0.0
    language: str | None = None


def foreign_rows(rows: Rows) -> Foreign:
    """Estimates from a fixed random sample. One or two such rows among more are ignored."""
    sample = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False)
    texts = (t if isinstance(t, str) else " ".join(t) for t in rows.take(sample).each_text())
    counts = collections.Counter(filter(None, map(_foreign_language, texts)))
    if counts.total() < min(3, len(sample)) or not counts:
        return Foreign()
    return Foreign(counts.total() / len(sample), counts.most_common(1)[0][0])


def _foreign_language(text: str) -> str | None:
    scores = dict(py3langid.rank(text[:_CHARACTERS_PER_ROW]))
    best = max(scores, key=scores.__getitem__)
    return best if best != _NO_LANGUAGE and scores[best] - scores["en"] > _CLEAR_LEAD else None
