"""The task of a run: its rows and method, checked against each other before any model loads."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxst.config import Config
from jaxst.errors import JaxstError
from jaxst.methods import Method, Needs
from jaxst.methods.compat import needs_of
from jaxst.methods.protocols import Reworder, implements
from jaxst.methods.records import Rewording
from jaxst.models.nli import ENTAILMENT_MODEL
from jaxst.runs import heads
from jaxst.runs.classes import choose_classes, class_shares, label_indices
from jaxst.runs.inputs import Inputs
from jaxst.runs.saved_model import Spec, read_spec


@dataclasses.dataclass(frozen=True)
class CheckedTask:
    """Rows and a method that suit each other.

    Attributes:
      config: the settings, with `classes` and `model` filled in.
      labels: the class index of each "labeled" and each "test" row.
      prior: the user's class shares, in the order of the classes.
      rewordings: the ways in which the method writes each labeled row, if it has its own.
      has_teacher: whether the class descriptions must stand in for labels.
      saved: the contents of `jaxst.json`, if the model is a folder that jaxst saved.
    """

    config: Config
    method: Method
    needs: Needs
    inputs: Inputs
    labels: dict[str, np.ndarray]
    prior: tuple[float, ...] | None
    rewordings: list[Rewording]
    has_teacher: bool
    saved: Spec | None


def check_task(config: Config, method: Method, inputs: Inputs) -> CheckedTask:
    """Checks that the rows suit the method, and chooses the classes and the model."""
    needs = needs_of(method)
    _check_needs(config, needs, inputs)
    saved = read_spec(Path(config.model).expanduser()) if config.model else None
    earlier = saved.classes if saved and saved.has_task else ()
    given = dict.fromkeys(needs.classes) if needs.classes and not config.classes else config.classes
    classes = choose_classes(given, inputs.labeled, config.template.default_classes or earlier)
    names, rewordings = list(classes), []
    if implements(method, Reworder):
        rewordings = method.rewordings(names, inputs.is_pair)
        _check_own_wording(config)
    with_labels = {role: rows for role, rows in inputs.parts.items() if role != "unlabeled"}
    labels = {role: label_indices(rows, names) for role, rows in with_labels.items()}
    prior = class_shares(config.class_prior, names)
    model, has_teacher = (
        config.model or default_model(config, needs, inputs),
        _has_teacher(needs, inputs),
    )
    config = dataclasses.replace(config, classes=classes, model=model)
    return CheckedTask(config, method, needs, inputs, labels, prior, rewordings, has_teacher, saved)


def default_model(config: Config, needs: Needs, inputs: Inputs) -> str:
    """A sentence encoder if a new head can be fitted to the task, and else an entailment model."""
    can_fit_head = _has_teacher(needs, inputs) or (needs.uses_labels and inputs.labeled is not None)
    is_linear = can_fit_head and not heads.asks_entailment(config)
    return needs.model or (heads.SENTENCE_MODEL if is_linear else ENTAILMENT_MODEL)


def _has_teacher(needs: Needs, inputs: Inputs) -> bool:
    # A pair of texts cannot be compared with a description, so pairs need a template instead.
    return needs.uses_descriptions and inputs.labeled is None and not inputs.is_pair


def _check_needs(config: Config, needs: Needs, inputs: Inputs) -> None:
    if needs.needs_labels and inputs.labeled is None:
        raise JaxstError(
            f"The method {config.method} needs labeled rows. Give some with --labeled, "
            "or leave out --method: the default needs only --classes."
        )
    if needs.uses_pool and inputs.pool is None:
        raise JaxstError(
            f"The method {config.method} needs unlabeled texts, and the pool is empty. Give some "
            "with --unlabeled, or use --method supervised or zero-shot, which need none."
        )
    if config.class_prior and not needs.uses_prior:
        raise JaxstError(
            f"The method {config.method} has no use for --class-prior. Remove it, or use "
            "--method auto."
        )


def _check_own_wording(config: Config) -> None:
    if heads.asks_entailment(config):
        raise JaxstError(
            f"The method {config.method} has its own wording, and trains every output of the head. "
            "Remove template, head and nli_labels, and set them when you use the saved model."
        )
    if (config.finetune.folds or 1) > 1:
        raise JaxstError(
            "A fold would hold out one form of a pair and train on the other. Remove "
            "finetune.folds, and pass rows to score with --test."
        )
