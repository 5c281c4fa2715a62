"""SurveyMonkey, whose second header row holds 'Response' or the name of one checkbox.

A checkbox question takes a column for each choice, and only the first of them has its name.
"""

import itertools
from collections.abc import Sequence

from jaxst.data.cells import is_blank
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table

_BOOKKEEPING = """RespondentID CollectorID StartDate EndDate IPAddress EmailAddress FirstName
    LastName CustomData1"""


def recognize(table: Table) -> Export | None:
    respondent = table.find("Respondent ID")
    if not (respondent and table.find("Collector ID") and table.sample):
        return None
    header_rows = int(is_blank(table.sample[0].get(respondent)))
    unnamed = [c for c in table.columns if c.startswith(("column_", "Unnamed: "))]

    def votes(task: Sequence[Record], column: str) -> list[object]:
        following = table.columns[table.columns.index(column) + 1 :]
        choices = [column, *itertools.takewhile(unnamed.__contains__, following)]
        return [[task[0][c] for c in choices if not is_blank(task[0].get(c))] or None]

    metadata = [column for name in _BOOKKEEPING.split() if (column := table.find(name))]
    note = "Skipped the second header row." * header_rows
    return Export(
        "a SurveyMonkey export", note, header_rows, metadata=metadata + unnamed, votes=votes
    )
