"""The interface of a self-training method."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import optax

from jaxst.common.options import options
from jaxst.data.batches import Batch, Source
from jaxst.data.templates import Text
from jaxst.data.tokenizing import Corpus
from jaxst.errors import JaxstError
from jaxst.methods.records import (
    Anchors,
    Array,
    Evidence,
    Findings,
    Needs,
    Plan,
    Rewording,
    State,
    Survey,
    Task,
)
from jaxst.training.model import Model, Params
from jaxst.training.seen import Measures, Seen
from jaxst.training.step import Metrics, Step


@options
class Method:
    """A self-training algorithm: frozen options and pure functions. Override what you need.

    After the warm start, the engine calls `init` once. In each round it then calls `survey`,
    `measure` on each batch of the pool, `plan`, and for each step `loss` and `after_step`.
    `measure`, `loss` and `after_step` are jitted, so the state must keep its shapes.
    """

    needs: ClassVar[Needs] = Needs()

    def __init_subclass__(cls) -> None:
        if misplaced := sorted((vars(cls).keys() & Needs._fields) - {"classes", "model"}):
            raise JaxstError(f"{cls.__name__}.{misplaced[0]} has no effect. Set it in `needs`.")

    def init(self, task: Task, params: Params, key: jax.Array) -> State:
        """Returns the method's first state, given the parameters that round 1 starts from."""
        return ()

    def survey(self, state: State, round: int) -> Survey | None:
        """Says how to score the pool for `plan`, or returns None to skip that."""
        return None

    def measure(self, state: State, seen: Seen, anchors: Anchors | None) -> Measures:
        """Reduces the model's outputs on a batch to named arrays with one entry for each text."""
        probs = jax.nn.softmax(seen.logits)
        return {"label": probs.argmax(axis=-1), "confidence": probs.max(axis=-1)}

    def plan(
        self, state: State, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[State, Plan | None]:
        """Returns the new state and the round's plan. A plan of None ends the run."""
        return state, None

    def batch_sizes(self, task: Task) -> dict[str, int]:
        """The texts per step in each batch that `loss` reads: "drawn", and perhaps "labeled"."""
        return {"drawn": 16}

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        """Returns the step's loss and metrics, each reduced with `Batch.mean`."""
        outputs = model.together(*batches.values(), key=key)
        terms = [
            batch.mean(batch.weights * cross_entropy(output.logits, batch.labels))
            for batch, output in zip(batches.values(), outputs, strict=True)
        ]
        return sum(terms[1:], terms[0]) / len(terms), {}

    def after_step(self, state: State, params: Params) -> State:
        """Returns the new state, given the parameters after an update."""
        return state

    # Few methods need the functions below.

    def pool_limit(self) -> int | None:
        """The most pool rows to work with. From a larger pool, the run draws a random sample."""
        return None

    def fold_tokens(self, task: Task) -> int:
        """How many tokens of the pool each fold's model should score, for `Folds.pool`."""
        return 0

    def examples(self, task: Task, labeled: Source, descriptions: Corpus | None) -> Source:
        """Returns the rows that fill the rounds' "labeled" batches."""
        return labeled

    def review(
        self, state: State, task: Task, round: int, evidence: Evidence, params: Params
    ) -> tuple[State, Params | None]:
        """Runs before `plan`. New parameters, if it returns any, also reset the optimiser."""
        return state, None

    def findings(self, state: State) -> Findings:
        """Reads the results for the report from the last state, which holds NumPy arrays."""
        return Findings()

    def augment(self, texts: Iterable[Text], key: jax.Array) -> Iterable[Text] | None:
        """Returns a second version of each pool text, which `loss` gets as "augmented"."""
        return None

    def rewordings(self, classes: Sequence[str], is_pair: bool) -> list[Rewording]:
        """Lists the ways in which each labeled row is written. Predictions use the first."""
        return []

    def final_params(self, state: State, params: Params) -> Params:
        """Returns the parameters to save, in place of the last step's `params`."""
        return params

    def advice(self, summary: Mapping[str, Any]) -> str | None:
        """Returns a warning for the user, or None, given a round's stats and mean metrics."""
        return None


def cross_entropy(logits: Array, labels: Array) -> jax.Array:
    """Each text's loss. `labels` are class indices, or in a multi-label task masks of classes."""
    if labels.ndim == logits.ndim:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)
