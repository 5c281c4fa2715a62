"""The core that every method implements. `protocols.py` has the optional parts."""

from typing import ClassVar

import jax
import optax

from jaxst.common.options import options
from jaxst.data.batches import Batch
from jaxst.methods.compat import FirstReleaseHooks
from jaxst.methods.records import Anchors, Array, Needs, Plan, State, Survey, Task
from jaxst.training.model import Model, Params
from jaxst.training.passes import Measures, Seen
from jaxst.training.step import Metrics, Step


@options
class Method(FirstReleaseHooks):
    """A self-training algorithm: frozen options and pure functions. Override what you need.

    After the warm start, the engine calls `init` once. In each round it then calls `survey`,
    `measure` on each batch of the pool, `plan`, and for each step `loss` and `after_step`.
    `measure`, `loss` and `after_step` are jitted, so the state must keep its shapes.
    """

    needs: ClassVar[Needs] = Needs()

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


def cross_entropy(logits: Array, labels: Array) -> jax.Array:
    """Each text's loss. `labels` are class indices, or in a multi-label task masks of classes."""
    if labels.ndim == logits.ndim:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)
