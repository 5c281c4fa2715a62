"""Temperature scaling, and estimating and applying a class prior."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

_LOG_SCALE_RANGE = 12.0
_BISECTIONS = 20
_BALANCING_STEPS = 30
# More steps go on to fit the model's mistakes: they drive the classes that it confuses to zero.
_EM_STEPS = 6
TINY = 1e-9


@jax.jit
def scale_for(logits: jax.Array, confidence: ArrayLike) -> jax.Array:
    """The factor on `logits` [n, classes] at which the mean top probability is `confidence`."""

    def halve(_: int, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = (low + high) / 2
        too_sure = jax.nn.softmax(jnp.exp(middle) * logits).max(axis=-1).mean() > confidence
        return jnp.where(too_sure, low, middle), jnp.where(too_sure, middle, high)

    reach = jnp.float32(_LOG_SCALE_RANGE)
    return jnp.exp(jax.lax.fori_loop(0, _BISECTIONS, halve, (-reach, reach))[0])


@jax.jit
def estimate_prior(probabilities: jax.Array, labels_per_class: jax.Array) -> jax.Array:
    """The classes' shares, from the probabilities of a model that takes them to be equal.

    EM (Saerens et al. 2002) finds the shares. A class's logarithmic share is then uncertain by
    about `1 / labels_per_class` in variance, so a spread that this explains is shrunk away.
    """

    def step(_: int, shares: jax.Array) -> jax.Array:
        return normalised(probabilities * shares + TINY).mean(axis=0)

    spread = jnp.log(jax.lax.fori_loop(0, _EM_STEPS, step, jnp.ones(probabilities.shape[1])))
    noise = jnp.mean(1 / labels_per_class)
    return jax.nn.softmax(spread * jnp.maximum(0, 1 - noise / (spread.var() + TINY)))


def balancing(probabilities: jax.Array, shares: jax.Array) -> jax.Array:
    """Factors [classes] under which the rows' mean is `shares`, by Sinkhorn's iteration."""

    def step(_: int, factors: jax.Array) -> jax.Array:
        factors = shares / (normalised(probabilities * factors).mean(axis=0) / factors + TINY)
        return factors / factors.max() + TINY

    return jax.lax.fori_loop(0, _BALANCING_STEPS, step, jnp.ones_like(shares))


def without_class_bias(logits: np.ndarray) -> np.ndarray:
    """Subtracts the logit that an entailment model gives each class regardless of the text.

    That bias is the class's median logit on the rows where another class wins. The mean over all
    rows would also penalise a class for being common.
    """
    winners = logits.argmax(axis=1)
    lost = [column[winners != c] for c, column in enumerate(logits.T)]
    baselines = [
        np.median(rows) if len(rows) else logits[:, c].min() for c, rows in enumerate(lost)
    ]
    return logits - np.array(baselines)


def normalised(masses: jax.Array) -> jax.Array:
    return masses / masses.sum(axis=-1, keepdims=True)
