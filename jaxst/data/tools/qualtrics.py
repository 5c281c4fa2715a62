"""Qualtrics, which puts the questions' wording under the header, and in CSV a row of ids too."""

from collections.abc import Sequence

from jaxst.data.messages import counted
from jaxst.data.names import name_key
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, word

_BOOKKEEPING = """StartDate EndDate Status IPAddress Progress Durationinseconds Finished
    RecordedDate ResponseId RecipientLastName RecipientFirstName RecipientEmail ExternalReference
    LocationLatitude LocationLongitude DistributionChannel UserLanguage"""
# A response's status, as text or in an export with numeric values.
_NOT_REAL = {"survey preview", "survey test", "spam", "preview spam", "1", "2", "8", "9"}


def recognize(table: Table) -> Export | None:
    header_rows = max((at for at, row in enumerate(table.sample[:2], 1) if _is_ids(row)), default=0)
    response = table.find("ResponseId")
    if not header_rows and not (response and table.find("StartDate", "EndDate", "RecordedDate")):
        return None
    if not header_rows and response and table.sample:
        # A workbook has no row of ids. Its row of wording is translated, but is no 'R_...' id.
        first, *others = map(word, table.cells(response))
        has_ids = any(other.startswith("r_") for other in others) and not first.startswith("r_")
        header_rows = int(has_ids or name_key(first) == "responseid")
    status = table.find("Status", "Response Type") or ""

    def votes(task: Sequence[Record], column: str) -> list[object]:
        return [row.get(column) for row in task if word(row.get(status)) not in _NOT_REAL]

    metadata = [column for name in _BOOKKEEPING.split() if (column := table.find(name))]
    note = "Previews, test responses and spam give no label."
    if header_rows:
        note = f"Skipped {counted(header_rows, 'more header row')}. {note}"
    return Export("a Qualtrics export", note, header_rows, metadata=metadata, votes=votes)


def _is_ids(row: Record) -> bool:
    return any(isinstance(cell, str) and '{"ImportId"' in cell[:20] for cell in row.values())
