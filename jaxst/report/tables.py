"""The rows of `audit.csv`, `suspect_labels.csv` and `label_next.csv`. Each starts with a header."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from jaxst.data.tables import GUESS_COLUMN, KEY_COLUMN, Roles, Rows, label_key, label_keys, text_key
from jaxst.data.templates import describe
from jaxst.engine.ledger import Ledger
from jaxst.evaluation.audit import Audit, Suspect
from jaxst.evaluation.explaining import Explanation
from jaxst.evaluation.label_spaces import Answer, LabelSpace
from jaxst.evaluation.suggesting import Suggestion, close_calls, suggest_rows

Row: TypeAlias = Sequence[Answer | float | None]


class History(NamedTuple):
    """What training did with the pool rows `sample`. The masks are as in `Findings`."""

    ledger: Ledger
    sample: np.ndarray
    is_far: np.ndarray | None
    is_repeat: np.ndarray | None


def audit_table(
    audit: Audit,
    space: LabelSpace,
    pool: Rows,
    labeled: Rows | None,
    classes: Sequence[str],
    history: History,
) -> Iterator[Row]:
    """Lists every pool row."""
    yield [
        *("row", *pool.text_columns, "pseudo_label", "confidence"),
        *("round", "trained_as", "weight", "score"),
        *("nearest_rows", "nearest_labels", "nearest_text", "id", "unfamiliarity", "note"),
    ]
    places = {row: place for place, row in enumerate(history.sample.tolist())}
    notes = {"far from every class": history.is_far, "repeat": history.is_repeat}
    known, labels = ([], []) if labeled is None else (labeled.texts(), given_labels(labeled))
    known_numbers = [] if labeled is None else labeled.numbers.tolist()
    described = zip(
        pool.numbers.tolist(),
        text_parts(pool),
        audit.answers(space, classes),
        row_ids(pool),
        strict=True,
    )
    for row, (number, parts, answer, name) in enumerate(described):
        training: Row = [None] * 4
        note = None
        if (place := places.get(row)) is not None:
            training = _history(history.ledger, place, classes)
            note = next((n for n, mask in notes.items() if mask is not None and mask[place]), None)
        nearest = audit.nearest[row].tolist()
        yield [
            *(number, *parts, answer, rounded(audit.confidence[row]), *training),
            " ".join(str(known_numbers[i]) for i in nearest),
            " | ".join(in_words(labels[i]) for i in nearest),
            joined(known[nearest[0]]) if nearest else None,
            *(name, rounded(audit.unfamiliarity[row]), note),
        ]


def _history(ledger: Ledger, row: int, classes: Sequence[str]) -> Row:
    score = rounded(ledger.scores[row])
    if not ledger.first_round[row]:
        return [None, None, 0.0, score]
    label, weight = classes[ledger.labels[row]], rounded(ledger.weights[row])
    return [int(ledger.first_round[row]), label, weight, score]


def suspects_table(
    suspects: Sequence[Suspect], labeled: Rows, classes: Sequence[str]
) -> Iterator[Row]:
    yield [
        *("row", *labeled.text_columns, "label", "label_probability"),
        *("suggested_label", "suggested_probability", KEY_COLUMN),
    ]
    rows = labeled.take(np.array([suspect.row for suspect in suspects], int))
    described = zip(rows.numbers.tolist(), text_parts(rows), given_labels(rows), strict=True)
    for suspect, (number, parts, label) in zip(suspects, described, strict=True):
        yield [
            *(number, *parts, label, rounded(suspect.given_probability)),
            *(classes[suspect.suggested], rounded(suspect.suggested_probability), text_key(parts)),
        ]


def rows_to_label(
    audit: Audit, pool: Rows, labeled: Rows | None, classes: Sequence[str], count: int
) -> list[Suggestion]:
    given = {label_key(name): n for name, n in (labeled.label_counts() if labeled else {}).items()}
    label_counts = np.array([given.get(label_key(name), 0) for name in classes])
    found = suggest_rows(
        close_calls(audit.label, audit.margin, label_counts),
        np.random.default_rng(label_counts.sum()).permutation(len(pool)),
        text_of=lambda row: pool.texts(row, row + 1)[0],
        known=labeled.texts() if labeled else (),
    )
    return list(itertools.islice(found, count))


def label_next_table(
    asked: Rows,
    guesses: Sequence[Answer | None],
    labeled: Rows | None,
    picked: np.ndarray | None,
    described: Mapping[str, str | None],
    named: Roles,
    space: LabelSpace,
) -> Iterator[Row]:
    """Lists the rows to label and then the labeled ones, under the columns that the run reads.

    A guess marks a row that a model `picked`, which later runs leave out of their estimates. A row
    that was drawn at random has none.
    """
    header, gap = columns_to_fill_in(asked, named)
    yield [*header, *(name + "_" * (name in header) for name in ("id", "choose_from", KEY_COLUMN))]
    choices = " | ".join(described)
    for (text, *pair), guess, name in zip(text_parts(asked), guesses, row_ids(asked), strict=True):
        yield [text, *gap, *pair, None, guess, name, choices, text_key((text, *pair))]
    if labeled is not None:
        marks = np.zeros(len(labeled), bool) if picked is None else picked
        rows = zip(text_parts(labeled), given_labels(labeled), marks, labeled.ids(), strict=True)
        for (text, *pair), label, is_picked, own_id in rows:
            mark = label if is_picked else None
            yield [text, *gap, *pair, label, mark, own_id, None, text_key((text, *pair))]
    # A class without a labeled row would be missing from the next run. Its description is no
    # sample of the pool, so it has a guess, which keeps it out of that run's estimates.
    known = label_keys([] if labeled is None else list(labeled.label_counts()))
    is_none = space.is_none(np.eye(len(described), dtype=bool))
    for name, description, skipped in zip(described, describe(described), is_none, strict=True):
        if label_key(name) not in known and not asked.is_pair and not skipped:
            yield [description, *gap, name, name, None, None, None]


def columns_to_fill_in(rows: Rows, named: Roles) -> tuple[list[str], list[None]]:
    """The columns of a table that the run can read back: the texts, the label and the guess.

    Returns:
      Their names, and the blank cells after the first text. A joined text fills only one column.
    """
    first = list(named.text) or rows.text_columns[:1]
    second = [named.pair or "text_b"] if rows.is_pair else []
    return [*first, *second, named.label or "label", GUESS_COLUMN], [None] * (len(first) - 1)


def given_labels(rows: Rows) -> Sequence[Answer]:
    """The labeled rows' labels: a name each, or in a multi-label task a list."""
    return (
        [labels or [] for labels in rows.label_lists()]
        if rows.has_lists
        else list(map(str, rows.labels()))
    )


def in_words(answer: Answer) -> str:
    return answer if isinstance(answer, str) else ", ".join(answer) or "(no class)"


def row_ids(rows: Rows) -> list[str]:
    """Each row's id in its file, or else its number there."""
    return [name or str(number) for name, number in zip(rows.ids(), rows.numbers, strict=True)]


def explanation_columns(found: Sequence[Explanation | None]) -> dict[str, list[str | None]]:
    """The columns that `jaxst predict --explain` adds. `audit.csv` has the last two as well."""
    words = [[entry["word"] for entry in one["words"]] if one else [] for one in found]
    examples = [one["examples"] if one else [] for one in found]
    return {
        "deciding_words": [" | ".join(row) or None for row in words],
        "nearest_labels": [
            " | ".join(in_words(e["label"]) for e in row) or None for row in examples
        ],
        "nearest_text": [joined(row[0]["text"]) if row else None for row in examples],
    }


def joined(text: str | tuple[str, str]) -> str:
    return text if isinstance(text, str) else " | ".join(text)


def text_parts(rows: Rows) -> Iterator[Sequence[str]]:
    return ((text,) if isinstance(text, str) else text for text in rows.each_text())


def rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
