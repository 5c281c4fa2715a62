"""Zendesk, whose CSV export writes '-' for an empty field and separates tags with spaces.

A custom field's column ends in its type, as in 'Category [list]'.
"""

import re
from collections.abc import Sequence

from jaxst.data.cells import as_text
from jaxst.data.names import LABEL_NAMES, name_key
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table

_FIELD_TYPE = re.compile(r"\s*\[(list|txt|flag|int|dec|date)\]$", re.IGNORECASE)
_OWN_COLUMNS = (
    "Requester",
    "Requester id",
    "Via",
    "Ticket type",
    "Satisfaction Score",
    "Solved at",
)


def recognize(table: Table) -> Export | None:
    custom = [column for column in table.columns if _FIELD_TYPE.search(column)]
    signs = sum(bool(table.find(name)) for name in _OWN_COLUMNS) + bool(custom)
    if signs < 2 or not table.find("Subject", "Description"):
        return None

    def votes(task: Sequence[Record], column: str) -> list[object]:
        cell = task[0].get(column)
        if as_text(cell).strip() in ("-", "'-"):
            return []
        is_tags = name_key(column) == "tags" and isinstance(cell, str) and "[" not in cell
        return [as_text(cell).split() or None] if is_tags else [cell]

    named = [column for column in custom if name_key(_FIELD_TYPE.sub("", column)) in LABEL_NAMES]
    return Export(
        "a Zendesk export",
        "A label of '-' counts as blank.",
        questions=[] if table.find(*LABEL_NAMES) else named,
        metadata=[column for name in _OWN_COLUMNS if (column := table.find(name))],
        votes=votes,
    )
