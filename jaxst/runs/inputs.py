"""A run's rows and classes, read and checked against each other before any model loads."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from jaxst.config import DataConfig
from jaxst.data import paraphrases, tables
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError, suggest


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The rows without their blank texts, and what the user should know about them."""

    labeled: Rows | None
    pool: Rows | None
    test: Rows | None
    notes: tuple[str, ...]

    @property
    def parts(self) -> dict[str, Rows]:
        parts = {"labeled": self.labeled, "unlabeled": self.pool, "test": self.test}
        return {role: rows for role, rows in parts.items() if rows is not None}

    @property
    def is_pair(self) -> bool:
        return any(rows.is_pair for rows in self.parts.values())


def read_inputs(unlabeled: Any, labeled: Any, test: Any, options: DataConfig) -> Inputs:
    """Reads the sources. Rows of `labeled` with a blank label join the pool."""
    notes: list[str] = []

    def read(source: Any, labels: Any, paraphrased: bool = False) -> Rows:
        rows = tables.read(source, options, labels=labels)
        notes.extend(f"{rows.name}: {note}" for note in rows.notes)
        notes.extend(tables.summarize(rows).warnings())
        if paraphrased and options.paraphrase_column:
            rows = paraphrases.attached(rows, source, options, options.paraphrase_column)
        if not len(rows := rows.without_blanks()):
            raise JaxstError(f"{rows.name} has no texts. Check the file, or set --text-column.")
        return rows

    known, pools = None, []
    one_source = unlabeled is None or _same_source(labeled, unlabeled)
    if labeled is not None:
        rows = read(labeled, "required", paraphrased=one_source)
        known, pools = rows.labeled(), [rows.unlabeled()]
        if not len(known):
            raise JaxstError(f"{rows.name} has no labels. Set --label-column, or use --unlabeled.")
    if not one_source:
        rows = read(unlabeled, "optional" if known is None else "ignored", paraphrased=True)
        count = len(rows.labeled())
        if 0 < count < len(rows):
            notes.append(f"{rows.name}: {count} rows have a label, and are the labeled rows.")
            known, rows = rows.labeled(), rows.unlabeled()
        elif count:
            notes.append(f"{rows.name}: every row has a label. As the pool, they go unused.")
        pools.append(rows)
    held_out = None if test is None else only_labeled(read(test, "required"), notes)

    _check_same_kind([rows for rows in (known, *pools, held_out) if rows is not None])
    pools = [rows for rows in pools if len(rows)]
    if options.paraphrase_column:
        known = None if known is None else paraphrases.detached(known)
        pools = [paraphrases.blank_if_missing(rows) for rows in pools]
    pool = tables.concat(pools) if pools else None
    max_unlabeled = options.max_unlabeled
    if pool is not None and max_unlabeled and len(pool) > max_unlabeled:
        notes.append(
            f"Using the first {max_unlabeled} of {len(pool)} unlabeled rows. "
            "If they are sorted, shuffle them first."
        )
        pool = pool.head(max_unlabeled)
    if pool is not None and (blanks := paraphrases.count_blanks(pool)):
        notes.append(f"{blanks} of the {len(pool)} unlabeled rows have no paraphrase.")
    for role, seen in (("labeled", known), ("unlabeled", pool)):
        if seen is not None and held_out is not None and (n := tables.overlap(seen, held_out)):
            notes.append(f"{n} of the {len(held_out)} test texts are also among the {role} rows.")
    return Inputs(known, pool, held_out, tuple(notes))


def only_labeled(rows: Rows, notes: list[str]) -> Rows:
    """The rows that can be scored."""
    labeled = rows.without_blanks().labeled()
    if not len(labeled):
        raise JaxstError(f"{rows.name} has no labels to score against. Set --label-column.")
    if len(labeled) < len(rows):
        notes.append(f"{rows.name}: {len(rows) - len(labeled)} incomplete rows are not scored.")
    return labeled


def choose_classes(
    given: dict[str, str | None] | None, labeled: Rows | None, fallback: Sequence[str]
) -> dict[str, str | None]:
    """{name: description}: the user's, or the labeled rows' in natural order, or `fallback`."""
    names = set(labeled.label_counts()) if labeled is not None else set()
    if given is not None:
        classes = given
    elif not names or tables.label_keys(names) == tables.label_keys(fallback):
        classes = dict.fromkeys(fallback)
    else:
        classes = dict.fromkeys(sorted(names, key=_natural_order))
    if not classes:
        raise JaxstError("There are no classes. Give labeled rows (--labeled), or --classes a,b,c.")
    if len(classes) == 1:
        raise JaxstError(
            f"There is only one class, {next(iter(classes))!r}, and a classifier needs two. "
            "Add labeled rows of another class, or list the classes with --classes."
        )
    if len(classes) > tables.MAX_CLASSES:
        raise JaxstError(
            f"There are {len(classes)} classes, over the limit of {tables.MAX_CLASSES}. "
            "Check that the labels are classes, not ids or texts."
        )
    if len(tables.label_keys(list(classes))) < len(classes):
        raise JaxstError("Two classes differ only in case, spaces or number format. Rename one.")
    return classes


def class_shares(
    prior: str | Mapping[str, float] | None, classes: Sequence[str]
) -> tuple[float, ...] | None:
    """The user's prior in the order of `classes`, adding up to 1."""
    if prior is None:
        return None
    given = dict.fromkeys(classes, 1.0) if isinstance(prior, str) else prior
    shares = {tables.label_key(name): share for name, share in given.items()}
    for name in given:
        if tables.label_key(name) not in tables.label_keys(classes):
            raise JaxstError(f"--class-prior names {name!r}, not a class. {suggest(name, classes)}")
    for name in classes:
        if tables.label_key(name) not in shares:
            raise JaxstError(f"--class-prior has no share for {name!r}. Give every class one.")
    scaled = np.array([shares[tables.label_key(name)] for name in classes]) / max(shares.values())
    return tuple((scaled / scaled.sum()).tolist())


def label_indices(rows: Rows, classes: Sequence[str]) -> np.ndarray:
    """Each row's class number, however its label is spelt."""
    numbers = {tables.label_key(name): number for number, name in enumerate(classes)}
    labels = [label or "" for label in rows.labels()]
    known = {label: numbers.get(tables.label_key(label)) for label in dict.fromkeys(labels)}
    for label, number in known.items():
        if number is None and label.isdecimal() and not any(map(str.isdecimal, classes)):
            raise JaxstError(
                f"{rows.name} has numbers as labels, but the classes are named {classes[0]!r} and "
                "so on. Write the names in the file, or train with the numbers as classes: "
                "--classes '0=bad,1=good', and for one statement --template.true_class 1."
            )
        if number is None:
            raise JaxstError(
                f"{rows.name} has the label {label!r}, which is not one of the classes trained on. "
                f"{suggest(label, classes)} Correct or remove those rows, or train with that class."
            )
    return np.array([known[label] for label in labels], np.int32)


def _natural_order(name: str) -> list[tuple[int, str]]:
    """So that 2 comes before 10."""
    pieces = re.findall(r"[0-9]{1,18}|[^0-9]+", name.casefold())
    return [(int(piece), "") if piece[0] in "0123456789" else (2**63, piece) for piece in pieces]


def _same_source(a: Any, b: Any) -> bool:
    are_paths = isinstance(a, str | PathLike) and isinstance(b, str | PathLike)
    return a is b or (are_paths and os.path.abspath(a) == os.path.abspath(b))


def _check_same_kind(parts: list[Rows]) -> None:
    kinds = {rows.is_pair: rows.name for rows in parts}
    if len(kinds) > 1:
        raise JaxstError(
            f"{kinds[True]} has pairs of texts, but {kinds[False]} has single texts. "
            "Give them the same columns, or set --text-column and --pair-column."
        )
