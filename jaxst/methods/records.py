"""The values that a method and the engine pass to each other."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from scipy.special import softmax

from jaxst.data.templates import Template
from jaxst.data.tokenizing import Corpus
from jaxst.training.model import Outputs, Params
from jaxst.training.seen import Measures

# A pytree of arrays with fixed shapes, which each method defines for itself.
State: TypeAlias = Any
Array: TypeAlias = jax.Array | np.ndarray


class Defaults(NamedTuple):
    """A method's defaults for the warm start. The user's settings override them.

    Attributes:
      folds, probe_c: as in the section `finetune` of the settings.
      epochs, min_steps, max_steps: how long each fold is fine-tuned on the labeled rows.
      rate_factor: multiplies the encoder's default learning rate under a linear head.
      probe_only: whether a sentence encoder's warm start only fits the head, unless the user sets
        `finetune.steps`. The rounds then train only its upper layers.
    """

    folds: int = 1
    probe_c: float = 100.0
    epochs: int = 3
    min_steps: int = 50
    max_steps: int | None = None
    rate_factor: float = 1.0
    probe_only: bool = False


class Needs(NamedTuple):
    """What a method requires of a run, and which inputs it reads.

    Attributes:
      needs_labels: whether a run without labeled rows is refused.
      uses_labels, uses_pool: whether the method trains on those rows.
      uses_descriptions: whether the classes' descriptions are embedded for the method. Without
        labels, they also give the model its first head.
      uses_prior: whether the method accepts `--class-prior`.
      uses_weak_labels, uses_none_class, uses_multi_label: whether it accepts those three flags.
      packable: whether several texts may share one row of a batch.
      mixes_rows: whether a text's loss depends on the other texts of its micro-batch, so that
        gradient accumulation changes the result.
      defaults: the defaults of the warm start.
      classes, model: the defaults of those two settings, if the method has its own.
      oldest_checkpoint: the first checkpoint format that holds the method's present state. From
        an older checkpoint only the weights are taken, and the rounds begin again.
    """

    needs_labels: bool = False
    uses_labels: bool = True
    uses_pool: bool = True
    uses_descriptions: bool = False
    uses_prior: bool = False
    packable: bool = True
    mixes_rows: bool = False
    defaults: Defaults = Defaults()
    classes: tuple[str, ...] = ()
    model: str | None = None
    oldest_checkpoint: int = 1
    uses_weak_labels: bool = False
    uses_none_class: bool = False
    uses_multi_label: bool = False


class Task(NamedTuple):
    """The sizes of a run, and what kind of model it trains.

    Attributes:
      classes, labeled, pool: the numbers of classes, labeled rows and pool rows.
      prior: each class's share of the pool, if the user gave them.
      linear_head: whether the logits are `embeddings @ kernel + bias`, and not entailment scores.
      sentence_encoder: whether the pretrained encoder gives similar texts similar embeddings.
      probe_c: the inverse penalty of the warm start's head, if only that head saw the labels.
      sources: the number of sources of weak labels.
      none_class: the index of the class that stands for "none of the others", if there is one.
      multi_label: whether a row has any number of classes. Labels are then masks [rows, classes].
    """

    classes: int
    labeled: int
    pool: int
    prior: tuple[float, ...] | None = None
    linear_head: bool = True
    sentence_encoder: bool = True
    probe_c: float | None = None
    sources: int = 0
    none_class: int | None = None
    multi_label: bool = False


class Survey(NamedTuple):
    """A method's request to score the pool before it plans a round.

    Attributes:
      rows: [pool], a mask of the rows to score, or None for all.
      dropout_passes: how many passes with dropout to add to the one without.
      anchors: whether to embed the labeled rows too.
    """

    rows: Array | None = None
    dropout_passes: int = 0
    anchors: bool = False


class Anchors(NamedTuple):
    """The labeled rows' `embeddings` [n, width], `labels` [n] and `logits` [n, classes]."""

    embeddings: np.ndarray
    labels: np.ndarray
    logits: np.ndarray | None = None


class Folds(NamedTuple):
    """The outputs of the warm start's cross-validation models.

    Attributes:
      assigned: [labeled], the fold that holds out each row, or -1 if every fold trains on it.
      labeled: each fold's `logits` and `embeddings` for the labeled rows, [folds, labeled, ...].
      pool: the same for a sample of the pool, which is empty unless the method asks for one.
    """

    assigned: np.ndarray
    labeled: Outputs
    pool: Outputs

    @property
    def held_out(self) -> np.ndarray:
        """The indices of the rows that some fold held out."""
        return np.flatnonzero(self.assigned >= 0)

    @property
    def held_out_logits(self) -> np.ndarray:
        """[held out, classes]: each row's logits from the model that did not train on it."""
        return np.asarray(self.labeled.logits)[self.assigned[self.held_out], self.held_out]

    @property
    def held_out_probabilities(self) -> np.ndarray:
        """[labeled, classes], with zeros for the rows that no fold held out."""
        found = np.zeros(self.labeled.logits.shape[1:], np.float32)
        found[self.held_out] = softmax(self.held_out_logits, axis=1)
        return found


class Evidence(NamedTuple):
    """The input of a review. A field is None if the run has no such thing.

    Attributes:
      measures: the results of `Method.measure`, for the whole pool.
      anchors: the labeled rows under the current model, if the survey asked for them.
      descriptions: [classes, width], the class descriptions' embeddings under the current model.
      folds: the outputs of the warm start's folds.
      origin: the pretrained parameters from which each fold started.
      hints: [pool, classes], the teacher's logits, and 0 for the rows that it did not score.
      labeled, pool: the tokenised rows.
      picked: [labeled], a mask of the rows that were labeled because a model was unsure of them.
      votes: [labeled + pool, sources, classes], how many weak labels each source gave each row.
    """

    measures: Measures
    anchors: Anchors | None = None
    descriptions: np.ndarray | None = None
    folds: Folds | None = None
    origin: Params | None = None
    hints: np.ndarray | None = None
    labeled: Corpus | None = None
    pool: Corpus | None = None
    picked: np.ndarray | None = None
    votes: np.ndarray | None = None


class VoteFindings(NamedTuple):
    """What a method made of the weak labels. A row that it left out has zeros.

    Attributes:
      beliefs, posteriors: [pool, classes], each row's probabilities before and after its own votes.
      is_used: [sources], a mask of the sources that are better than chance.
    """

    beliefs: np.ndarray
    posteriors: np.ndarray
    is_used: np.ndarray


class Findings(NamedTuple):
    """What a method adds to a finished run's metrics and report.

    Attributes:
      stopped: a sentence for the user on why the method kept an earlier model, if it did.
      self_trained: whether the pool influenced the final model. None means "if any round ran".
      held_out: [2, labeled, classes], each labeled row's probabilities with its own label hidden:
        first from the other labels alone, then after self-training.
      pool: the final model's outputs for the pool, so that the audit need not score it again.
      prior: [classes], each class's share of the pool, as given or estimated. What they lack of 1
        is the share of the rows that are of no class, if the task has no none class.
      figures: numbers for `metrics.json`.
      is_far, is_repeat: [pool], masks of the rows that are far from every class, and of repeats.
      thresholds: [classes], the probabilities from which a multi-label model answers a class.
      votes: the findings on the weak labels.
    """

    stopped: str | None = None
    self_trained: bool | None = None
    held_out: np.ndarray | None = None
    pool: Outputs | None = None
    prior: np.ndarray | None = None
    figures: Mapping[str, jax.typing.ArrayLike] = MappingProxyType({})
    is_far: np.ndarray | None = None
    is_repeat: np.ndarray | None = None
    thresholds: np.ndarray | None = None
    votes: VoteFindings | None = None


class Plan(NamedTuple):
    """What to train on in one round.

    Attributes:
      chosen, labels, weights: [pool], a mask of rows, their pseudo-labels and their loss weights.
        If the plan has `steps` but chooses no rows, labeled rows fill the "drawn" batches too.
      epochs: the number of passes over the chosen rows.
      steps: the number of steps, which overrides `epochs`.
      stats: numbers for the run's log.
      scores: [pool], the values by which rows were chosen, for the report. Lower is better.
    """

    chosen: Array
    labels: Array
    weights: Array
    epochs: int = 1
    steps: int | None = None
    stats: Mapping[str, jax.typing.ArrayLike] = MappingProxyType({})
    scores: Array | None = None


class Rewording(NamedTuple):
    """One way to write a labeled row, under which class `c` becomes class `classes[c]`."""

    template: Template
    classes: np.ndarray
