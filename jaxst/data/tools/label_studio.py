"""Label Studio.

Its JSON export has a row per task, with the imported columns under `data` and the answers under
`annotations`. Its CSV, TSV and JSON-MIN exports have a row per annotation, in which imported
columns and answers stand side by side.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from jaxst.data.cells import as_text, is_blank, parsed
from jaxst.data.labels import label_keys
from jaxst.data.messages import listed
from jaxst.data.names import LABEL_NAMES, TEXT_NAMES, TEXT_RANKS, leaf_key, name_key
from jaxst.data.profiles import profile
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, distinct, nested, objects, text_columns, word

_NAME = "a Label Studio export"
_BOOKKEEPING = "id annotator annotationid createdat updatedat leadtime agreement wascancelled"
_ANSWER_TYPES = ("choices", "taxonomy", "rating")


def recognize(table: Table) -> Export | None:
    if table.under("data") and table.under("annotations", "completions"):
        return _tasks(table) if any(nested(row, "data") for row in table.sample) else None
    found = [c for c in table.columns if any(map(_is_answer_object, table.cells(c)[:200]))]
    has_own_columns = table.find("annotator") and table.find("annotation_id", "lead_time")
    if has_own_columns or (table.find(*LABEL_NAMES) in found):
        return _annotations(table, found)
    return None


def _tasks(table: Table) -> Export:
    rows = table.records.load()
    names = distinct(name for row in rows for answers in _answers(row) for name in answers)
    questions = [
        name for at, name in enumerate(names) if name_key(name) not in map(name_key, names[:at])
    ]

    def votes(task: Sequence[Record], column: str) -> list[object]:
        if column not in questions:
            return [task[0].get(column)]
        by_key = ({name_key(k): v for k, v in answers.items()} for answers in _answers(task[0]))
        return [answers.get(name_key(column), []) for answers in by_key]

    texts = text_columns(table, "data")
    imported = [column for column in texts if name_key(column[5:]) in LABEL_NAMES]
    note = "Cancelled annotations, drafts and predictions give no label."
    if imported and questions:
        note += f" The annotations are used, not the imported {imported[0]!r}."
    elif not questions:
        note = "No task has an annotation with a class."
        note += f" To use the imported {imported[0]!r}, set --label-column." if imported else ""
    return Export(
        _NAME,
        note,
        texts=texts,
        questions=questions,
        metadata=[column for column in table.columns if column not in texts] + imported,
        votes=votes,
    )


def _answers(task: Record) -> list[dict[str, list[object]]]:
    """{question: labels} for each annotation that counts. Ground truth overrides the others."""
    annotations = objects(task.get("annotations")) or objects(task.get("completions"))
    kept = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
    return [
        {
            as_text(result.get("from_name")) or "label": labels
            for result in objects(annotation.get("result"))
            if (labels := _labels(result.get("value"))) is not None
        }
        for annotation in [a for a in kept if a.get("ground_truth")] or kept
    ]


def _labels(value: Any) -> list[object] | None:
    """The classes in one result, or None if it is about a span or holds free text."""
    if not isinstance(value, dict) or value.get("start") is not None:
        return None
    answer = next((value[kind] for kind in _ANSWER_TYPES if value.get(kind) is not None), None)
    if not isinstance(answer, list):
        return None if answer is None else [answer]
    # A taxonomy's answer is a path from its root.
    return [" > ".join(map(as_text, item)) if isinstance(item, list) else item for item in answer]


def _is_answer_object(cell: object) -> bool:
    """Whether a cell is like {"choices": ["a", "b"]}, or a list of such objects."""
    if not isinstance(cell, list | dict) and not (isinstance(cell, str) and "{" in cell[:3]):
        return False
    value = parsed(cell)
    value = value[0] if isinstance(value, list) and value else value
    return isinstance(value, dict) and len(value) == 1 and _labels(value) is not None


def _annotations(table: Table, found: list[str]) -> Export:
    # Flattening a JSON-MIN file turns {"topic": {"choices": [...]}} into 'topic.choices'.
    columns = distinct(column.removesuffix(".choices") for column in table.columns)
    metadata = [c for c in table.columns if name_key(c) in _BOOKKEEPING.split()]
    # The SDK writes an imported column as '_data_NAME' if an answer has its name.
    renamed = {name: c for name in table.columns if (c := table.find(f"_data_{name}"))}
    metadata += [name if name_key(name) in TEXT_NAMES else renamed[name] for name in renamed]
    identifier, annotation = table.find("id"), table.find("annotation_id", "annotator")
    # Each annotator repeats the text, so it would count as a column of few values.
    first = {as_text(row.get(identifier or "")) or at: row for at, row in enumerate(table.sample)}
    profiles = {c: profile(row.get(c) for row in first.values()) for c in table.columns}
    texts = [c for c in table.columns if profiles[c].is_sentences or leaf_key(c) in TEXT_RANKS[0]]
    texts = [column for column in texts if column not in metadata]

    def votes(task: Sequence[Record], column: str) -> list[object]:
        kept = [row for row in task if word(row.get("was_cancelled")) != "true"]
        if annotation and column in (questions or columns) and is_annotated and table.options.clean:
            kept = [row for row in kept if not is_blank(row.get(annotation))]
        return [_flat_answer(row.get(f"{column}.choices") or row.get(column)) for row in kept]

    candidates = [c for c in columns if c not in metadata and (c in found or c not in texts)]
    ratings = [c for c in found if any('"rating"' in as_text(cell) for cell in table.cells(c))]
    if table.options.clean and (label := table.find("label", "labels")) and label not in ratings:
        found = [column for column in found if column not in ratings]
    questions = found or _flat_questions(table, candidates, annotation)
    questions = [c for c in questions if c in found or c not in ratings] or questions
    # If nobody has annotated yet, the user may ask for the imported labels.
    is_annotated = not table.options.label_column or table.profile(annotation or "").count
    possible = [
        column for column in candidates if column in profiles and profiles[column].has_few_values
    ]
    note = f"If the annotation is in another of {listed(possible)}, set --label-column."
    return Export(
        _NAME,
        note if len(possible) > 1 and not found else "",
        questions=questions,
        metadata=metadata,
        task=[identifier, *{*texts[:1]} - {*found}] if annotation and identifier else [],
        votes=votes,
    )


def _flat_answer(cell: object) -> object:
    if not _is_answer_object(cell):
        return cell
    value = parsed(cell)
    results = value if isinstance(value, list) else [value]
    return [label for result in results for label in _labels(result) or ()]


def _flat_questions(table: Table, candidates: list[str], annotation: str | None) -> list[str]:
    """Tells the answers from an imported label, as far as a flat export shows the difference."""
    # JSON-MIN puts the imported columns first, then 'id', the answers, and 'annotator'.
    for keys in map(list, table.sample):
        if "id" in keys[1:] and "annotator" in keys:
            between = keys[keys.index("id") + 1 : keys.index("annotator")]
            if between and set(between) <= set(candidates):
                return between
    # On a task that nobody annotated, only imported columns are filled.
    waiting = [row for row in table.sample if annotation and is_blank(row.get(annotation))]
    answers = [c for c in candidates if all(is_blank(row.get(c)) for row in waiting)] or candidates
    classes = {c: label_keys(map(as_text, table.cells(c))) - {""} for c in candidates}
    named = [column for column in candidates if name_key(column) in LABEL_NAMES]
    # A column with the same classes as 'label' may be the annotation of which 'label' is stale.
    rivals = [c for c in answers if any(len(classes[c] & classes[n]) > 1 or c == n for n in named)]
    rivals = [column for column in rivals if len(classes[column]) > 1] or rivals
    if len(rivals) > 1 and not any(
        len(classes[a] & classes[b]) > 1 for a, b in itertools.combinations(rivals, 2)
    ):
        return []  # They answer different questions, so their names decide, as in any table.
    return rivals or [c for c in answers if not named and table.profile(c).has_few_values]
