"""A classifier on disk: a Hugging Face folder, and `jaxst.json`, which says how to read it."""

import dataclasses
import json
from pathlib import Path

import pydantic

from jaxst.data.tables import Roles
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording
from jaxst.errors import JaxstError
from jaxst.models import Pretrained, save_pretrained
from jaxst.training.model import Entailment

FORMAT = 1
SPEC_FILE = "jaxst.json"


@dataclasses.dataclass(frozen=True)
class Spec:
    """What turns a transformer into a classifier: how rows go in and how logits come out.

    `columns` are the names, if any, by which the user chose the texts and the labels.
    `is_pretraining` marks a teacher of suppositions, which has no task of its own yet.
    """

    classes: tuple[str, ...]
    is_pair: bool
    wording: Wording
    entailment: Entailment | None = None
    columns: Roles | None = None
    is_pretraining: bool = False

    @property
    def judges_suppositions(self) -> bool:
        """Whether the classes are the NLI head's own, for pairs that go in as one string."""
        return self.wording.template is not None and self.entailment is None

    def reading(self, template: Template | None) -> "Spec":
        wording = dataclasses.replace(self.wording, template=template)
        return dataclasses.replace(self, wording=wording)


def read_spec(folder: Path) -> Spec | None:
    """None for a model that jaxst did not save."""
    file = folder / SPEC_FILE
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        newer = stored.pop("format") > FORMAT
        spec = None if newer else pydantic.TypeAdapter(Spec).validate_python(stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise JaxstError(f"{file} is damaged. Restore it from a copy, or train again.") from error
    if newer:
        raise JaxstError(f"A newer jaxst saved {folder}. Upgrade jaxst to load it.")
    return spec


def earlier_task(folder: Path) -> Spec | None:
    """The task that jaxst trained this model for, if any."""
    saved = read_spec(folder)
    return None if saved is None or saved.is_pretraining else saved


def write_model(folder: Path, pretrained: Pretrained, spec: Spec, card: str) -> None:
    save_pretrained(pretrained, folder, max_length=spec.wording.max_length)
    stored = {"format": FORMAT, **pydantic.TypeAdapter(Spec).dump_python(spec, mode="json")}
    (folder / SPEC_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
    (folder / "README.md").write_text(card, encoding="utf-8")
