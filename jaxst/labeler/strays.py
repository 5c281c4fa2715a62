"""Finds strays: the pool rows that belong to no known class.

Strays have nothing in common, so no cluster is fitted to them. Each row gets a closeness to its
nearest class. The labeled rows, each with its own label hidden, show how close a row of a known
class is, and the pool's excess of distant rows is the strays' share (Storey 2002).
"""

import jax
import jax.numpy as jnp

from jaxst.labeler._arrays import IMPOSSIBLE, TINY, mean
from jaxst.labeler.constants import Constants
from jaxst.labeler.evidence import Evidence
from jaxst.labeler.geometry import Geometry
from jaxst.labeler.guess import given_labels

# A row among few others is far from its class anyway, so part of its isolation is forgiven.
_ISOLATION_WEIGHT = 0.25
# A class's closeness, and the spread of all closenesses, are shrunk as if by this many rows.
_PRIOR_ROWS = 3.0
# Without a none class nobody expects strays, so their excess must reach this many standard errors.
_ERRORS_IF_UNNAMED = 2.0
_MOST_STRAYS = 0.9
# Without references, a none class gets the rows that lie this many standard deviations out.
_GUESSED_LIMIT = 1.1


def find_strays(
    constants: Constants, geometry: Geometry, evidence: Evidence, guess: jax.Array
) -> jax.Array:
    """Returns the log-odds `[rows]` that each row is a stray.

    `guess` holds the rows' probabilities, which place only the classes that have no labels.
    """
    is_named, pool = evidence.is_none.any(), evidence.is_pool
    labels, is_voted = given_labels(evidence)
    closeness, nearest = _closeness(geometry, labels + 1e-4 * pool[:, None] * guess)
    can_be_left_out = (labels.sum(axis=0) > 1) * (1 - evidence.is_none)
    references = (evidence.is_sample + is_named * is_voted) * (labels @ can_be_left_out)
    count = references.sum()

    # Some classes are looser than others, so closeness is measured from the class's usual one.
    excess = references * (closeness - mean(closeness, references))
    totals, counts = (nearest @ (values @ nearest) - values for values in (excess, references))
    closeness -= totals / (counts + _PRIOR_ROWS)
    # Without references, the pool stands in for them.
    centre = mean(closeness, references + 1e-3 * pool / (pool.sum() + TINY))
    spreads = references + _PRIOR_ROWS * pool / (pool.sum() + TINY)
    closeness = (closeness - centre) * jax.lax.rsqrt(
        mean((closeness - centre) ** 2, spreads) + TINY
    )

    # Half of the known rows lie closer than the references' mean, and hardly any stray does.
    known = 2 * mean(jax.nn.sigmoid(3 * closeness), pool)
    errors = (1 - known) * jnp.sqrt(count + TINY) / jnp.maximum(known, 0.1)
    needed = jnp.where(is_named, constants.stray_errors, _ERRORS_IF_UNNAMED)
    share = jnp.maximum(1 - known, 0) * jax.nn.sigmoid(2 * (errors - needed)) * (count > 0)
    # A none class without examples gets some rows anyway, since new texts may be strays.
    is_empty = is_named & (labels.sum(axis=0) @ evidence.is_none == 0)
    share += is_empty * constants.least_none_share
    share = jnp.clip(share, 1e-5, _MOST_STRAYS)

    distance = constants.stray_distance
    logits = jnp.log(share / (1 - share)) - distance * (closeness + distance / 2)
    logits = jnp.where(is_empty & (count == 0), -distance * (closeness + _GUESSED_LIMIT), logits)
    # This multiplies the probabilities by `has_strays`.
    logits += jnp.log(evidence.has_strays) - jax.nn.softplus(
        logits + jnp.log1p(-evidence.has_strays)
    )
    return jnp.where(evidence.has_strays * (1 - evidence.is_trusted), logits, IMPOSSIBLE)


def _closeness(geometry: Geometry, memberships: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Minus the log of each row's square distance from its nearest class, and that class's mask."""
    rows, masses = geometry.smoothed, memberships.sum(axis=0)
    means = memberships.T @ rows / (masses[:, None] + TINY)
    squares = jnp.sum(rows**2, axis=1)[:, None] - 2 * rows @ means.T + jnp.sum(means**2, axis=1)
    # A mean of few rows is far from new rows, and near to its own. This takes both effects out.
    squares *= jnp.where(masses >= 1, masses / jnp.maximum(masses + 1 - 2 * memberships, 1), 1)
    distances = jnp.where(masses > 0, jnp.log(jnp.maximum(squares, 1e-4)), -IMPOSSIBLE)
    nearest = jax.nn.one_hot(distances.argmin(axis=1), len(masses))
    return _ISOLATION_WEIGHT * geometry.isolation - distances.min(axis=1), nearest
