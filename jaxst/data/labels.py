"""Reads the labels in a cell, and merges spellings such as 'Spam' and 'spam.' into one class."""

import collections
import decimal
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from jaxst.data.cells import as_text, parsed
from jaxst.data.options import ReadOptions

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u2060\ufeff"))
# Matches numbers such as 1.0 and 1E+00, but not codes such as 007 and 1e5.
_DECIMAL = re.compile(r"[+-]?\d{1,18}(\.\d*|(\.\d*)?e[+-]\d\d)|\+\d{1,18}", re.ASCII)


def label_key(label: Any) -> str:
    """A normal form that is equal for all spellings of a label.

    >>> label_key(" Positive ") == label_key("positive"), label_key(1.0), label_key("TRUE")
    (True, '1', 'true')
    """
    key = unicodedata.normalize("NFKC", _tidy(as_text(label))).casefold()
    if _DECIMAL.fullmatch(key) and (number := decimal.Decimal(key)) == int(number):
        return str(int(number))
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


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
    separator = options.label_separator
    value = cell if separator == "none" else parsed(cell)
    if isinstance(value, list) and not value:
        return []
    absent = label_keys(["", *options.no_label])
    items = [
        i for i in (value if isinstance(value, list) else [value]) if label_key(i) not in absent
    ]
    if separator not in (None, "none"):
        items = [piece for item in items for piece in as_text(item).split(separator)]
    labels: dict[str, str | None] = {}
    for item in items:
        labels.setdefault(label_key(item), spelling(item))
    return [label for key, label in labels.items() if label and key not in absent] or None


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


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps each spelling to the commonest spelling of its label.

    A tie goes to the spelling whose case and punctuation match most other labels.
    """
    styles: collections.Counter[tuple[bool, ...]] = collections.Counter()
    for label, count in counts.items():
        styles[_style(label)] += count
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], -styles[_style(label)])):
        usual.setdefault(label_key(label), label)
    return {label: usual[label_key(label)] for label in counts}


def _tidy(text: str) -> str:
    return " ".join(text.translate(_INVISIBLE).split())


def _style(label: str) -> tuple[bool, ...]:
    is_normal = unicodedata.is_normalized("NFKC", label)
    return label.islower(), label.isupper(), label.endswith("."), is_normal


def label_keys(labels: Iterable[str]) -> set[str]:
    """The distinct labels among `labels`, however each is spelt."""
    return {label_key(label) for label in labels}
