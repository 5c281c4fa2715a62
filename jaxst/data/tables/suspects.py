"""Finds classes that are probably not classes, but the result of a misread file."""

import collections
import re
import shlex
from collections.abc import Collection, Iterator

from jaxst.data.labels import label_key, label_keys
from jaxst.data.messages import Places, listed
from jaxst.data.names import LABEL_RANKS, name_key
from jaxst.data.tables.rows import Rows

_PRINTED = re.compile(r"\{.*\}|\[.*[,'\"].*\]|__label__.*", re.DOTALL)
_HEADERS = LABEL_RANKS[0] | LABEL_RANKS[1] | {"category", "sentiment", "intent"}
_LARGE_CLASS = 4


def suspect_classes(rows: Rows, none_class: str | None) -> Iterator[str]:
    """Yields a warning for each kind of suspect class, with its rows and the flag that fixes it."""
    counts = rows.label_counts()
    # The user has named the none class, so it is no slip.
    reported = {label for label in counts if label_key(label) == label_key(none_class or "")}

    def warn(found: list[str], problem: str) -> Iterator[str]:
        if found := [label for label in found if label not in reported]:
            places, wanted = Places("row"), set(found)
            for number, labels in zip(rows.numbers, rows.label_lists(), strict=True):
                if wanted.intersection(labels or ()):
                    places.add(number)
            reported.update(found)
            yield problem.format(listed(found, 5), places, shlex.quote(",".join(found[:5])))

    yield from warn(
        list(filter(_PRINTED.fullmatch, counts)),
        "{} counts as a class, but looks like JSON or a list ({}). Put a class name in each cell, "
        "or see --label-column, --label-separator and --no-label.",
    )
    for separator in ",;|#+/& ":
        yield from warn(
            _joined(counts, separator),
            f"{{}} counts as a class, but looks like several labels ({{}}). If it is, pass "
            f"--label-separator '{separator}'.",
        )
    yield from warn(
        [label for label in counts if name_key(label) in _HEADERS | {name_key(rows.label_column)}],
        "{} counts as a class, but looks like a repeated header ({}). Remove those rows, or pass "
        "--no-label {}.",
    )
    singles = [label for label, count in counts.items() if count == 1]
    largest = max(counts.values(), default=0)
    if largest >= 10 or (largest >= _LARGE_CLASS and 2 * len(singles) < len(counts)):
        yield from warn(
            singles, "Only one row has the label {} ({}). Check for typos, or pass --no-label {}."
        )


def _joined(labels: Collection[str], separator: str) -> list[str]:
    """The labels that `separator` splits into pieces, of which some occur in other labels too."""
    pieces = {label: label_keys(label.split(separator)) - {""} for label in labels}
    several = [label for label in labels if len(pieces[label]) > 1]
    if separator in "+/& ":  # These are common inside one class's name, as in 'Sci/Tech'.
        keys = label_keys(labels)
        return [label for label in several if pieces[label] <= keys]
    uses = collections.Counter(piece for found in pieces.values() for piece in found)
    return [label for label in several if any(uses[piece] > 1 for piece in pieces[label])]
