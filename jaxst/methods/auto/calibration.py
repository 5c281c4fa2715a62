"""Making probabilities as sure as they should be, and classes as common."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

_LOG_SCALE_RANGE = 12.0
_BISECTIONS = 20
_BALANCING_STEPS = 30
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


def balancing(probabilities: jax.Array, shares: jax.Array) -> jax.Array:
    """Factors [classes] under which the rows' mean is `shares`, by Sinkhorn's iteration."""

    def step(_: int, factors: jax.Array) -> jax.Array:
        factors = shares / (normalised(probabilities * factors).mean(axis=0) / factors + TINY)
        return factors / factors.max() + TINY

    return jax.lax.fori_loop(0, _BALANCING_STEPS, step, jnp.ones_like(shares))


def normalised(masses: jax.Array) -> jax.Array:
    return masses / masses.sum(axis=-1, keepdims=True)
