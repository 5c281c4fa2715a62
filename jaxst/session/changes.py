"""What each of a person's actions changes in the journal's tables. Nothing here writes."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxst.data.journal import NONE, Change, Patch, State, entries_of
from jaxst.data.labels import label_key, spelling
from jaxst.data.messages import quoted
from jaxst.errors import JaxstError, suggest

NONE_NAME = "none of these"
MOST_CLASSES, LONGEST_NAME, LONGEST_DESCRIPTION = 1000, 100, 1000
_NOT_UNDONE = ("given", "estimate", "undo")


def find_class(state: State, name: Any) -> int | None:
    key = label_key(name)
    return next((n for n, c in state.classes.items() if label_key(c["name"]) == key), None)


def known_class(state: State, name: Any) -> int:
    if (number := find_class(state, name)) is None:
        names = state.names(list(state.classes))
        advice = suggest(str(name), names) if names else "Add it first."
        raise JaxstError(f"There is no class {quoted(str(name))}. {advice}")
    return number


def add_classes(state: State, classes: Mapping[Any, str | None], multi_label: bool) -> Patch:
    """Adds those of `classes`, which map names to descriptions, that are new."""
    added: dict[int, Any] = {}
    keys, number = {label_key(c["name"]) for c in state.classes.values()}, max([0, *state.classes])
    for name, description in classes.items():
        if (key := label_key(name := _name(name))) not in keys:
            keys.add(key)
            number += 1
            is_none = key == NONE_NAME and not multi_label and NONE not in state.classes
            added[NONE if is_none else number] = {"name": name, "description": _about(description)}
    if len(keys) > MOST_CLASSES:
        raise JaxstError(f"A session has at most {MOST_CLASSES:,} classes. Merge or delete some.")
    return {"classes": added}


def set_labels(
    state: State, labels: Mapping[int, Sequence[Any] | None], multi_label: bool, bulk: bool = False
) -> Patch:
    """Gives each row its classes, and adds those that are new. None removes a row's label."""
    names = dict.fromkeys(name for row in labels.values() for name in row or ())
    patch = add_classes(state, names, multi_label)
    grown = state.patched(patch)
    numbers = {name: known_class(grown, name) for name in names}
    found: dict[int, list[int] | None] = {}
    for row, own in labels.items():
        found[row] = classes = None if own is None else sorted({numbers[name] for name in own})
        if classes is not None and len(classes) != 1 and not multi_label:
            raise JaxstError(
                f"Row {row} was given {len(classes)} classes, but this session has one label a "
                f"text. For a text of no class, use {NONE_NAME!r}. For several, start a new "
                "session with --multi-label."
            )
    marked = {row: True if bulk and labels[row] is not None else None for row in labels}
    return patch | {
        "labels": found,
        "bulk": {row: mark for row, mark in marked.items() if mark != state.bulk.get(row)},
        "skipped": {row: None for row in labels if row in state.skipped},
    }


def rename(state: State, old: Any, new: Any) -> Patch:
    """Renames a class. If `new` is a class already, it takes over the labels of `old`."""
    number, other = known_class(state, old), find_class(state, new := _name(new))
    if other in (None, number):
        return {"classes": {number: state.classes[number] | {"name": new}}}
    moved = {
        row: sorted({*classes, other} - {number})
        for row, classes in state.labels.items()
        if number in classes
    }
    # The unchanged entry of `other` tells `successors` where the class went.
    return {"classes": {number: None, other: state.classes[other]}, "labels": moved}


def describe(state: State, name: Any, description: str | None) -> Patch:
    number = known_class(state, name)
    return {"classes": {number: state.classes[number] | {"description": _about(description)}}}


def delete(state: State, name: Any, multi_label: bool) -> Patch:
    """Removes a class. With one label a text, its rows become unlabeled."""
    number = known_class(state, name)
    rows = [row for row, classes in state.labels.items() if number in classes]
    if multi_label:
        rest = {row: [c for c in state.labels[row] if c != number] for row in rows}
        return {"classes": {number: None}, "labels": rest}
    return set_labels(state, dict.fromkeys(rows), False) | {"classes": {number: None}}


def random_sample(state: State, shuffled: Iterable[int]) -> dict[int, bool]:
    """The rows that join the random sample: the start of `shuffled`, as far as it is answered.

    A row joins whatever led to its label. Leaving out the close calls that were labeled before
    their turn would make the sample easier than the pool.
    """
    joining: dict[int, bool] = {}
    for row in shuffled:
        if row in state.labels and row not in state.bulk:
            joining |= {} if row in state.random else {row: True}
        elif row not in state.skipped:
            break
    return joining


def last_undoable(changes: Sequence[Change]) -> int | None:
    undone = {change.undoes for change in changes}
    numbers = (n for n in reversed(range(len(changes))) if n not in undone)
    return next((n for n in numbers if changes[n].kind not in _NOT_UNDONE), None)


def undo(state: State, changes: Sequence[Change], number: int) -> Patch:
    """Puts back what a change replaced, unless a later change would be lost by that."""
    if not 0 <= number < len(changes) or changes[number].kind in _NOT_UNDONE:
        raise JaxstError(f"There is no change {number} to undo.")
    change = changes[number]
    after = state.patched(change.before)
    used = {c for classes in after.labels.values() for c in classes}
    keys = {label_key(c["name"]) for c in after.classes.values()}
    if (
        entries_of(change.patch, state._asdict()) != change.patch
        or not used <= after.classes.keys()
        or len(keys) < len(after.classes)
    ):
        raise JaxstError("That cannot be undone, because a later change builds on it.")
    return change.before


def successors(changes: Sequence[Change], start: int) -> dict[str, int]:
    """For each class's name before change `start`, the class that it has become, if any."""
    classes: dict[int, Any] = {}
    for change in changes[:start]:
        classes |= change.patch.get("classes", {})
    found = {own["name"]: number for number, own in classes.items() if own}
    undone = {c.undoes for c in changes[start:] if c.undoes is not None and c.undoes >= start}
    for at, change in enumerate(changes[start:], start):
        edited = change.patch.get("classes")
        if edited and at not in undone and change.undoes not in undone:
            into = next((n for n, own in edited.items() if own and change.kind == "rename"), None)
            moved = {name: n if edited.get(n, True) else into for name, n in found.items()}
            found = {name: number for name, number in moved.items() if number is not None}
    return found


def _name(name: Any) -> str:
    if isinstance(name, list | tuple | dict | set) or not (spelt := spelling(name)):
        raise JaxstError(f"A class needs a name, and {name!r:.40} is none.")
    return _checked(spelt, "name", LONGEST_NAME)


def _about(description: str | None) -> str | None:
    return (
        _checked(" ".join((description or "").split()), "description", LONGEST_DESCRIPTION) or None
    )


def _checked(text: str, what: str, most: int) -> str:
    if len(text) > most:
        raise JaxstError(f"A class's {what} has at most {most:,} characters. Shorten it.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise JaxstError(f"The {what} {quoted(text)} has a control character. Remove it.")
    return text
