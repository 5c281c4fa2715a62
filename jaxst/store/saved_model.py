"""A classifier on disk: a Hugging Face folder, and `jaxst.json`, which says how to read it."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import pydantic

from jaxst.common import versioned
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording
from jaxst.errors import JaxstError
from jaxst.evaluation.familiarity import Familiarity
from jaxst.evaluation.reference import Reference
from jaxst.models import Pretrained, load_pretrained, save_pretrained
from jaxst.store.examples import EXAMPLES_FILE, Labeled, example_lines, read_examples
from jaxst.store.interface import Interface, read_baseline, write_baseline
from jaxst.training.model import Entailment

FORMAT = 2  # Format 1 lacks the fields that have a default in `Spec` and `Wording`.
SPEC_FILE = "jaxst.json"


@dataclasses.dataclass(frozen=True)
class Spec(Interface):
    """The contents of `jaxst.json`: how rows become tokens, and how logits become classes.

    Attributes:
      entailment: how to read an NLI head, or None if the head's outputs are the classes.
      is_pretraining: marks a model pretrained on suppositions, which has no task of its own yet.
    """

    wording: Wording
    entailment: Entailment | None = None
    is_pretraining: bool = False

    @property
    def judges_suppositions(self) -> bool:
        """Whether the classes are the NLI head's own, for pairs that go in as one string."""
        return self.wording.template is not None and self.entailment is None

    @property
    def has_task(self) -> bool:
        return not self.is_pretraining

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
    reference: Reference | None = None

    def write(self, folder: Path, with_examples: bool = False) -> None:
        pretrained = dataclasses.replace(self.pretrained, prefix=self.spec.wording.prefix)
        length, multi_label = self.spec.wording.max_length, self.spec.space.multi_label
        save_pretrained(pretrained, folder, max_length=length, multi_label=multi_label)
        write_baseline(folder, self.familiarity, self.reference)
        spec = pydantic.TypeAdapter(Spec).dump_python(self.spec, mode="json")
        (folder / SPEC_FILE).write_text(versioned.dumps(spec, FORMAT), encoding="utf-8")
        (folder / "README.md").write_text(self.card, encoding="utf-8")
        if with_examples:
            (folder / EXAMPLES_FILE).write_bytes("".join(example_lines(self.examples)).encode())


def read_model(folder: Path) -> SavedModel:
    spec = read_spec(folder)
    if spec is None:
        raise JaxstError(f"{folder} has no {SPEC_FILE}. Give the --out folder of a jaxst run.")
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8", errors="replace") if card.exists() else ""
    pretrained = load_pretrained(folder.absolute())
    return SavedModel(pretrained, spec, text, read_examples(folder), *read_baseline(folder))
