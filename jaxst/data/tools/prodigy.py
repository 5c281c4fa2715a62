"""Prodigy, whose `db-out` writes a row for each question that an annotator was shown.

`answer` is 'accept', 'reject' or 'ignore'. A yes-or-no question proposes a `label`, and a choice
between `options` lists the chosen ids in `accept`.
"""

import collections
from collections.abc import Sequence

from jaxst.data.cells import as_text, is_blank, parsed
from jaxst.data.messages import counted
from jaxst.data.records import Record
from jaxst.data.tools._export import Export, Table, cells, objects, word

_ANSWERS = {"accept", "reject", "ignore"}


def recognize(table: Table) -> Export | None:
    answer, label, accept = table.find("answer"), table.find("label"), table.find("accept")
    given = set(map(word, table.cells(answer))) - {""} if answer else set()
    has_hashes = table.find("_input_hash", "_task_hash", "_view_id")
    if answer is None or not (has_hashes or (given and given <= _ANSWERS and (label or accept))):
        return None
    question = accept or label
    text, annotator = table.find("text"), table.find("_annotator_id", "_session_id")

    def votes(task: Sequence[Record], column: str) -> list[object]:
        if column not in (label, accept):
            return cells(task, column)
        choices: list[object] = []
        accepted: dict[str, list[str]] = collections.defaultdict(list)
        balance: collections.Counter[str] = collections.Counter()
        for row in task:
            verdict = word(row.get(answer))
            if accept and (objects(row.get("options")) or not is_blank(row.get(accept))):
                choices += [_chosen(row, accept)] * (verdict == "accept")
            elif label and verdict in ("accept", "reject"):
                balance[proposed := as_text(row.get(label))] += 1 if verdict == "accept" else -1
                accepted[as_text(row.get(annotator or ""))] += [proposed] * (verdict == "accept")
        # A label that was rejected as often as accepted is not trusted.
        trusted = [[name for name in names if balance[name] > 0] for names in accepted.values()]
        return choices + [names if len(names) > 1 else names[0] for names in trusted if names]

    rows = table.records.load()
    refused = sum(word(row.get(answer)) != "accept" for row in rows)
    note = f"No label is taken from {counted(refused, 'rejected or ignored answer')}." * bool(
        refused
    )
    if refused and label and not accept and len(set(map(word, table.cells(label)))) == 1:
        note += " To learn accept against reject, pass --label-column answer --no-label ignore."
    metadata = [c for c in table.columns if c.startswith("_") or c in (answer, label)]
    return Export(
        "a Prodigy export",
        note,
        questions=[question] if question else [],
        metadata=metadata + table.under("meta", "config", "score", "options"),
        task=[column for column in (table.find("_input_hash"), text) if column],
        votes=votes,
    )


def _chosen(row: Record, accept: str) -> object:
    """The chosen options. An option whose id is a number is known by its text."""
    options = objects(row.get("options"))
    names = {o["id"]: o["text"] for o in options if isinstance(o.get("id"), int) and o.get("text")}
    chosen = parsed(row.get(accept))
    if not isinstance(chosen, list):
        return chosen
    return [names.get(item, item) if isinstance(item, int) else item for item in chosen]
