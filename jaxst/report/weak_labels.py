"""The rows of `wrong_labels.csv` and `cleaned_labels.csv`, and the figures of each source."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxst.data.tables import GUESS_COLUMN, KEY_COLUMN, Roles, Rows, text_key
from jaxst.evaluation.weak_labels import WeakLabelAudit
from jaxst.report.tables import Row, columns_to_fill_in, rounded, row_ids, text_parts


def wrong_labels_table(
    audit: WeakLabelAudit, pool: Rows, columns: Sequence[str], named: Roles, classes: Sequence[str]
) -> Iterator[Row]:
    """Lists the rows whose weak label is probably wrong, worst first, with a label to fill in."""
    header, gap = columns_to_fill_in(pool, named)
    evidence = ("weak_label", "weak_label_probability", "suggested_label", "suggested_probability")
    others = (*evidence, "probability_from_text_alone", "votes", "row", "id", KEY_COLUMN)
    yield [*header, *(name + "_" * (name in header) for name in others)]
    rows = pool.take(audit.wrong)
    votes = list(zip(*map(rows.extra, columns), strict=True)) or [()] * len(rows)
    described = zip(rows.numbers.tolist(), row_ids(rows), text_parts(rows), votes, strict=True)
    for row, (number, name, (text, *pair), cells) in zip(audit.wrong, described, strict=True):
        voted, found = audit.voted[row], audit.posteriors[row]
        best = int(np.where(np.arange(len(found)) == voted, -1, found).argmax())
        yield [
            *(text, *gap, *pair, None, classes[audit.beliefs[row].argmax()]),
            *(classes[voted], rounded(found[voted])),
            *(classes[best], rounded(found[best]), rounded(audit.beliefs[row, best])),
            " | ".join(vote or "-" for cell in cells for vote in cell or [None]),
            *(number, name, text_key((text, *pair))),
        ]


def cleaned_table(audit: WeakLabelAudit, pool: Rows, classes: Sequence[str]) -> Iterator[Row]:
    """Gives every pool row its likeliest class. `model_guess` is the class from the text alone."""
    yield [
        *("row", "id", *pool.text_columns, "label", "confidence", "origin"),
        *("weak_label_probability", GUESS_COLUMN),
    ]
    described = zip(pool.numbers.tolist(), row_ids(pool), text_parts(pool), strict=True)
    for row, (number, name, parts) in enumerate(described):
        voted, found = audit.voted[row], audit.posteriors[row]
        origin = "model" if voted < 0 else "kept" if voted == found.argmax() else "corrected"
        origin = "trusted" if audit.is_trusted[row] else origin
        yield [
            *(number, name, *parts, classes[found.argmax()], rounded(found.max()), origin),
            *(
                rounded(found[voted] if voted >= 0 else np.nan),
                classes[audit.beliefs[row].argmax()],
            ),
        ]


def source_figures(audit: WeakLabelAudit, classes: Sequence[str]) -> dict[str, Any]:
    """The part of `metrics.json` on the weak labels."""
    sources = [
        source._asdict()
        | {
            "confusions": [
                {"class": classes[c], "vote": classes[v], "rows": n}
                for c, v, n in source.confusions
            ]
        }
        for source in audit.sources
    ]
    return {
        "probably_wrong": int(
            np.sum((audit.voted != audit.posteriors.argmax(axis=1))[audit.wrong])
        ),
        "worth_checking": len(audit.wrong),
        "covered": int(np.sum(audit.voted >= 0)),
        "sources": sources,
    }
