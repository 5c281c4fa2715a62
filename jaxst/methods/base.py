"""The interface between a method and the loop."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import optax

from jaxst.common.options import options
from jaxst.data.batches import Batch
from jaxst.data.templates import Text
from jaxst.training.model import Model, Outputs, Params
from jaxst.training.passes import Measures, Seen
from jaxst.training.step import Metrics, Step


class Task(NamedTuple):
    """How many classes, labeled rows and pool rows a run has.

    Attributes:
      prior: the classes' shares of the pool, if the user gave them.
      linear_head: whether the logits are `embeddings @ kernel + bias`, and not entailment.
      sentence_encoder: whether the encoder, as it came, gives alike texts alike embeddings.
    """

    classes: int
    labeled: int
    pool: int
    prior: tuple[float, ...] | None = None
    linear_head: bool = True
    sentence_encoder: bool = True


class Defaults(NamedTuple):
    """What a method prefers for the settings that the user left open.

    Attributes:
      folds, probe_c: as in the section `finetune`.
      epochs, min_steps, max_steps: the length of round 0, for each fold.
      rate_factor: scales the encoder's usual learning rate under a linear head.
    """

    folds: int = 1
    probe_c: float = 100.0
    epochs: int = 3
    min_steps: int = 50
    max_steps: int | None = None
    rate_factor: float = 1.0


class Survey(NamedTuple):
    """The pass over the pool that a method asks for before it plans a round.

    Attributes:
      rows: a mask [pool] of the rows to look at, or None for all.
      dropout_passes: how many passes with dropout to add to the plain one.
      anchors: whether to embed the labeled rows first.
    """

    rows: Any = None
    dropout_passes: int = 0
    anchors: bool = False


class Anchors(NamedTuple):
    """The labeled rows under a model: `embeddings` [n, width], `labels` [n], and `logits`."""

    embeddings: Any
    labels: Any
    logits: Any = None


class Folds(NamedTuple):
    """What each model of a round 0 in folds made of the rows. Only `assigned` lacks that axis.

    Attributes:
      assigned: [labeled], the fold that did not train on each row, or -1 if all did.
      labeled: `logits` and `embeddings`, [folds, labeled, ...].
      pool: the same for a sample of the pool, if the method asked for one.
    """

    assigned: Any
    labeled: Outputs
    pool: Outputs

    @property
    def held_out(self) -> np.ndarray:
        """The numbers of the rows that some fold held out."""
        return np.flatnonzero(self.assigned >= 0)

    @property
    def held_out_logits(self) -> np.ndarray:
        """[held out, classes], each row's from the model that never saw it."""
        return np.asarray(self.labeled.logits)[self.assigned[self.held_out], self.held_out]


class Evidence(NamedTuple):
    """What is known when a round is reviewed. A part that the run lacks is None.

    Attributes:
      measures: what the round's survey found, for the whole pool.
      anchors: the labeled rows under the current model, if the survey asked for them.
      descriptions: [classes, width], the class descriptions likewise.
      folds: what the models of round 0 saw, if it ran in folds.
      origin: the parameters that those models started from.
      hints: [pool, classes], a teacher's logits, and 0 for the rows that it did not score.
    """

    measures: Measures
    anchors: Anchors | None = None
    descriptions: Any = None
    folds: Folds | None = None
    origin: Params | None = None
    hints: Any = None


class Findings(NamedTuple):
    """What a method has to say about a finished run.

    Attributes:
      stopped: why the method kept an earlier model, in a sentence for the user.
      self_trained: whether the pool shaped the run's model; by default, if a round ran.
      held_out: [2, labeled, classes], the probabilities of each labeled row without its label,
        from the other labels alone and after self-training.
      pool: the final model's outputs for the pool, which spare the audit a pass.
      prior: the classes' shares of the pool, as given or estimated.
      figures: numbers for `metrics.json`.
    """

    stopped: str | None = None
    self_trained: bool | None = None
    held_out: Any = None
    pool: Outputs | None = None
    prior: Any = None
    figures: Mapping[str, Any] = MappingProxyType({})


class Plan(NamedTuple):
    """What to train on in one round.

    Attributes:
      chosen, labels, weights: [pool], which rows, towards which classes, and how strongly.
      epochs: passes over the chosen rows.
      steps: the round's length, in place of `epochs`.
      stats: numbers for the run's log.
      scores: [pool], what the rows were chosen by, for the report. Lower is better.
    """

    chosen: Any
    labels: Any
    weights: Any
    epochs: int = 1
    steps: int | None = None
    stats: Mapping[str, Any] = MappingProxyType({})
    scores: Any = None


@options
class Method:
    """A frozen config with pure functions. Subclasses override what they need.

    The loop first fine-tunes on the labeled rows, if there are any. Then, for rounds 1, 2, ...:
    `survey`, `measure` on each batch of the pool, `review`, `plan`, and steps of `loss` and
    `after_step`. `measure`, `loss` and `after_step` are jitted. State keeps its shapes.
    """

    needs_labels: ClassVar[bool] = False
    uses_labels: ClassVar[bool] = True
    uses_pool: ClassVar[bool] = True
    packable: ClassVar[bool] = True
    uses_descriptions: ClassVar[bool] = False
    uses_prior: ClassVar[bool] = False
    defaults: ClassVar[Defaults] = Defaults()

    def pool_limit(self) -> int | None:
        """The most pool rows to work with. Of a larger pool, the method sees a random sample."""
        return None

    def fold_tokens(self, task: Task) -> int:
        """How many tokens of the pool each fold's model should see, for `Folds.pool`."""
        return 0

    def batch_sizes(self, task: Task) -> dict[str, int]:
        """Texts a step for the batches that `loss` reads: "drawn", and perhaps "labeled"."""
        return {"drawn": 16}

    def augment(self, texts: Iterable[Text], key: jax.Array) -> Iterable[Text] | None:
        """A second version of each pool text, for an "augmented" batch aligned with "drawn"."""
        return None

    def init(self, task: Task, params: Params, key: jax.Array) -> Any:
        """The method's state, a pytree of arrays, given the parameters that round 1 starts from."""
        return ()

    def survey(self, state: Any, round: int) -> Survey | None:
        """The pass that `plan` needs, or None for no pass."""
        return None

    def measure(self, state: Any, seen: Seen, anchors: Anchors | None) -> Measures:
        """Reduces a batch of the pass to named arrays with an entry for each text."""
        probs = jax.nn.softmax(seen.logits)
        return {"label": probs.argmax(axis=-1), "confidence": probs.max(axis=-1)}

    def review(
        self, state: Any, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[Any, Params | None]:
        """The new state, and parameters to go on from with a new optimiser, or None."""
        return state, None

    def plan(
        self, state: Any, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[Any, Plan | None]:
        """The new state and the round's plan, or None to end. `measures` cover the whole pool."""
        return state, None

    def loss(
        self, model: Model, state: Any, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        """The step's loss and metrics, each reduced with `Batch.mean`."""
        outputs = model.together(*batches.values(), key=key)
        terms = [
            batch.mean(batch.weights * cross_entropy(output.logits, batch.labels))
            for batch, output in zip(batches.values(), outputs, strict=True)
        ]
        return sum(terms[1:], terms[0]) / len(terms), {}

    def after_step(self, state: Any, params: Params) -> Any:
        """The state after the parameters have moved."""
        return state

    def final_params(self, state: Any, params: Params) -> Params:
        """The parameters of the run's model, given those of the last step."""
        return params

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        """A warning for the user, from a finished round's stats and mean metrics."""
        return None

    def findings(self, state: Any) -> Findings:
        """What the run's metrics and report should say, from the last state as NumPy arrays."""
        return Findings()


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)
