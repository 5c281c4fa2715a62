"""Merges the labels that were added or corrected in several places into an earlier run's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxst.data import tables
from jaxst.data.messages import counted, listed, quoted
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError
from jaxst.store.sources import Answers
from jaxst.task.filled_in import with_texts
from jaxst.task.reader import answers_of


class Place(NamedTuple):
    """Labeled rows, and the labels that the same file had when the earlier run read it.

    `is_named` says whether the update's own command names the file.
    """

    rows: Rows
    before: Answers
    is_named: bool = False


def merged_labels(earlier: Rows, places: Sequence[Place], notes: list[str]) -> Rows:
    """The earlier rows, in which a text that a place has labeled anew has that place's label.

    A label that a file has had all along does not undo a correction that was made elsewhere.
    """
    current = answers_of(earlier)
    spelt = dict(zip(_keys(earlier), earlier.each_text(), strict=True))
    taken: dict[str, tuple[Rows, list[list[str]]]] = {}
    parts, counts = [], []
    for rows, before, is_named in places:
        now = answers_of(rows)
        differing = {key for key in now if now[key] != current.get(key)}
        edited = {key for key in differing if now[key] != before.get(key)}
        for key in edited & taken.keys():
            if taken[key][1] != now[key]:
                raise _conflict(key, taken[key][0], rows)
        if is_named and (stale := len((differing - edited) & current.keys())):
            notes.append(
                f"{rows.name} has the old label of {counted(stale, 'text')} that an earlier update "
                "corrected. The correction stands."
            )
        if gone := len((before.keys() - now.keys()) & current.keys()):
            notes.append(
                f"{rows.name} no longer has {counted(gone, 'label')} that {earlier.name} keeps. "
                "To drop labels, train without --update."
            )
        if fresh := edited - taken.keys():
            taken |= {key: (rows, now[key]) for key in fresh}
            new = rows.masked(np.array([key in fresh for key in _keys(rows)]))
            # The earlier spelling of a text is the one that its votes and embedding are kept under.
            texts = [spelt.get(tables.text_key(text), text) for text in new.each_text()]
            parts.append(with_texts(new, texts))
            corrected = len(fresh & current.keys())
            kinds = {"new": len(fresh) - corrected, "corrected": corrected}
            tally = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
            counts.append(f"{tally} from {rows.name}")
    kept = earlier.masked(np.array([key not in taken for key in _keys(earlier)], bool))
    counts = counts or ["none added or corrected"]
    notes.append(f"Labels: {len(kept):,} from {earlier.name}, {', '.join(counts)}.")
    return tables.concat([kept, *parts])


def successors(earlier: Rows, merged: Rows) -> dict[str, str | None]:
    """The classes that have lost all their rows, each with the one class that replaced it, if any.

    Classes are given by their `label_key`.
    """
    before, after = (
        {key: {label for answer in answers for label in answer} for key, answers in found.items()}
        for found in map(answers_of, (earlier, merged))
    )
    found, remaining = {}, tables.label_keys(merged.label_counts())
    for name in tables.label_keys(earlier.label_counts()) - remaining:
        gained = [after[key] - labels for key, labels in before.items() if name in labels]
        common = set.intersection(*gained)
        found[name] = common.pop() if len(common) == 1 else None
    return found


def _keys(rows: Rows) -> list[str]:
    return list(map(tables.text_key, rows.each_text()))


def _conflict(key: str, *places: Rows) -> JaxstError:
    rows = [place.masked(np.array(_keys(place)) == key) for place in places]
    said = [f"{listed(r.label_counts())} in {r.name}, row {r.numbers[0]}" for r in rows]
    return JaxstError(
        f"The text {quoted(str(rows[0].texts()[0]))} is labeled {', but '.join(said)}. "
        "Give it the same label in both."
    )
