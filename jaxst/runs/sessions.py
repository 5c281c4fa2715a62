"""The settings that a run takes from a labeling session, when its folder is the source of rows."""

from collections.abc import Mapping
from typing import Any

from jaxst import config as configs
from jaxst.data import journal
from jaxst.data.journal import NONE
from jaxst.errors import JaxstError


def beneath(given: Mapping[str, Any], asked: configs.Config) -> Mapping[str, Any]:
    """The settings `given`, over the session's classes, its encoder and its embeddings."""
    is_alone = asked.labeled is None or asked.unlabeled in (None, asked.labeled)
    if not (file := journal.find(asked.labeled or asked.unlabeled)):
        return given
    header, state, *_ = journal.read(file)
    used = {number for classes in state.labels.values() for number in classes}
    settings: dict[str, Any] = {"multi_label": True} if header.multi_label else {}
    has_none = NONE in state.classes and len(state.classes) > 2
    if has_none and asked.method == "auto":
        settings["none_class"] = state.classes[NONE]["name"]
    if asked.update:  # The earlier run's classes and encoder stay.
        return configs.combined(settings, given)
    numbers = sorted(state.classes, key=lambda number: (number == NONE, number))
    if used and is_alone and (empty := [n for n in numbers if n not in {*used, NONE}]):
        raise JaxstError(
            f"No text is labeled {state.classes[empty[0]]['name']!r}. Search for one and label "
            "it, or delete the class."
        )
    if numbers and not asked.classes:
        settings["classes"] = {
            c["name"]: c["description"] for c in map(state.classes.get, numbers) if c
        }
    if asked.method == "auto" and not asked.model:
        settings |= {"model": state.given["model"], "embeddings_from": str(file.parent)}
    return configs.combined(settings, given)
