"""Checks rows before training: class counts, duplicates, conflicts, lengths and test overlap."""

import collections
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxst.data.labels import label_key
from jaxst.data.messages import Places, counted, listed, quoted
from jaxst.data.tables.rows import Rows

_SHOWN_CLASSES, _LARGE_CLASS = 100, 4
_BLANK = 0  # the fingerprint of a blank text


@dataclass(frozen=True)
class DataSummary:
    """Counts that describe a source, as `jaxst inspect` prints them.

    Attributes:
        duplicates: Rows whose text an earlier row has, ignoring case and spacing.
        conflicts: Texts that have more than one label.
        lengths: The least, median, 95th percentile and greatest length in characters.
        findings: Problems that may harm training.
    """

    name: str
    columns: str
    notes: tuple[str, ...]
    rows: int
    blanks: int
    classes: dict[str, int]
    duplicates: int
    conflicts: int
    lengths: tuple[int, ...]
    labeled: int
    findings: tuple[str, ...]

    def warnings(self) -> list[str]:
        return [f"{self.name}: {finding}" for finding in self.findings]

    def render(self) -> str:
        labeled = self.labeled
        facts = {
            "Source": self.name,
            "Columns": self.columns,
            "Rows": f"{self.rows:,} ({labeled:,} labeled, {self.rows - labeled:,} unlabeled)",
            "Blank texts": f"{self.blanks:,}",
            "Duplicates": f"{self.duplicates:,}",
            "Conflicting labels": f"{self.conflicts:,}",
            "Length in characters": "min {:,}, median {:,}, 95% {:,}, max {:,}".format(
                *self.lengths
            ),
            "Classes": f"{len(self.classes):,}",
        }
        lines = [f"{fact + ':':<22}{value}" for fact, value in facts.items() if value]
        shown = collections.Counter(self.classes).most_common(_SHOWN_CLASSES)
        names = [label if label.isprintable() else repr(label) for label, _ in shown]
        width = max(map(len, names), default=0)
        for name, (_, count) in zip(names, shown, strict=True):
            lines.append(f"  {name:<{width}}  {count:>9,}  {count / labeled:6.1%}")
        if len(self.classes) > len(shown):
            lines.append(f"  and {len(self.classes) - len(shown):,} more")
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Warning: {finding}" for finding in self.findings]
        return "\n".join(lines)


def summarize(rows: Rows, none_class: str | None = None) -> DataSummary:
    """Checks `rows`, holding a few numbers for each row in memory and none of the texts."""
    prints = _fingerprints(rows)
    written = prints != _BLANK
    classes = rows.label_counts()
    known = pa.array(list(classes), pa.string())
    codes = pc.index_in(rows.table["label"], known).fill_null(-1).to_numpy()

    labeled = np.flatnonzero(written & (codes >= 0))
    labeled = labeled[np.argsort(prints[labeled], kind="stable")]
    disagrees = (np.diff(prints[labeled]) == 0) & (np.diff(codes[labeled]) != 0)
    conflicts = np.unique(prints[labeled[1:][disagrees]])
    conflicting_rows = Places.of("row", np.sort(labeled[np.isin(prints[labeled], conflicts)]) + 1)

    sides = [pc.utf8_length(rows.table[name]).to_numpy() for name in rows.text_columns]
    lengths = np.sum(sides, axis=0)[written]
    quantiles = np.percentile(lengths, [0, 50, 95, 100]) if len(lengths) else np.zeros(4)
    duplicates, findings = len(lengths) - len(np.unique(prints[written])), []
    if duplicates:
        findings.append(f"{counted(duplicates, 'duplicate')} of earlier texts.")
    if len(conflicts):
        texts = counted(len(conflicts), "text")
        findings.append(f"Conflicting labels for {texts} ({conflicting_rows}).")
    if len(classes) == 1:
        findings.append(f"Every label is {quoted(next(iter(classes)))}.")
    rare = [c for c, n in classes.items() if n == 1 and label_key(c) != label_key(none_class)]
    if rare and 2 * len(rare) <= len(classes) and max(classes.values()) >= _LARGE_CLASS:
        findings.append(f"Only one row has the label {listed(rare, 5)}. Check for slips.")
    return DataSummary(
        name=rows.name,
        columns=rows.columns,
        notes=rows.notes,
        rows=len(rows),
        blanks=len(rows) - len(lengths),
        classes=classes,
        duplicates=duplicates,
        conflicts=len(conflicts),
        lengths=tuple(round(float(quantile)) for quantile in quantiles),
        labeled=int((rows.labels_per_row() >= 0).sum()),
        findings=tuple(findings),
    )


def overlap(a: Rows, b: Rows) -> np.ndarray:
    """Masks the rows of `b` whose text is also in `a`, ignoring case and spacing."""
    prints = _fingerprints(b)
    return (prints != _BLANK) & np.isin(prints, _fingerprints(a))


def text_key(text: Sequence[str]) -> str:
    """Identifies a text, ignoring case and spacing. With its letter, it is never a number."""
    return f"t{_fingerprint((text,) if isinstance(text, str) else tuple(text)):016x}"


def _fingerprints(rows: Rows) -> np.ndarray:
    """Eight bytes of hash for each row's text."""
    sides = (batch.select(rows.text_columns).to_pydict().values() for batch in rows.batches())
    texts = (row for columns in sides for row in zip(*columns, strict=True))
    return np.fromiter(map(_fingerprint, texts), np.uint64, len(rows))


def _fingerprint(texts: tuple[str, ...]) -> int:
    if not all(texts):
        return _BLANK
    key = "\n".join([" ".join(text.casefold().split()) for text in texts])
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
