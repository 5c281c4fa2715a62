"""What every kind of model folder says of its inputs and answers. This file imports no JAX."""

import dataclasses
import zipfile
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jaxst.common import atomic, versioned
from jaxst.data.tables import ReadOptions, Roles
from jaxst.errors import JaxstError
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.label_spaces import LabelSpace, label_space
from jaxst.evaluation.reference import Reference, Tally
from jaxst.store.locks import is_remote

_FAMILIARITY_FILE, _REFERENCE_FILE = "familiarity.npz", "reference.npz"

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Interface:
    """Which rows a model reads, and how its logits become classes.

    Attributes:
      columns: the column names, if any, by which the user chose the texts and the labels.
      none_class: the index of the class that stands for "none of the others".
      thresholds: in a multi-label task, the probability from which each class is answered.
      clean: whether its rows were read with `data.clean`, as new rows then are.
    """

    classes: tuple[str, ...]
    is_pair: bool
    _: dataclasses.KW_ONLY
    columns: Roles | None = None
    none_class: int | None = None
    thresholds: tuple[float, ...] | None = None
    clean: bool = False

    @property
    def space(self) -> LabelSpace:
        return label_space(self.none_class, self.thresholds)

    def reading(self, options: ReadOptions) -> ReadOptions:
        """`options` for rows that this model is to read."""
        return options if self.clean else dataclasses.replace(options, clean=False)


def shared_fields(spec: Interface) -> dict[str, Any]:
    """The fields that a model passes on to its student or its export."""
    return {field.name: getattr(spec, field.name) for field in dataclasses.fields(Interface)}


def new_folder(path: str | PathLike[str]) -> Path:
    """Refuses a place for a model that is remote, or holds files that would be overwritten."""
    if is_remote(path):
        raise JaxstError(f"{path} is not a local path. Save to a local folder, and copy it.")
    folder = Path(path).expanduser()
    atomic.remove_abandoned(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise JaxstError(f"{folder} exists and is not empty. Save to a new folder.")
    return folder


def write_baseline(
    folder: Path, familiarity: Familiarity | None, reference: Reference | None
) -> None:
    """Writes what new texts are compared with."""
    if familiarity:
        np.savez(folder / _FAMILIARITY_FILE, **familiarity._asdict())
    if reference:
        arrays: dict[str, Any] = reference._asdict()
        np.savez_compressed(folder / _REFERENCE_FILE, **arrays.pop("pool")._asdict(), **arrays)


def read_baseline(folder: Path) -> tuple[Familiarity | None, Reference | None]:
    def familiarity(arrays: Mapping[str, Any]) -> Familiarity:
        return Familiarity._make(arrays[name] for name in Familiarity._fields)

    def reference(arrays: Mapping[str, Any]) -> Reference:
        pool = Tally._make(arrays[name][()] for name in Tally._fields)
        return Reference(pool, *(arrays[name] for name in Reference._fields[1:]))

    files = folder / _FAMILIARITY_FILE, folder / _REFERENCE_FILE
    return (
        read_arrays(files[0], familiarity) if files[0].exists() else None,
        read_arrays(files[1], reference) if files[1].exists() else None,
    )


def read_arrays(file: Path, build: Callable[[Mapping[str, Any]], T]) -> T:
    try:
        with np.load(file) as arrays:
            return build(arrays)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise versioned.damaged(file) from error
