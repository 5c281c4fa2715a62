"""Dropout whose masks are a pure function of one seed for each row."""

import math

import jax
import jax.numpy as jnp
import numpy as np

Seeds = jax.Array | None  # uint32 `[rows]`, or None to turn dropout off.

_GOLDEN_RATIO = 0x9E3779B9


def _mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: an invertible hash in which each bit affects all the others."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def fold_in(seeds: Seeds, site: int) -> Seeds:
    """Derives each row's seed for the dropout numbered `site`, as `jax.random.fold_in` would."""
    offset = np.uint32((site + 1) * _GOLDEN_RATIO % 2**32)
    return None if seeds is None else _mix(_mix(seeds) + offset)


def dropout(x: jax.Array, rate: float, seeds: Seeds) -> jax.Array:
    """Zeroes a fraction `rate` of `x[row]`, chosen by `seeds[row]`, and scales up the rest."""
    if seeds is None or rate == 0:
        return x
    counters = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32) * np.uint32(_GOLDEN_RATIO)
    bits = _mix(seeds[:, None] + counters[None]).reshape(x.shape)
    return jnp.where(bits >= np.uint32(rate * 2**32), x / (1 - rate), 0)
