"""Virtual adversarial training on the word vectors."""

import jax
import jax.numpy as jnp

from jaxst.common.options import Count, Positive, options
from jaxst.data.batches import Batch
from jaxst.methods.base import cross_entropy
from jaxst.methods.consistency import Consistency, divergence, row_keys
from jaxst.methods.records import State
from jaxst.training.model import Model
from jaxst.training.step import Metrics, Step

# The step of the finite difference, relative to a word vector's norm. In float32 the paper's 1e-6
# would be lost to rounding.
_XI = 0.1


@options
class Vat(Consistency):
    """VAT (Miyato et al. 2018).

    Penalises `KL(p(x) || p(x + r))`, where `r` is the step of length `epsilon` on a text's word
    vectors that changes its prediction most. Lengths are in units of that text's typical word
    vector, so that one `epsilon` suits every model.
    """

    epsilon: Positive = 0.3
    iterations: Count = 1

    def loss(
        self, model: Model, state: State, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]:
        labeled, texts = batches["labeled"], self._all_texts(batches)
        known = labeled.mean(cross_entropy(model(labeled, key).logits, labeled.labels))
        targets, push = self._attack(jax.lax.stop_gradient(model), texts, key)
        pushed = model.from_words(model.embed(texts) + push, texts, key).logits
        consistency = texts.mean(texts.weights * divergence(targets, pushed))
        return known + self.weight * consistency, {"consistency": consistency}

    def _attack(self, model: Model, batch: Batch, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Finds `p(x)` and `r`, by power iteration on the Hessian of the divergence.

        Every pass uses the same dropout mask, so that only the step changes the prediction.
        """
        words = model.embed(batch)
        targets = jax.nn.softmax(model.from_words(words, batch, key).logits)
        tokens = _text_sums(jnp.ones_like(words[..., :1]), batch)
        word_length = jnp.sqrt(_text_sums(jnp.square(words), batch) / jnp.maximum(tokens, 1))

        def change(push: jax.Array) -> jax.Array:
            logits = model.from_words(words + push, batch, key).logits
            return batch.mean(divergence(targets, logits))

        def iterate(_: int, direction: jax.Array) -> jax.Array:
            return _unit(jax.grad(change)(_XI * word_length * direction), batch)

        keys = row_keys(jax.random.split(key)[0], batch)
        noise = jax.vmap(lambda k: jax.random.normal(k, words.shape[1:]))(keys)
        direction = jax.lax.fori_loop(0, self.iterations, iterate, _unit(noise, batch))
        views = words.shape[1]  # Each hypothesis is an input, and gets `epsilon` on average.
        return targets, self.epsilon * views**0.5 * word_length * direction


def _text_sums(values: jax.Array, batch: Batch) -> jax.Array:
    """At each token, the sum of `values` over its whole text, and 0 in padding."""
    members = jax.nn.one_hot(batch.segments - 1, batch.index.shape[1])
    sums = jnp.sum(members * values.sum(axis=-1, keepdims=True), axis=(1, 2), keepdims=True)
    return jnp.sum(members * sums, axis=-1, keepdims=True)


def _unit(vectors: jax.Array, batch: Batch) -> jax.Array:
    """`vectors` with an L2 norm of 1 over each text, and 0 in padding."""

    def divided(vectors: jax.Array, norms: jax.Array) -> jax.Array:
        return vectors / jnp.where(norms > 0, norms, jnp.inf)

    # A confident text's gradient is so small that its square would be 0.
    vectors = divided(vectors, _text_sums(jnp.abs(vectors), batch))
    return divided(vectors, jnp.sqrt(_text_sums(jnp.square(vectors), batch)))
