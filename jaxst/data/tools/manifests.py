"""The JSON Lines of Vertex AI and SageMaker Ground Truth, which keep class names in objects."""

from collections.abc import Sequence

from jaxst.data.cells import as_text, parsed
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, cells, class_names, distinct, nested

_VERTEX = ("classificationAnnotation", "classificationAnnotations")


def recognize(table: Table) -> Export | None:
    roots = distinct(column.partition(".")[0] for column in table.columns)
    jobs = [root.removesuffix("-metadata") for root in roots if root.endswith("-metadata")]
    questions = [job for job in jobs if job in roots] or [r for r in roots if r in _VERTEX][:1]
    if not questions:
        return None

    def votes(task: Sequence[Record], column: str) -> list[object]:
        if column not in questions:
            return cells(task, column)
        if column in _VERTEX:
            one = nested(task[0], _VERTEX[0]).get("displayName")
            return [one or class_names(task[0].get(_VERTEX[1]))]
        about, numbers = nested(task[0], f"{column}-metadata"), parsed(task[0].get(column))
        if not isinstance(numbers, list):
            return [about.get("class-name")]
        return [[nested(about, "class-map").get(as_text(number)) for number in numbers]]

    metadata = table.under(*_VERTEX, "dataItemResourceLabels", *(f"{j}-metadata" for j in jobs))
    name = "a Ground Truth manifest" if jobs else "Vertex AI's data"
    return Export(name, questions=questions, metadata=metadata, votes=votes)
