"""What the consistency methods share: one round over the whole pool, with targets made en route."""

from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst.common.options import Count, Fraction, NonNegative, options
from jaxst.data.batches import Batch
from jaxst.data.replacement import replace_words
from jaxst.data.templates import Text
from jaxst.methods.base import Method, Plan, Survey, Task
from jaxst.training.passes import Measures


@options
class Consistency(Method):
    """Trains on the labels' loss plus `weight` times a term that needs no labels."""

    needs_labels: ClassVar[bool] = True

    epochs: Count = 2
    steps: Count | None = None
    batch_size: Count = 32
    labeled_batch_size: Count = 8
    weight: NonNegative = 1.0

    def batch_sizes(self, task: Task) -> dict[str, int]:
        return {"drawn": self.batch_size, "labeled": self.labeled_batch_size}

    def survey(self, state: Any, round: int) -> Survey | None:
        """No loss reads the plan's labels, but the log counts them by class."""
        return Survey() if round == 1 else None

    def plan(
        self, state: Any, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[Any, Plan | None]:
        if round > 1:
            return state, None
        every = np.ones(task.pool, bool)
        return state, Plan(every, measures["label"], np.ones(task.pool), self.epochs, self.steps)

    def _all_texts(self, batches: dict[str, Batch]) -> Batch:
        """The labeled rows, then the drawn ones, as a batch whose `mean` is over both."""
        part = self.labeled_batch_size / (self.labeled_batch_size + self.batch_size)
        labeled, drawn = batches["labeled"], batches["drawn"]
        return joined(
            labeled._replace(share=part * labeled.share),
            drawn._replace(share=(1 - part) * drawn.share),
        )


@options
class AugmentedConsistency(Consistency):
    """Also gets a noisy copy of each pool text, unless the user brings a paraphrase."""

    replace_rate: Fraction = 0.3

    def augment(self, texts: Iterable[Text], key: jax.Array) -> Iterable[Text]:
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        return replace_words(texts, self.replace_rate, rng)


def joined(*batches: Batch) -> Batch:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *batches)


def row_keys(key: jax.Array, batch: Batch) -> jax.Array:
    """A key for each row, which neither padding rows nor micro-batches change."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, batch.place)


def divergence(targets: jax.Array, logits: jax.Array) -> jax.Array:
    """`KL(targets || softmax(logits))`, with no gradient through the targets."""
    return optax.losses.kl_divergence(jax.nn.log_softmax(logits), jax.lax.stop_gradient(targets))
