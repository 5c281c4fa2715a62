"""Tells the values that mark a row as unlabeled, such as -1 and N/A, from the classes."""

import re
import shlex
from collections.abc import Collection

from jaxst.data.labels import label_key, label_keys, loose_key
from jaxst.data.messages import classes_flag, listed
from jaxst.errors import JaxstError

REFUSAL = re.compile(
    r"\b(can ?not|can.t|unable to|do not|don.t) (tell|know|say|decide|determine|classify)\b"
)
_MARK = re.compile(
    r"n[./]?a|nan|null|\\n|#n/a|#[a-z/0]+[!?]|[-\u2013\u2014?._]+|[-\u2212](1|100|9+)|tbd|abstain|"
    r"unlabell?ed|(no|not|un)[ _-]?(label|labell?ed|value|answer|set|pars[ae]+ble|annotated)"
)
_NO_CLASS = ("none", "no class", "no_class", "unknown", "unclassified", "not applicable")
# These words often mark a missing label, but some tasks have a class of that name.
_DOUBTFUL = {*_NO_CLASS, "nil", "undefined", "missing", "blank", "empty", "todo"}
_DOUBTFUL |= {"unk", "unassigned"}
_NUMBER = re.compile(r"[-\u2212]?\d+(\.\d+)?")
_REGION = re.compile(r"(?!no|ok)[a-z]{2}|emea|apac|latam|europe|asia|africa|oceania")


def is_mark(label: object) -> bool:
    key = label_key(label).strip("()<>[]")
    return bool(_MARK.fullmatch(key) or REFUSAL.search(key)) or key in _DOUBTFUL


def words_for_no_class(classes: Collection[str]) -> list[str]:
    """What people type for a text that has none of the `classes`."""
    spelled = set(map(loose_key, classes))
    return [word for word in (*_NO_CLASS, "n/a", "-") if loose_key(word) not in spelled]


def no_label_marks(labels: Collection[str], classes: Collection[str], place: str) -> list[str]:
    """The `labels` that mean no label. None of the known `classes` does.

    Raises:
        JaxstError: If a mark may be a class. Two `classes` settle that, except for a common word.
    """
    known, keys = label_keys(classes), label_keys(labels)
    known |= {key.replace("+", "-") for key in keys if not key.strip("+")}  # '-' opposes '+'
    spelled = set(map(loose_key, classes))
    known |= {word for word in _DOUBTFUL if loose_key(word) in spelled}
    marks = [label for label in labels if is_mark(label) and label_key(label) not in known]
    others = keys - label_keys(marks)
    unsure = [mark for mark in marks if label_key(mark) in _DOUBTFUL and (others or classes)]
    unsure += [m for m in marks if len(classes) < 2 and _may_be_class(label_key(m), others)]
    if unsure:
        names = [*classes, *(n for n in labels if n in unsure or label_key(n) in others - known)]
        raise JaxstError(
            f"{place}: {listed(unsure)} may be a class, or may mark the rows that have no label. "
            f"If it is a class, list all the classes: {classes_flag(names)}. "
            f"If it is not, pass --no-label {shlex.quote(','.join(unsure))}."
        )
    return marks


def _may_be_class(mark: str, others: set[str]) -> bool:
    if _NUMBER.fullmatch(mark) and others and all(map(_NUMBER.fullmatch, others)):
        numbers = [float(other.replace("\u2212", "-")) for other in others]
        return mark[1:] == "1" and (min(numbers) < 0 or max(numbers) <= 1)  # as on a scale
    if mark == "na":  # North America, beside EU
        return any(map(_REGION.fullmatch, others))
    return bool(others and REFUSAL.search(mark))
