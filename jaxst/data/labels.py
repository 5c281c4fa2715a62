"""Reads the labels in a cell, and merges spellings such as 'Spam' and 'spam.' into one class."""

import collections
import decimal
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jaxst.data.cells import as_text, parsed
from jaxst.data.options import ReadOptions

BY_WORKER = "\u241f"  # stands between a worker's name and their vote
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u2060\ufeff"))
# Matches numbers such as 1.0 and 1E+00, but not codes such as 007 and 1e5.
_DECIMAL = re.compile(r"[+-]?\d{1,18}(\.\d*|(\.\d*)?e[+-]\d\d)|\+\d{1,18}", re.ASCII)
# This punctuation tells classes apart, as in -1, 1.5, 1/2, A-, C# and 5%.
_MEANINGFUL = re.compile(r"[-.](?=\d)|(?<=\d)\S(?=\d)|(?<=\w)[-#*%](?!\w)")


def label_key(label: Any) -> str:
    """A normal form that is equal for all spellings of a label.

    >>> label_key(" Positive ") == label_key("positive"), label_key(1.0), label_key("TRUE")
    (True, '1', 'true')
    """
    key = unicodedata.normalize("NFKC", _tidy(as_text(label))).casefold()
    if _DECIMAL.fullmatch(key) and (number := decimal.Decimal(key)) == int(number):
        return str(int(number))
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def loose_key(label: Any) -> str:
    """`label_key` without spaces and punctuation, if anything else is left. Symbols stay."""
    key = label_key(label)
    kept = {match.start() for match in _MEANINGFUL.finditer(key)}
    is_dropped = (char in " `" or unicodedata.category(char).startswith("P") for char in key)
    return "".join(key[at] for at, drop in enumerate(is_dropped) if at in kept or not drop) or key


def spelling(label: Any) -> str | None:
    """`label` without stray spaces, with numbers and booleans in one form; None if it is blank."""
    key = label_key(label)
    if key in ("true", "false") or key.removeprefix("-").isdecimal():
        return key
    return _tidy(as_text(label)) or None


def cell_labels(cell: object, options: ReadOptions) -> list[str] | None:
    """The distinct labels in a cell: None if it is unlabeled, and [] if it is an empty list.

    >>> cell_labels("['a', 'b']", ReadOptions()), cell_labels("-", ReadOptions(no_label="-"))
    (['a', 'b'], None)
    """
    if (votes := cell_votes(cell, options)) == []:
        return []
    if options.label_separator not in (None, "none"):  # A list's items may be joined labels too.
        votes = [label for vote in votes or () for label in cell_votes(vote, options) or ()]
    labels: dict[str, str] = {}
    for label in filter(None, votes or ()):
        labels.setdefault(label_key(label), label)
    return list(labels.values()) or None


def cell_votes(cell: object, options: ReadOptions) -> list[str | None] | None:
    """Every value in a cell, in place, with None for a blank one. A blank cell gives None.

    >>> cell_votes("['a', None, 'a']", ReadOptions()), cell_votes("b", ReadOptions())
    (['a', None, 'a'], ['b'])
    """
    separator = options.label_separator
    value = cell if separator == "none" else parsed(cell)
    absent = label_keys(["", *options.no_label])
    if not isinstance(value, list):
        if label_key(value) in absent:
            return None
        value = [value] if separator in (None, "none") else as_text(value).split(separator)
    return [None if label_key(item) in absent else spelling(item) for item in value]


def usual_spellings(
    counts: Mapping[str, int], key: Callable[[str], str] = label_key
) -> dict[str, str]:
    """Maps each spelling to the commonest spelling of its label.

    A tie goes to the spelling whose case and punctuation match most other labels.
    """
    styles: collections.Counter[tuple[bool, ...]] = collections.Counter()
    for label, count in counts.items():
        styles[_style(label)] += count
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], -styles[_style(label)])):
        usual.setdefault(key(label), label)
    return {label: usual[key(label)] for label in counts}


def _tidy(text: str) -> str:
    return " ".join(text.translate(_INVISIBLE).split())


def _style(label: str) -> tuple[bool, ...]:
    is_normal = unicodedata.is_normalized("NFKC", label)
    return label.islower(), label.isupper(), label.endswith("."), is_normal


def label_keys(labels: Iterable[str]) -> set[str]:
    """The distinct labels among `labels`, however each is spelt."""
    return {label_key(label) for label in labels}
