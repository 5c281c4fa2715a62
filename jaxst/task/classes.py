"""A task's classes: which they are, how common each is, and which one each row has."""

import collections
import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from jaxst.data import tables
from jaxst.data.messages import Places, classes_flag, counted, listed, quoted
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError, suggest

# When so few rows have several labels, they may be slips in a single-label file.
_STRAY_SHARE = 0.1
_NOT_A_NAME = re.compile(r"\{.*\}|\[.*[,'\"].*\]|__label__.*|labels?", re.DOTALL | re.IGNORECASE)
_LARGE_CLASS, _TYPO_SIMILARITY = 4, 0.85


def choose_classes(
    given: dict[str, str | None] | None,
    labeled: Rows | None,
    fallback: Sequence[str],
    voted: Collection[str] = (),
    none_class: str | None = None,
) -> dict[str, str | None]:
    """Returns {name: description}.

    The classes are the `given` ones, or else the labels and the `voted` weak labels, or else
    `fallback`. `none_class` comes last if it is not among them.
    """
    names = {*voted, *(labeled.label_counts() if labeled else ())}
    if given is not None:
        classes = given
    elif not names or tables.label_keys(names) == tables.label_keys(fallback):
        classes = dict.fromkeys(fallback)
    else:
        classes = dict.fromkeys(sorted(names, key=_natural_order))
    if not classes:
        raise JaxstError("There are no classes. Give labeled rows (--labeled), or --classes a,b,c.")
    if none_class is not None:
        classes = classes | (
            {} if find_class(none_class, classes) is not None else {none_class: None}
        )
        if len(classes) < 3:
            raise JaxstError(
                f"Besides {none_class!r}, --none-class needs two classes. For a task of yes or no, "
                "label rows of both and remove the flag."
            )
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


def check_class_names(counts: Mapping[str, int], known: Collection[str], place: str) -> None:
    """Refuses a label, other than the `known` classes, that suggests a misread or a typo."""
    keys = tables.label_keys(known)
    for label, fault in _doubts(counts, known):
        if tables.label_key(label) not in keys:
            names = [*known, *(name for name in counts if tables.label_key(name) not in keys)]
            raise JaxstError(
                f"{place}: the label {quoted(label)} looks like {fault}. "
                f"If it is a class, list all the classes: {classes_flag(names)}."
            )


def _doubts(counts: Mapping[str, int], known: Collection[str]) -> Iterator[tuple[str, str]]:
    for label in filter(_NOT_A_NAME.fullmatch, counts):
        yield label, "JSON, a list or a header. Correct its rows, or see --label-column"
    keys = tables.label_keys([*counts, *known])
    for separator in ",;|#+/&":
        pieces = {label: tables.label_keys(label.split(separator)) - {""} for label in counts}
        uses = collections.Counter(piece for found in pieces.values() for piece in found)
        for label, found in pieces.items():
            # The other separators are common inside one class's name, as in 'Sci/Tech'.
            recurs = separator in ",;|" and any(uses[piece] > 1 for piece in found)
            if len(found) > 1 and (recurs or found <= keys):
                yield label, f"several labels. If it is, pass --label-separator '{separator}'"
    # A digit, or a last letter or sign, often tells classes apart, as in 'Grade B' and 'Grade C'.
    large = [*known, *(label for label, count in counts.items() if count >= _LARGE_CLASS)]
    for label in [
        c for c, count in counts.items() if count == 1 and not re.search(r"\d|\W\w?$", c)
    ]:
        alike = [name for name in large if abs(len(name) - len(label)) <= 1]
        for name in difflib.get_close_matches(label, alike, 1, _TYPO_SIMILARITY):
            yield label, f"a typo for {quoted(name)}. Correct its row"


def has_several_labels(rows: Rows) -> bool:
    """Whether `rows` show that the task is multi-label. Refuses them if too few rows do."""
    counts = rows.labels_per_row()
    several, labeled = Places.of("row", rows.numbers[counts > 1]), int(np.sum(counts > 0))
    if several and labeled > 1 and several.count <= max(1, _STRAY_SHARE * labeled):
        raise JaxstError(
            f"{rows.name} has several labels on {several}, and one on the other labeled rows. "
            "If each text has one class, keep one label there. If not, pass --multi-label."
        )
    return bool(several)


def find_class(name: str | None, classes: Iterable[str]) -> int | None:
    keys = list(map(tables.label_key, classes))
    return keys.index(key) if (key := tables.label_key(name)) in keys else None


def class_shares(
    prior: str | Mapping[str, float] | None, classes: Sequence[str], none_class: int | None = None
) -> tuple[float, ...] | None:
    """Returns the user's prior in the order of `classes`, scaled to add up to 1.

    The share of `none_class` is always estimated, and is 0 here.
    """
    if prior is None:
        return None
    if none_class is not None:
        known = [name for number, name in enumerate(classes) if number != none_class]
        if not isinstance(prior, str) and find_class(classes[none_class], prior) is not None:
            raise JaxstError(
                f"The share of {classes[none_class]!r} is always estimated. "
                "Remove it from --class-prior."
            )
        return tuple(np.insert(class_shares(prior, known) or (), none_class, 0).tolist())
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
                f"{suggest(label, classes)} Correct or remove those rows, or train with that class "
                "or with --none-class."
            )
    return np.array([known[label] for label in labels], np.int32)


def only_labeled(rows: Rows, notes: list[str]) -> Rows:
    """Keeps the rows that have a text and a label, and adds a note if it drops any."""
    labeled = rows.without_blanks().labeled()
    if not len(labeled):
        raise JaxstError(f"{rows.name} has no labels to score against. Set --label-column.")
    if len(labeled) < len(rows):
        notes.append(f"{rows.name}: {len(rows) - len(labeled)} incomplete rows are not scored.")
    return labeled


def label_masks(rows: Rows, classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Returns a multi-label task's masks [rows, classes and unknown labels], and those labels."""
    unknown = [name for name in rows.label_counts() if find_class(name, classes) is None]
    numbers = {tables.label_key(name): number for number, name in enumerate([*classes, *unknown])}
    masks = np.zeros((len(rows), len(classes) + len(unknown)), np.int8)
    for row, labels in enumerate(rows.label_lists()):
        masks[row, [numbers[tables.label_key(name)] for name in labels or ()]] = 1
    return masks, unknown


def true_labels(rows: Rows, classes: Sequence[str], notes: list[str] | None = None) -> np.ndarray:
    """Class indices, or masks if the rows have lists of labels.

    In a list, a label that is no class is an error, unless there are `notes` to report it in.
    """
    if not rows.has_lists:
        return label_indices(rows, classes)
    masks, unknown = label_masks(rows, classes)
    if unknown and notes is None:
        raise JaxstError(
            f"{rows.name} has the label {unknown[0]!r}, which is not in --classes. "
            f"{suggest(unknown[0], classes)} Correct those rows, or add the class."
        )
    if unknown and notes is not None:
        notes.append(
            f"{rows.name}: training never saw {listed(unknown, 10)}, so those "
            f"{counted(int(masks[:, len(classes) :].sum()), 'label')} count as misses."
        )
    return masks


def _natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key under which "class 2" comes before "class 10"."""
    pieces = re.findall(r"[0-9]{1,18}|[^0-9]+", name.casefold())
    return [(int(piece), "") if piece[0] in "0123456789" else (2**63, piece) for piece in pieces]
