"""Tells the language of a run's texts, which decides its default encoder."""

import itertools

import py3langid

from jaxst.data.tables import Rows

_SAMPLE_ROWS, _CHARACTERS_PER_ROW = 200, 200


def main_language(rows: Rows) -> str:
    """The ISO 639 code, such as "en", of evenly spaced rows read as one text."""
    step = -(-len(rows) // _SAMPLE_ROWS)
    sample = itertools.islice(rows.each_text(), 0, None, step)
    texts = (text if isinstance(text, str) else " ".join(text) for text in sample)
    return py3langid.classify(" ".join(text[:_CHARACTERS_PER_ROW] for text in texts))[0]
