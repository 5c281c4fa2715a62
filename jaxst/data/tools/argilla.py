"""Argilla, which keeps people's `responses` apart from a model's `suggestions`.

Version 2 nests them as {question: [{value, status}]}, or flattens them into the columns
'QUESTION.responses' and 'QUESTION.responses.status'. Version 1 has a column of such lists for each
question, a list of {values, status}, or for plain text classification one `annotation`.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from jaxst.data.cells import parsed
from jaxst.data.profiles import profile
from jaxst.data.records import Record
from jaxst.data.tools._export import (
    Export,
    Table,
    cells,
    nested,
    objects,
    text_columns,
    word,
)

_NAME = "an Argilla export"
_NOTE = "Suggestions, drafts and discarded responses give no label."
_RESPONSE_KEYS = {"user_id", "value", "status"}
_BOOKKEEPING = (
    "id",
    "_server_id",
    "external_id",
    "status",
    "metadata",
    "vectors",
    "inserted_at",
    "updated_at",
)


def recognize(table: Table) -> Export | None:
    if "annotation" in table.columns and table.under("annotation_agent", "prediction_agent"):
        return _text_classification(table)
    marks = (".responses", ".suggestion", "-suggestion")
    marked = [column for column in table.columns if any(mark in column for mark in marks)]
    is_nested = table.under("fields") and table.under("responses", "suggestions")
    is_flat = any(column.endswith(marks) for column in marked) and table.under(*_BOOKKEEPING)
    if not (is_nested or is_flat or any(map(_responses, table.sample[:200]))):
        return None
    given: dict[str, list[Any]] = {}
    for row in table.records.load():
        for question, responses in _responses(row).items():
            given.setdefault(question, []).extend(response.get("value") for response in responses)

    def votes(task: Sequence[Record], column: str) -> list[object]:
        if column not in given:
            return cells(task, column)
        if word(task[0].get("status")) == "discarded":
            return []
        responses = _responses(task[0]).get(column, [])
        return [r.get("value") for r in responses if word(r.get("status")) in ("submitted", "")]

    return Export(
        _NAME,
        _NOTE,
        texts=text_columns(table, "fields"),
        questions=[question for question, values in given.items() if _are_classes(values)],
        metadata=[
            *marked,
            *given,
            "fields",
            *table.under("responses", "suggestions", *_BOOKKEEPING),
        ],
        votes=votes,
    )


def _responses(row: Record) -> dict[str, list[dict[str, Any]]]:
    """{question: [{value, status}]}, from any of the layouts."""
    found = {name: objects(cell) for name, cell in nested(row, "responses").items()}
    for response in objects(row.get("responses")):
        for name, answer in nested(response, "values").items():
            if isinstance(answer, dict):
                found.setdefault(name, []).append(answer | {"status": response.get("status")})
    for column, cell in row.items():
        if column.endswith(".responses") and isinstance(values := parsed(cell), list):
            statuses = parsed(row.get(f"{column}.status"))
            pairs = itertools.zip_longest(values, statuses if isinstance(statuses, list) else [])
            found[column.removesuffix(".responses")] = [{"value": v, "status": s} for v, s in pairs]
        elif not column.startswith("responses"):
            found.setdefault(column, [r for r in objects(cell) if r.keys() >= _RESPONSE_KEYS])
    return {name: found[name] for name in found if any("value" in r for r in found[name])}


def _are_classes(values: list[Any]) -> bool:
    """False for the answers to a question about spans or rankings, and for free text."""
    return not (any(map(objects, values)) or profile(values).is_sentences)


def _text_classification(table: Table) -> Export:
    def votes(task: Sequence[Record], column: str) -> list[object]:
        is_final = word(task[0].get("status")) not in ("discarded", "edited")
        return cells(task, column) if is_final or column != "annotation" else []

    has_text = table.profile("text").count > 0
    texts = {} if has_text else text_columns(table, "inputs")
    kept = ["text"] if has_text else texts
    metadata = [column for column in table.columns if column not in kept]
    return Export(
        _NAME, _NOTE, texts=texts, questions=["annotation"], metadata=metadata, votes=votes
    )
