"""Jira, whose CSV export repeats a column, such as 'Labels', for each value that an issue has."""

from collections.abc import Sequence

from jaxst.data.cells import is_blank
from jaxst.data.names import name_key
from jaxst.data.records import Record, repeats
from jaxst.data.tools._export import Export, Table


def recognize(table: Table) -> Export | None:
    if not (table.find("Issue key", "Issue id") and table.find("Summary", "Description")):
        return None

    def votes(task: Sequence[Record], column: str) -> list[object]:
        cells = [task[0].get(name) for name in [column, *repeats(column, table.columns)]]
        labels = [cell for cell in cells if not is_blank(cell)]
        return [labels] if len(labels) > 1 else labels

    copies = [copy for column in table.columns for copy in repeats(column, table.columns)]
    comments = [column for column in table.columns if name_key(column) == "comment"]
    label = table.options.label_column
    column = table.find(label or "Labels")
    return Export(
        "a Jira export",
        metadata=copies + comments,
        spread=[column] if column else [],
        votes=votes,
    )
