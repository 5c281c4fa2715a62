"""Models each source of votes by its confusions, as Dawid and Skene (1979) do.

`votes` is `[rows, sources, classes]`. A row without a vote was perhaps not asked, so it is no
evidence. `beliefs` `[rows, classes]` are probabilities that the rows' own votes did not shape.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler._arrays import TINY, mean

_LEAST_RELIABILITY, _MOST_RELIABILITY = 0.02, 0.85
# A source's reliability is the highest whose log-likelihood is within this of the best.
_PLAUSIBLE = 3.0
_LEAST_NOISE = 1e-3


class Agreement(NamedTuple):
    """How each source's votes follow the beliefs, `[sources]`.

    Attributes:
        reliability: The share of its votes that follow the class and not chance.
        significance: By how many standard errors it beats chance.
    """

    reliability: jax.Array
    significance: jax.Array


def agreement(votes: jax.Array, beliefs: jax.Array, is_row: jax.Array) -> Agreement:
    deviations = beliefs - mean(beliefs, is_row)
    excess = jnp.einsum("rsc,rc->rs", votes, deviations)
    slope = excess.sum(axis=0) / (jnp.sum(deviations**2, axis=1) @ votes.sum(axis=2) + 1e-6)
    return Agreement(
        jnp.clip(_MOST_RELIABILITY * slope, _LEAST_RELIABILITY, _MOST_RELIABILITY),
        excess.sum(axis=0) * jax.lax.rsqrt(jnp.sum(excess**2, axis=0) + TINY),
    )


def log_likelihood(
    votes: jax.Array, reliability: jax.Array, memberships: jax.Array, prior_rows: ArrayLike
) -> jax.Array:
    """The log-probability of each row's votes under each class, `[rows, classes]`.

    The rates of each vote are counted against `memberships` `[rows, classes]`, and drawn towards
    those of a source of that `reliability` as if by `prior_rows` rows a class. They include the
    rows without a vote, so a rule that only ever votes for one class is informative.
    """
    rows, _, classes = votes.shape
    usual = mean(votes, memberships.sum(axis=1))
    right = (reliability * usual.sum(axis=1))[:, None] * jnp.eye(classes)[:, None, :]
    expected = (right + (1 - reliability)[:, None] * usual).reshape(classes, -1)
    votes = votes.reshape(rows, -1)
    counted, totals = memberships.T @ votes, memberships.sum(axis=0)[:, None]
    return votes @ jnp.log((counted + prior_rows * expected) / (totals + prior_rows) + 1e-6).T


@jax.jit
def weigh_votes(
    votes: jax.Array, logits: jax.Array, labels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns each row's probabilities before and after its votes, to tell which votes are wrong.

    A vote is right, or else drawn from the classes' shares. The scale of `logits` and each
    source's reliability are fitted together: a source is noisy only as far as it disagrees with
    the surest rows too, or with the trusted `labels` `[rows, classes]`, which are 0 on other rows.
    So a source that is better than the model is not overruled.
    """
    is_trusted, asked = labels.sum(axis=1, keepdims=True), votes.sum(axis=2)
    shares = mean(jax.nn.softmax(logits), jnp.ones(len(logits))) + 1e-4
    by_chance = votes @ shares
    reliabilities = 1 - jnp.geomspace(_LEAST_NOISE, 0.99, 32)

    def profile(scale: jax.Array) -> tuple[jax.Array, jax.Array]:
        beliefs = jax.nn.softmax(scale * logits)
        by_class = jnp.einsum("rsc,rc->rs", votes, labels + (1 - is_trusted) * beliefs)

        def of_votes(r: jax.Array) -> jax.Array:
            chances = (r * by_class + (1 - r) * by_chance + TINY) / (asked + TINY)
            return jnp.sum(asked * jnp.log(chances), axis=0)

        fits = jax.lax.map(of_votes, reliabilities)
        best = fits.max(axis=0)
        total = best.sum() + jnp.sum(labels * jnp.log(beliefs + 1e-2))
        return total, total + fits - best

    scales = jnp.geomspace(0.1, 10, 21)
    totals, fits = jax.lax.map(profile, scales)
    is_plausible = fits.max(axis=0) >= totals.max() - _PLAUSIBLE
    reliability = reliabilities[is_plausible.argmax(axis=0)][:, None]
    # The scale must suit the reliabilities that were taken, and not the likeliest ones.
    taken = jnp.take_along_axis(fits, is_plausible.argmax(axis=0)[None, None], axis=1)[:, 0]
    scale = scales[jnp.argmax(totals + jnp.sum(taken - totals[:, None], axis=1))]
    odds = jnp.log1p(reliability / ((1 - reliability) * shares))
    return jax.nn.softmax(scale * logits), jax.nn.softmax(scale * logits + jnp.sum(votes * odds, 1))
