"""A row's further classes in further columns: 'label_1' and 'label_2', or columns without names."""

import itertools
import re
from collections.abc import Sequence

from jaxst.data.cells import is_blank
from jaxst.data.labels import label_key
from jaxst.data.marks import is_mark
from jaxst.data.messages import listed
from jaxst.data.names import LABEL_NAMES, find_column, name_key
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table

_ORDINAL = re.compile(r"\d+|primary|main|first|second(ary)?|third|additional|other|extra")


def recognize(table: Table) -> Export | None:
    wanted = table.options.label_column
    label = find_column(wanted, table.columns) if wanted else table.find("label", "gold_label")
    named = [c for c in table.columns if _stem(c) in LABEL_NAMES or not table.records.has_header]
    groups = (_group(table, first) for first in ([label] if label else named))
    if not table.options.clean or not (columns := next(filter(None, groups), None)):
        return None

    def votes(task: Sequence[Record], column: str) -> list[object]:
        labels = [cell for name in columns if not is_blank(cell := task[0].get(name))]
        return [labels] if len(labels) > 1 else labels

    name = f"a row's classes in {listed(columns)}"
    return Export(name, questions=columns[:1], metadata=columns, spread=columns, votes=votes)


def _stem(column: str) -> str:
    return _ORDINAL.sub("", name_key(column))


def _group(table: Table, first: str) -> list[str]:
    """`first` and the columns that continue it, or nothing if there are none."""
    later = table.columns[table.columns.index(first) + 1 :]
    later = [column for column in later if _stem(column) in (_stem(first), "column")]
    further = list(itertools.takewhile(lambda c: not table.profile(c).is_sentences, later))
    pairs = [(label_key(r.get(first)), label_key(r.get(c))) for r in table.sample for c in further]
    firsts, others = {a for a, _ in pairs}, {b for _, b in pairs if b and not is_mark(b)}
    # Columns of annotators would often agree, and those of a hierarchy would share no class.
    is_further = firsts & others and not any(a == b and b in others for a, b in pairs)
    return [first, *further] if is_further and table.profile(first).has_few_values else []
