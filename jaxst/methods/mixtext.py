"""Interpolation of hidden states and of labels."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxst.common.options import Fraction, NonNegative, Positive, options
from jaxst.data.batches import Batch
from jaxst.data.packing import EMPTY
from jaxst.methods.consistency import AugmentedConsistency, divergence, joined, row_keys
from jaxst.methods.records import Needs, State
from jaxst.training.model import Model
from jaxst.training.step import Metrics, Step

# The paper mixes after these of BERT-base's twelve layers.
_TWELFTHS = (7, 9, 12)


@options
class MixText(AugmentedConsistency):
    """MixText (Chen et al. 2020).

    A pool text and its augmented copy share a guessed label: the text's prediction, sharpened.
    Each text of a step, labeled or not, is then mixed with another at a random layer, and is
    trained towards the same mixture of their labels.
    """

    needs: ClassVar[Needs] = Needs(needs_labels=True, packable=False, mixes_rows=True)

    alpha: Positive = 0.75
    temperature: Positive = 0.5
    # Tuned for the default round, which is far shorter than the authors'.
    weight: NonNegative = 10.0
    replace_rate: Fraction = 0.1
    align: bool = False

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        share_key, layer_key, partner_key, dropout_key = jax.random.split(key, 4)
        labeled, drawn, copy = batches["labeled"], batches["drawn"], batches["augmented"]
        guess = jax.lax.stop_gradient(model)(drawn).logits
        guessed = jax.nn.softmax(
            (aligned(guess, drawn) if self.align else guess) / self.temperature
        )
        given = jax.nn.one_hot(labeled.labels, guessed.shape[-1])
        texts, targets = joined(labeled, drawn, copy), jnp.concatenate([given, guessed, guessed])

        lam = jax.random.beta(share_key, self.alpha, self.alpha)
        lam = jnp.maximum(lam, 1 - lam)
        layer = jax.random.choice(layer_key, jnp.array(mixing_layers(model.num_layers)))
        partners = pick_partners(partner_key, texts)
        logits = mixed_logits(model, texts, partners, lam, layer, dropout_key)
        gaps = texts.weights * divergence(lam * targets + (1 - lam) * targets[partners], logits)

        on_labeled, on_pool = jnp.split(gaps, [len(labeled.index)])
        consistency = joined(drawn, copy).mean(on_pool) / 2
        loss = labeled.mean(on_labeled) + step.progress * self.weight * consistency
        return loss, {"consistency": consistency}


def aligned(logits: jax.Array, batch: Batch) -> jax.Array:
    """Divides each class's probability by its mean over the batch, which evens out the shares.

    This is distribution alignment (Berthelot et al. 2020), towards equal classes.
    """
    shares = jax.vmap(batch.mean, in_axes=-1)(jax.nn.softmax(logits))
    return logits - jnp.log(shares + 1e-9)


def mixing_layers(depth: int) -> list[int]:
    """The paper's layers, at the same relative heights in a model of any depth."""
    return sorted({max(1, twelfths * depth // 12) for twelfths in _TWELFTHS})


def pick_partners(key: jax.Array, batch: Batch) -> jax.Array:
    """Pairs each row with the next one in a random cycle through the rows that hold a text."""
    present = batch.index[:, 0] != EMPTY
    draws = jax.vmap(jax.random.uniform)(row_keys(key, batch))
    order = jnp.argsort(jnp.where(present, draws, jnp.inf))
    return order[(jnp.argsort(order) + 1) % jnp.maximum(present.sum(), 1)]


def mixed_logits(
    model: Model,
    batch: Batch,
    partners: jax.Array,
    lam: jax.Array,
    layer: jax.Array,
    key: jax.Array,
) -> jax.Array:
    """The logits when the states after `layer` become `lam * own + (1 - lam) * partner's`.

    `layer` may be traced, because every candidate layer mixes: all but one with a share of 0.
    """
    hidden, start = model.prepare(model.embed(batch), batch, key), 0
    for stop in mixing_layers(model.num_layers):
        hidden, start = model.layers(hidden, batch, key, start, stop), stop
        share = jnp.where(layer == stop, 1 - lam, 0).astype(hidden.dtype)
        hidden += share * (_stretched(hidden, batch, partners) - hidden)
    return model.head(model.pool(hidden, batch, key), batch, key).logits


def _stretched(hidden: jax.Array, batch: Batch, partners: jax.Array) -> jax.Array:
    """Resamples each partner's states to the row's own length, so that no padding is mixed in."""
    lengths = jnp.maximum(jnp.sum(batch.segments > 0, axis=-1, keepdims=True), 1)
    places = batch.positions * lengths[partners] // lengths
    return jnp.take_along_axis(hidden[partners], places[..., None], axis=2)
