"""The task of a run: its rows and method, checked against each other before any model loads."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxst.config import Config
from jaxst.data.answers import ClassFinder
from jaxst.data.messages import listed, tallied
from jaxst.data.tables import Rows
from jaxst.data.votes import Votes, count_votes, with_blank_source
from jaxst.errors import JaxstError
from jaxst.methods import Method, Needs
from jaxst.methods.records import Rewording
from jaxst.models.nli import ENTAILMENT_MODEL
from jaxst.store.saved_model import Spec, read_spec
from jaxst.task import heads
from jaxst.task.classes import (
    check_class_names,
    choose_classes,
    class_shares,
    find_class,
    true_labels,
)
from jaxst.task.inputs import Inputs
from jaxst.task.voted_classes import voted_classes


@dataclasses.dataclass(frozen=True)
class CheckedTask:
    """Rows and a method that suit each other.

    Attributes:
      config: the settings, with `classes` and `model` filled in.
      labels: the class index of each "labeled" and each "test" row, or its mask of classes.
      prior: the user's class shares, in the order of the classes.
      rewordings: the ways in which the method writes each labeled row, if it has its own.
      has_teacher: whether the class descriptions must stand in for labels.
      saved: the contents of `jaxst.json`, if the model is a folder that jaxst saved.
      votes: the weak labels.
      notes: what the user should know about the labels.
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
    votes: Votes | None = None
    notes: tuple[str, ...] = ()

    @property
    def none_class(self) -> int | None:
        return find_class(self.config.none_class, self.config.classes or ())

    @property
    def needs_probe(self) -> bool:
        """Whether the task's labels work only with a new linear head on the pretrained encoder."""
        return bool(_special_flags(self.config))


def check_task(config: Config, method: Method, inputs: Inputs) -> CheckedTask:
    """Checks that the rows suit the method, and chooses the classes and the model."""
    needs = method.needs
    is_multi = config.multi_label or inputs.multi_label
    config, notes = dataclasses.replace(config, multi_label=is_multi), list[str]()
    config.llm.check()
    _check_special_labels(config, needs, inputs)
    _check_needs(config, needs, inputs)
    saved = read_spec(Path(config.model).expanduser()) if config.model else None
    earlier = saved.classes if saved and saved.has_task else ()
    given = dict.fromkeys(needs.classes) if needs.classes and not config.classes else config.classes
    voted, fallback = list[str](), config.template.default_classes or earlier
    if config.weak_labels and inputs.pool and inputs.labeled is None and given is None:
        voted = _classes_from_votes(config, inputs.pool, notes)
    elif config.weak_labels and inputs.pool and inputs.labeled and given is None:
        voted = _further_classes(config, inputs.labeled, inputs.pool, notes)
    classes = choose_classes(given, inputs.labeled, fallback, voted, config.none_class)
    names = list(classes)
    if rewordings := method.rewordings(names, inputs.is_pair):
        _check_own_wording(config)
    with_labels = {role: rows for role, rows in inputs.parts.items() if role != "unlabeled"}
    labels = {
        role: true_labels(rows, names, notes if role == "test" else None)
        for role, rows in with_labels.items()
    }
    prior = class_shares(config.class_prior, names, find_class(config.none_class, names))
    votes = None
    if config.weak_labels and inputs.pool:
        votes = count_votes(
            inputs.labeled, inputs.pool, config.weak_labels, names, config.multi_label
        )
        notes += votes.notes
    if config.llm.model and inputs.pool:
        votes = with_blank_source(votes, config.llm.model, inputs.labeled, inputs.pool, len(names))
    model, has_teacher = (
        config.model or default_model(config, needs, inputs),
        _has_teacher(config, needs, inputs),
    )
    config = dataclasses.replace(config, classes=classes, model=model)
    return CheckedTask(
        config,
        method,
        needs,
        inputs,
        labels,
        prior,
        rewordings,
        has_teacher,
        saved,
        votes,
        tuple(notes),
    )


def default_model(config: Config, needs: Needs, inputs: Inputs) -> str:
    """A sentence encoder if a new head can be fitted to the task, and else an entailment model."""
    has_labels = inputs.labeled is not None or config.has_votes
    can_fit_head = _has_teacher(config, needs, inputs) or (needs.uses_labels and has_labels)
    is_linear = can_fit_head and not heads.asks_entailment(config)
    return needs.model or (heads.SENTENCE_MODEL if is_linear else ENTAILMENT_MODEL)


def _classes_from_votes(config: Config, pool: Rows, notes: list[str]) -> list[str]:
    counts = voted_classes(pool, config.weak_labels, config.none_class)
    if len(counts) < 2:
        raise JaxstError(
            f"The weak labels in {listed(config.weak_labels)} are blank or name only one class, "
            "and a classifier needs two. Check --weak-labels, or list the classes with --classes."
        )
    notes.append(f"The classes are the common weak labels: {tallied(counts)}. See --classes.")
    check_class_names(counts, config.named_classes, pool.name)
    return list(counts)


def _further_classes(config: Config, labeled: Rows, pool: Rows, notes: list[str]) -> list[str]:
    """The common weak labels that no trusted row has, as happens to a rare class."""
    find = ClassFinder(list(labeled.label_counts()))
    voted = voted_classes(pool, config.weak_labels, config.none_class)
    counts = {name: count for name, count in voted.items() if find(name) is None}
    if len(counts) == len(voted):  # Votes that match no trusted label are in another vocabulary.
        return []
    if counts:
        notes.append(f"These weak labels are classes too: {tallied(counts)}. See --classes.")
    return list(counts)


def _has_teacher(config: Config, needs: Needs, inputs: Inputs) -> bool:
    has_labels = inputs.labeled is not None or config.has_votes
    # A pair of texts cannot be compared with a description, so pairs need a template instead.
    return needs.uses_descriptions and not has_labels and not inputs.is_pair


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


def _special_flags(config: Config) -> list[str]:
    names = [name for name in ("multi_label", "none_class", "weak_labels") if getattr(config, name)]
    return names + ["llm"] * bool(config.llm.model)


def _check_special_labels(config: Config, needs: Needs, inputs: Inputs) -> None:
    """Checks the settings of a task with several labels a text, a "none" class or weak labels."""
    for name in _special_flags(config):
        flag = "--" + name.replace("_", "-")
        if not (config.method == "auto" if name == "llm" else getattr(needs, f"uses_{name}")):
            kind = (
                "takes one label for each text" if config.multi_label else f"has no use for {flag}"
            )
            raise JaxstError(f"The method {config.method} {kind}. Use --method auto.")
        if heads.asks_entailment(config):
            raise JaxstError(f"{flag} needs a linear head. Remove template, head and nli_labels.")
        if config.multi_label and name == "none_class":
            raise JaxstError(
                f"A multi-label task cannot take {flag}. There, a text of no class gets an empty "
                "list."
            )
        tuning = config.finetune
        if (
            (tuning.folds or 1) > 1
            or tuning.head_init != "probe"
            or (tuning.steps and name != "multi_label")
        ):
            raise JaxstError(
                f"With {flag}, the warm start fits only the head. Remove finetune.steps, "
                "finetune.folds and finetune.head_init."
            )
    if config.multi_label and config.class_prior:
        raise JaxstError(
            "In a multi-label task each class's share is estimated. Remove --class-prior."
        )
    if config.multi_label and inputs.labeled is None and not config.has_votes:
        raise JaxstError("--multi-label needs labeled rows or weak labels. Give --labeled.")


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
