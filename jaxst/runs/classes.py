"""A task's classes: which they are, how common each is, and which one each row has."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from jaxst.data import tables
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError, suggest


def choose_classes(
    given: dict[str, str | None] | None, labeled: Rows | None, fallback: Sequence[str]
) -> dict[str, str | None]:
    """Returns {name: description}: the `given` classes, or else the labels, or else `fallback`."""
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
    """Returns the user's prior in the order of `classes`, scaled to add up to 1."""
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
    """Returns each row's class index. Case, spaces and number format are ignored."""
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
    """A sort key under which "class 2" comes before "class 10"."""
    pieces = re.findall(r"[0-9]{1,18}|[^0-9]+", name.casefold())
    return [(int(piece), "") if piece[0] in "0123456789" else (2**63, piece) for piece in pieces]
