"""Linear discriminant analysis on soft memberships: a step of EM for a Gaussian mixture."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler.geometry import Geometry

# Leaving a row out entirely would divide by zero in a class of one row.
_LEFT_OUT = 0.9
# Subtracting all of the class means' covariance could leave a singular matrix.
_SUBTRACTED = 0.85


def discriminant(geometry: Geometry, memberships: jax.Array, shrinkage: ArrayLike) -> jax.Array:
    """Returns logits `[rows, classes]` under equal priors, with each row left out of the means.

    The covariance within classes is the diagonal total minus that of the class means, so
    Woodbury's identity inverts it through a matrix of only `[classes, classes]`.

    Args:
        memberships: `[rows, classes]`, each row's weight in each class.
        shrinkage: The odds of a spherical covariance against the measured one.
    """
    features, variances = geometry.features, geometry.variances
    measured = 1 / (1 + shrinkage)
    precision = 1 / (measured * variances + (1 - measured) * variances.mean())
    masses = memberships.sum(axis=0) + 0.1
    means = memberships.T @ features / masses[:, None]
    between, products = (means * precision) @ means.T, features @ (means * precision).T

    # A row that stayed in its class's mean would confirm its own pseudo-label.
    lengths, own = (features**2 @ precision)[:, None], _LEFT_OUT * memberships
    products += own / (masses - own) * (products - lengths)
    # Noise lengthens a rare class's mean, which would push its boundary inwards.
    noise = jnp.sum(own * memberships * lengths, axis=0) / masses**2

    shares = _SUBTRACTED * measured * jnp.minimum(memberships, 1).sum(axis=0) / geometry.rows
    within = jnp.linalg.inv(jnp.eye(len(masses)) - shares[:, None] * between)
    return products @ within - (jnp.diag(between @ within) - noise) / 2
