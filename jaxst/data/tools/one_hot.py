"""Labels stored as a number for each class: spaCy's `cats`, a list, or a column per class."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from jaxst.data.cells import as_text, parsed
from jaxst.data.labels import label_key, label_keys
from jaxst.data.messages import listed, quoted
from jaxst.data.names import IDENTIFIERS, LABEL_NAMES, name_key
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, cells, nested
from jaxst.errors import JaxstError

_WORDS = {"yes": 1.0, "x": 1.0, "no": 0.0}
_MARKS = {"1": 1.0, "true": 1.0, "0": 0.0, "false": 0.0, **_WORDS}
_ROUNDING = 0.02
_FLAG = re.compile(r"(is|has|was)[_\s]", re.IGNORECASE)


def recognize(table: Table) -> Export | None:
    if not table.records.has_header or table.options.label_separator == "none":
        return None
    wanted = table.options.label_column
    label = table.find(wanted) if wanted else table.find("label", "labels")
    label = label or (None if wanted else table.find("cats", *LABEL_NAMES))
    return _in_one_cell(table, label) if label else _in_columns(table, wanted)


def _in_one_cell(table: Table, label: str) -> Export | None:
    values = [
        value for cell in table.cells(label) if (value := parsed(cell)) not in (None, "", [], {})
    ]
    values = [v for v in values if not (isinstance(v, dict) and "label" in v)]  # an LLM's answers
    is_spacy, blanks = name_key(label) == "cats", _blanks(table)
    if values and all(
        isinstance(v, dict) and (is_spacy or _are_scores(v.values(), blanks)) for v in values
    ):
        name = "spaCy's categories" if is_spacy else "a score for each class"
        return _export(table, name, "", label, lambda row: nested(row, label))
    if not values or not all(isinstance(v, list) and _are_scores(v, blanks) for v in values):
        return None
    # A list of class numbers, such as [1] or [0, 1], varies in length.
    if len(set(map(len, values))) > 1 or len(values[0]) < 2:
        return None
    note = "The classes are the positions in the list, from 0."
    return _export(
        table,
        "one-hot lists",
        note,
        label,
        lambda row: dict(enumerate(parsed(row.get(label)) or ())),
    )


def _in_columns(table: Table, wanted: str | None) -> Export | None:
    if wanted:
        columns = [table.find(name) or "" for name in wanted.split(",")]
        if len(columns) < 2 or not all(columns):
            return None
    elif not (columns := _class_columns(table)):
        return None
    # pandas' get_dummies writes 'label_billing', and flattened JSON has 'cats.billing'.
    start = re.sub(r"(?<=[_.:=]).*", "", columns[0])
    prefix = start if start != columns[0] and all(c.startswith(start) for c in columns) else ""
    names = {column: column.removeprefix(prefix) or column for column in columns}
    export = _export(
        table,
        "a column for each class",
        f"The classes are {listed(columns)}. If they are not, set --label-column.",
        wanted or "label",
        lambda row: {name: row.get(column) for column, name in names.items()},
    )
    return dataclasses.replace(export, metadata=columns)


def _class_columns(table: Table) -> list[str]:
    """The columns of 0 and 1, if they are more likely to be classes than unrelated flags."""
    if scored := table.under("cats"):
        return scored
    marks = (
        {
            c: set(map(label_key, table.cells(c))) - _blanks(table)
            for c in table.columns
            if name_key(c) not in IDENTIFIERS
        }
        if table.wants_labels
        else {}
    )
    columns = [column for column, found in marks.items() if found and found <= _MARKS.keys()]
    if len(columns) < 2:
        return []
    rows = ({column: row.get(column) for column in columns} for row in table.sample)
    chosen = [_above_half(_numbers(row, _blanks(table))) for row in rows]
    if all(labels is None or len(labels) == 1 for labels in chosen):
        return columns
    has_rival = any(table.profile(c).has_few_values for c in marks if c not in columns)
    return [] if has_rival or any(map(_FLAG.match, columns)) else columns


def _export(
    table: Table, name: str, note: str, label: str, scores: Callable[[Record], Mapping]
) -> Export:
    blanks = _blanks(table)
    totals = [
        sum(found.values()) for row in table.sample if (found := _numbers(scores(row), blanks))
    ]
    # Probabilities that sum to 1 describe one class, even if none of them reaches a half.
    is_distribution = all(abs(total - 1) <= _ROUNDING for total in totals)

    def votes(task: Sequence[Record], column: str) -> list[object]:
        if column != label:
            return cells(task, column)
        numbers = _numbers(scores(task[0]), blanks)
        has_one_class = is_distribution and abs(sum(numbers.values()) - 1) <= _ROUNDING
        return [_likeliest(numbers) if has_one_class else _above_half(numbers)]

    return Export(name, note, questions=[label], votes=votes)


def _blanks(table: Table) -> set[str]:
    return label_keys(["", *table.options.no_label])


def _numbers(scores: Mapping, blanks: set[str]) -> dict[object, float]:
    """The score of each class whose cell is not blank."""
    numbers = {}
    for name, cell in scores.items():
        if label_key(cell) in blanks:
            continue
        if (score := _score(cell)) is None:
            raise JaxstError(
                f"The class {quoted(as_text(name))} has the score {quoted(as_text(cell))}, which "
                "is not yes, no or a number from 0 to 1. Correct it, or pass it to --no-label."
            )
        numbers[name] = score
    return numbers


def _above_half(numbers: Mapping[object, float]) -> list[object] | None:
    return [name for name, score in numbers.items() if score >= 0.5] if numbers else None


def _likeliest(numbers: Mapping[object, float]) -> list[object] | None:
    """A tie gives no label."""
    best = [name for name, score in numbers.items() if score == max(numbers.values())]
    return best if len(best) == 1 else None


def _score(cell: object) -> float | None:
    key = label_key(cell)
    return float(key) if re.fullmatch(r"0\.\d+|\d(\.\d+)?e-\d+", key) else _MARKS.get(key)


def _are_scores(values: Iterable[object], blanks: set[str]) -> bool:
    """Whether each value is blank, a boolean, or a number from 0 to 1."""
    return all(
        (key := label_key(v)) in blanks or (_score(key) is not None and key not in _WORDS)
        for v in values
    )
