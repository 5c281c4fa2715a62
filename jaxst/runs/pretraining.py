"""NLI pairs as suppositions: the rows and the wording of the method `suppositions`."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from jaxst.config import Config
from jaxst.data.batches import Source
from jaxst.data.tables import Rows
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Wording, tokenize_each
from jaxst.errors import JaxstError
from jaxst.methods.teacher import ENTAILMENT_MODEL
from jaxst.runs import heads
from jaxst.runs.inputs import label_indices
from jaxst.runs.saved_model import Spec

_CLASSES = ("contradiction", "entailment", "neutral")
# RTE's wording is MNLI's, but here every class of the head is trained.
_PLAIN = dataclasses.replace(
    Template(name="rte").completed("supposition"), name=None, true_class=None
)
_NEGATED = dataclasses.replace(_PLAIN, supposition="{text_b} is not true when {text_a} is true")


def settled(config: Config, is_pair: bool) -> Config:
    """Checks the settings. Fixed classes keep a checkpoint's head, even if the rows lack one."""
    classes = config.classes or dict.fromkeys(_CLASSES)
    if not is_pair:
        raise JaxstError(
            "The method suppositions needs pairs of a premise and a hypothesis. Give rows such as "
            "MNLI's, or name the two with --text-column and --pair-column."
        )
    if heads.truth_values(list(classes)) is None:
        raise JaxstError(
            "The method suppositions needs the classes entailment and contradiction, but they are "
            f"{', '.join(classes)}. Leave out --classes, and write those names in the label column."
        )
    if heads.asks_entailment(config):
        raise JaxstError(
            "The method suppositions has its own wording, and trains every output of the head. "
            "Remove template, head and nli_labels, and set them when you use the saved model."
        )
    if (config.finetune.folds or 1) > 1:
        raise JaxstError(
            "A fold would hold out one form of a pair and train on the other. Remove "
            "finetune.folds, and pass rows to score with --test."
        )
    return dataclasses.replace(config, classes=classes, model=config.model or ENTAILMENT_MODEL)


def as_teacher(spec: Spec) -> Spec:
    return dataclasses.replace(spec.reading(_PLAIN), is_pretraining=True)


def both_forms(rows: Rows, classes: Sequence[str], tokenizer: Tokenizer, plain: Wording) -> Source:
    """Each pair as it is, and then negated."""
    forms = plain, dataclasses.replace(plain, template=_NEGATED)
    corpus = tokenize_each(((pair, form) for pair in rows.each_text() for form in forms), tokenizer)
    labels, opposite = label_indices(rows, classes), np.arange(len(classes), dtype=np.int32)
    swapped = list(heads.truth_values(classes) or ())
    opposite[swapped] = swapped[::-1]
    return Source(corpus, np.stack([labels, opposite[labels]], axis=1).ravel())
