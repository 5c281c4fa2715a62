"""Opens a session's folder for the rows and settings that were given, or says why they differ."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from jaxst.config import Config
from jaxst.data.journal import Header, Patch, State
from jaxst.data.labels import label_key
from jaxst.errors import JaxstError
from jaxst.session import changes
from jaxst.session.folder import Folder
from jaxst.session.pool import Given, default_model, rows_of
from jaxst.store.settings import is_local


def open_folder(
    out: str | PathLike[str], given: Given, config: Config, model: str | None
) -> Folder:
    pool = given.pool
    model = str(Path(model).expanduser().resolve()) if model and is_local(model) else model

    def start() -> tuple[Header, Patch]:
        if pool is None:
            raise JaxstError(f"{out} holds no labeling session. Give the pool to start one.")
        chosen, notes = (model, []) if model else default_model(pool)
        given.notes.extend(notes)
        multi_label = config.multi_label or any(len(own) > 1 for own in given.labels.values())
        texts = dict(enumerate(map(list, zip(pool.texts(), pool.ids(), strict=True))))
        return Header(len(pool), multi_label, config.seed), {
            "texts": texts,
            "given": {"model": chosen},
        }

    folder = Folder(out, start)
    header, texts, difference = folder.header, folder.state.texts, None
    if pool is not None and pool.texts() != [texts[row][0] for row in range(header.rows)]:
        difference = f"other texts than {pool.name}"
    elif config.multi_label and not header.multi_label:
        difference = "one label a text"
    if difference:
        folder.close()
        raise JaxstError(
            f"The session in {out} has {difference}, and was left as it is. To start a new one "
            f"with its labels, give --out a new folder and add --labeled {out}."
        )
    # Labels do not depend on the encoder, so it may change. That also mends a mistyped name.
    if model not in (None, folder.state.given["model"]):
        folder.append("given", {"given": {"model": model}})
    return folder


def given_patch(
    state: State,
    labels: Mapping[str, list[str]],
    classes: Mapping[str, str | None],
    multi_label: bool,
) -> Patch:
    """Takes the classes and labels that are news, so that the same command undoes no later work."""
    classes = {
        name: d for name, d in classes.items() if f"class {label_key(name)}" not in state.given
    }
    rows, added = rows_of([text for text, _ in state.texts.values()], labels)
    rows = {
        row: own
        for row, own in rows.items()
        if state.given.get(f"row {row}") != own and (own or multi_label)
    }
    patch = changes.add_classes(state, classes, multi_label)
    labeled = changes.set_labels(state.patched(patch), rows, multi_label)
    return labeled | {
        "classes": patch["classes"] | labeled["classes"],
        "texts": {len(state.texts) + at: [text, None] for at, text in enumerate(added)},
        "given": {f"class {label_key(name)}": True for name in classes}
        | {f"row {row}": own for row, own in rows.items()},
    }
