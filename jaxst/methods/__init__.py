"""The self-training methods, and the parts from which to build your own."""

from jaxst.common.options import options
from jaxst.data.batches import Batch
from jaxst.methods.auto import Auto
from jaxst.methods.base import Method
from jaxst.methods.cest import Cest
from jaxst.methods.gnc import Gnc
from jaxst.methods.mean_teacher import MeanTeacher
from jaxst.methods.mixtext import MixText
from jaxst.methods.nest import Nest
from jaxst.methods.records import (
    Anchors,
    Defaults,
    Evidence,
    Findings,
    Folds,
    Needs,
    Plan,
    Survey,
    Task,
)
from jaxst.methods.st import SelfTraining
from jaxst.methods.supervised import Supervised
from jaxst.methods.suppositions import Suppositions
from jaxst.methods.uda import Uda
from jaxst.methods.ust import Ust
from jaxst.methods.vat import Vat
from jaxst.methods.zero_shot import ZeroShot
from jaxst.training.model import Model, Outputs
from jaxst.training.seen import Seen
from jaxst.training.step import Step

# The registry. Each entry gives a value of `--method` and a section of the settings.
METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "nest": Nest,
    "gnc": Gnc,
    "st": SelfTraining,
    "supervised": Supervised,
    "zero-shot": ZeroShot,
    "mean-teacher": MeanTeacher,
    "vat": Vat,
    "uda": Uda,
    "mixtext": MixText,
    "ust": Ust,
    "cest": Cest,
    "suppositions": Suppositions,
}

__all__ = [
    "Anchors",
    "Auto",
    "Batch",
    "Cest",
    "Defaults",
    "Evidence",
    "Findings",
    "Folds",
    "Gnc",
    "MeanTeacher",
    "Method",
    "MixText",
    "Model",
    "Needs",
    "Nest",
    "Outputs",
    "Plan",
    "Seen",
    "SelfTraining",
    "Step",
    "Supervised",
    "Suppositions",
    "Survey",
    "Task",
    "Uda",
    "Ust",
    "Vat",
    "ZeroShot",
    "options",
]
