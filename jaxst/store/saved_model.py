"""A classifier on disk: a Hugging Face folder, and `jaxst.json`, which says how to read it."""

import dataclasses
import zipfile
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydantic

from jaxst.common import atomic, versioned
from jaxst.data.tables import ReadOptions, Roles
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording
from jaxst.errors import JaxstError
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.label_spaces import LabelSpace, label_space
from jaxst.models import Pretrained, load_pretrained, save_pretrained
from jaxst.store.examples import EXAMPLES_FILE, Labeled, example_lines, read_examples
from jaxst.store.locks import is_remote
from jaxst.training.model import Entailment

FORMAT = 2  # Format 1 lacks the fields that have a default in `Spec` and `Wording`.
SPEC_FILE, FAMILIARITY_FILE = "jaxst.json", "familiarity.npz"


@dataclasses.dataclass(frozen=True)
class Spec:
    """The contents of `jaxst.json`: how rows become tokens, and how logits become classes.

    Attributes:
      entailment: how to read an NLI head, or None if the head's outputs are the classes.
      columns: the column names, if any, by which the user chose the texts and the labels.
      is_pretraining: marks a model pretrained on suppositions, which has no task of its own yet.
      none_class: the index of the class that stands for "none of the others".
      thresholds: in a multi-label task, the probability from which each class is answered.
      clean: whether its rows were read with `data.clean`, as new rows then are.
    """

    classes: tuple[str, ...]
    is_pair: bool
    wording: Wording
    entailment: Entailment | None = None
    columns: Roles | None = None
    is_pretraining: bool = False
    none_class: int | None = None
    thresholds: tuple[float, ...] | None = None
    clean: bool = False

    @property
    def space(self) -> LabelSpace:
        return label_space(self.none_class, self.thresholds)

    @property
    def judges_suppositions(self) -> bool:
        """Whether the classes are the NLI head's own, for pairs that go in as one string."""
        return self.wording.template is not None and self.entailment is None

    @property
    def has_task(self) -> bool:
        return not self.is_pretraining

    def reading(self, options: ReadOptions) -> ReadOptions:
        """`options` for rows that this model is to read."""
        return options if self.clean else dataclasses.replace(options, clean=False)

    def with_template(self, template: Template | None) -> "Spec":
        wording = dataclasses.replace(self.wording, template=template)
        return dataclasses.replace(self, wording=wording)


def read_spec(folder: Path) -> Spec | None:
    """Returns None for a model that jaxst did not save."""
    stored = versioned.read(folder / SPEC_FILE, FORMAT)
    try:
        return pydantic.TypeAdapter(Spec | None).validate_python(stored)
    except ValueError as error:
        raise versioned.damaged(folder / SPEC_FILE) from error


class SavedModel(NamedTuple):
    """Everything in a model folder, whose README.md is `card`, and the run's labeled rows."""

    pretrained: Pretrained
    spec: Spec
    card: str
    examples: tuple[Labeled, ...] = ()
    familiarity: Familiarity | None = None

    def write(self, folder: Path, with_examples: bool = False) -> None:
        pretrained = dataclasses.replace(self.pretrained, prefix=self.spec.wording.prefix)
        length, multi_label = self.spec.wording.max_length, self.spec.space.multi_label
        save_pretrained(pretrained, folder, max_length=length, multi_label=multi_label)
        if self.familiarity:
            np.savez(folder / FAMILIARITY_FILE, **self.familiarity._asdict())
        spec = pydantic.TypeAdapter(Spec).dump_python(self.spec, mode="json")
        (folder / SPEC_FILE).write_text(versioned.dumps(spec, FORMAT), encoding="utf-8")
        (folder / "README.md").write_text(self.card, encoding="utf-8")
        if with_examples:
            (folder / EXAMPLES_FILE).write_bytes("".join(example_lines(self.examples)).encode())


def new_folder(path: str | PathLike[str]) -> Path:
    """Refuses a place for a model that is remote, or holds files that would be overwritten."""
    if is_remote(path):
        raise JaxstError(f"{path} is not a local path. Save to a local folder, and copy it.")
    folder = Path(path).expanduser()
    atomic.remove_abandoned(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise JaxstError(f"{folder} exists and is not empty. Save to a new folder.")
    return folder


def read_model(folder: Path) -> SavedModel:
    spec = read_spec(folder)
    if spec is None:
        raise JaxstError(f"{folder} has no {SPEC_FILE}. Give the --out folder of a jaxst run.")
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8", errors="replace") if card.exists() else ""
    return SavedModel(
        load_pretrained(folder.absolute()),
        spec,
        text,
        read_examples(folder),
        _read_familiarity(folder / FAMILIARITY_FILE),
    )


def _read_familiarity(file: Path) -> Familiarity | None:
    if not file.exists():
        return None
    try:
        with np.load(file) as arrays:
            return Familiarity._make(arrays[name] for name in Familiarity._fields)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise versioned.damaged(file) from error
