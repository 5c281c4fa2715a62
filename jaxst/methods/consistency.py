"""What the consistency methods share: one round over the pool, whose loss makes its own targets."""

from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxst.common.options import Count, Fraction, NonNegative, options
from jaxst.data.batches import Batch
from jaxst.data.replacement import replace_words
from jaxst.data.templates import Text
from jaxst.methods.base import Method
from jaxst.methods.records import Needs, Plan, State, Survey, Task
from jaxst.training.seen import Measures


@options
class Consistency(Method):
    """Trains on the labels' loss plus `weight` times a term that needs no labels."""

    needs: ClassVar[Needs] = Needs(needs_labels=True)

    epochs: Count = 2
    steps: Count | None = None
    batch_size: Count = 32
    labeled_batch_size: Count = 8
    weight: NonNegative = 1.0

    def batch_sizes(self, task: Task) -> dict[str, int]:
        return {"drawn": self.batch_size, "labeled": self.labeled_batch_size}

    def survey(self, state: State, round: int) -> Survey | None:
        """Scores the pool only for the log, which counts the predicted classes."""
        return Survey() if round == 1 else None

    def plan(
        self, state: State, task: Task, round: int, measures: Measures, key: jax.Array
    ) -> tuple[State, Plan | None]:
        if round > 1:
            return state, None
        every = np.ones(task.pool, bool)
        return state, Plan(every, measures["label"], np.ones(task.pool), self.epochs, self.steps)

    def _all_texts(self, batches: dict[str, Batch]) -> Batch:
        """Joins the labeled and the drawn rows into one batch, whose `mean` is over both."""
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
    """Derives a key for each row that does not depend on padding rows or micro-batches."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, batch.place)


def divergence(targets: jax.Array, logits: jax.Array) -> jax.Array:
    """`KL(targets || softmax(logits))`, with no gradient through the targets."""
    return optax.losses.kl_divergence(jax.nn.log_softmax(logits), jax.lax.stop_gradient(targets))
