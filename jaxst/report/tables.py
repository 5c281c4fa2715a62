"""The rows of `audit.csv`, `suspect_labels.csv` and `label_next.csv`. Each starts with a header."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from jaxst.data.tables import GUESS_COLUMN, Roles, Rows, label_key, label_keys
from jaxst.data.templates import describe
from jaxst.engine.ledger import Ledger
from jaxst.evaluation.audit import Audit, Suspect
from jaxst.evaluation.explaining import Explanation

Row: TypeAlias = Sequence[str | float | None]


def audit_table(
    audit: Audit,
    pool: Rows,
    labeled: Rows | None,
    classes: Sequence[str],
    ledger: Ledger,
    sample: np.ndarray,
) -> Iterator[Row]:
    """Lists every pool row. `ledger` covers the rows whose indices are in `sample`."""
    yield [
        *("row", *pool.text_columns, "pseudo_label", "confidence"),
        *("round", "trained_as", "weight", "score"),
        *("nearest_rows", "nearest_labels", "nearest_text"),
    ]
    places = {row: place for place, row in enumerate(sample.tolist())}
    known, labels = ([], []) if labeled is None else (labeled.texts(), labeled.labels())
    known_numbers = [] if labeled is None else labeled.numbers.tolist()
    for row, (source_row, parts) in enumerate(zip(pool.numbers, _parts(pool), strict=True)):
        history: Row = [None] * 4
        if (place := places.get(row)) is not None:
            history = _history(ledger, place, classes)
        nearest = audit.nearest[row].tolist()
        yield [
            *(int(source_row), *parts, classes[audit.label[row]], _rounded(audit.confidence[row])),
            *history,
            " ".join(str(known_numbers[number]) for number in nearest),
            " | ".join(str(labels[number]) for number in nearest),
            joined(known[nearest[0]]) if nearest else None,
        ]


def _history(ledger: Ledger, row: int, classes: Sequence[str]) -> Row:
    score = _rounded(ledger.scores[row])
    if not ledger.first_round[row]:
        return [None, None, 0.0, score]
    label, weight = classes[ledger.labels[row]], _rounded(ledger.weights[row])
    return [int(ledger.first_round[row]), label, weight, score]


def suspects_table(
    suspects: Sequence[Suspect], labeled: Rows, classes: Sequence[str]
) -> Iterator[Row]:
    yield [
        *("row", *labeled.text_columns, "label", "label_probability"),
        *("suggested_label", "suggested_probability"),
    ]
    rows = labeled.take(np.array([suspect.row for suspect in suspects], int))
    described = zip(rows.numbers.tolist(), _parts(rows), rows.labels(), strict=True)
    for suspect, (number, parts, label) in zip(suspects, described, strict=True):
        yield [
            *(number, *parts, label, _rounded(suspect.given_probability)),
            *(classes[suspect.suggested], _rounded(suspect.suggested_probability)),
        ]


def label_next_table(
    rows: np.ndarray,
    audit: Audit,
    pool: Rows,
    labeled: Rows | None,
    described: Mapping[str, str | None],
    named: Roles,
) -> Iterator[Row]:
    """Lists the rows to label and then the labeled ones, under the columns that the run reads."""
    classes = list(described)
    first = list(named.text) or pool.text_columns[:1]
    second = [named.pair or "text_b"] if pool.is_pair else []
    yield [*first, *second, named.label or "label", GUESS_COLUMN]
    gap = [None] * (len(first) - 1)  # A text joined from several columns goes in the first.
    for row, (text, *pair) in zip(rows, _parts(pool.take(rows)), strict=True):
        yield [text, *gap, *pair, None, classes[audit.label[row]]]
    if labeled is not None:
        for (text, *pair), label in zip(_parts(labeled), labeled.labels(), strict=True):
            yield [text, *gap, *pair, label, None]
    # A class without a labeled row would be missing from the next run.
    known = label_keys([] if labeled is None else list(labeled.label_counts()))
    for name, description in zip(classes, describe(described), strict=True):
        if label_key(name) not in known and not pool.is_pair:
            yield [description, *gap, name, None]


def explanation_columns(found: Sequence[Explanation | None]) -> dict[str, list[str | None]]:
    """The columns that `jaxst predict --explain` adds. `audit.csv` has the last two as well."""
    words = [[entry["word"] for entry in one["words"]] if one else [] for one in found]
    examples = [one["examples"] if one else [] for one in found]
    return {
        "deciding_words": [" | ".join(row) or None for row in words],
        "nearest_labels": [" | ".join(e["label"] for e in row) or None for row in examples],
        "nearest_text": [joined(row[0]["text"]) if row else None for row in examples],
    }


def joined(text: str | tuple[str, str]) -> str:
    return text if isinstance(text, str) else " | ".join(text)


def _parts(rows: Rows) -> Iterator[Sequence[str]]:
    return ((text,) if isinstance(text, str) else text for text in rows.each_text())


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
