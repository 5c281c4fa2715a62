"""Models each source of votes by its confusions, as Dawid and Skene (1979) do.

`votes` is `[rows, sources, classes]`. A row without a vote was perhaps not asked, so it is no
evidence. `beliefs` `[rows, classes]` are probabilities that the rows' own votes did not shape.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.labeler._arrays import TINY, mean
from jaxst.labeler.evidence import Evidence

# A source should be used only if it beats chance by this many standard errors.
SIGNIFICANT = 2.5
_LEAST_RELIABILITY, _MOST_RELIABILITY = 0.02, 0.85
# A source's reliability is the highest whose log-likelihood is within this of the best.
_PLAUSIBLE = 3.0
_LEAST_NOISE, _SCALES, _SHIFTS = 1e-3, (0.25, 4.0), 4


class Agreement(NamedTuple):
    """How each source's votes follow the beliefs, `[sources]`.

    Attributes:
        reliability: The share of its votes that follow the class and not chance.
        significance: By how many standard errors it beats chance.
    """

    reliability: jax.Array
    significance: jax.Array


def agreement(votes: jax.Array, beliefs: jax.Array, evidence: Evidence) -> Agreement:
    deviations = beliefs - mean(beliefs, evidence.is_row)
    excess = jnp.einsum("rsc,rc->rs", votes, deviations)
    slope = excess.sum(axis=0) / (jnp.sum(deviations**2, axis=1) @ votes.sum(axis=2) + 1e-6)
    rows = jnp.stack([evidence.is_row, evidence.is_trusted])
    overall, on_trusted = rows @ excess * jax.lax.rsqrt(rows @ excess**2 + TINY)
    # The beliefs learn a source's systematic mistakes, which only the trusted rows can refute.
    return Agreement(
        jnp.clip(_MOST_RELIABILITY * slope, _LEAST_RELIABILITY, _MOST_RELIABILITY),
        jnp.where(on_trusted < -SIGNIFICANT, on_trusted, jnp.maximum(overall, on_trusted)),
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
    is_voted, totals = asked.any(axis=1), votes.sum(axis=(0, 1)) + 1
    shares, reliabilities = totals / totals.sum(), 1 - jnp.geomspace(_LEAST_NOISE, 0.99, 32)

    def scaled(scale: jax.Array) -> jax.Array:
        """The logits at `scale`, shifted until the voted rows have the shares of their votes."""

        def shift(_: int, logits: jax.Array) -> jax.Array:
            return logits + jnp.log(shares / (mean(jax.nn.softmax(logits), is_voted) + 1e-6))

        return jax.lax.fori_loop(0, _SHIFTS, shift, scale * logits)

    def log_likelihoods(scale: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of the trusted labels, and of each source's votes at each reliability."""
        beliefs = jax.nn.softmax(scaled(scale))
        by_class = jnp.einsum("rsc,rc->rs", votes, labels + (1 - is_trusted) * beliefs)

        def of_votes(reliability: jax.Array) -> jax.Array:
            chances = reliability * by_class + (1 - reliability) * votes @ shares
            return jnp.sum(asked * jnp.log((chances + TINY) / (asked + TINY)), axis=0)

        return jnp.sum(labels * jnp.log(beliefs + 1e-2)), jax.lax.map(of_votes, reliabilities)

    # Flat beliefs about distinct clusters would explain any noise. The logits of Gaussian clusters
    # have a variance of twice their mean, and the scale may not fall far below that one.
    margins = -jnp.diff(jax.lax.top_k(logits, 2)[0])[:, 0]
    scales = 2 * margins.mean() / (margins.var() + TINY) * jnp.geomspace(*_SCALES, 16)
    of_labels, of_votes = jax.lax.map(log_likelihoods, scales)
    best = of_votes.max(axis=1, keepdims=True)
    profiles = (of_labels[:, None, None] + best.sum(2, keepdims=True) + of_votes - best).max(axis=0)
    taken = jnp.argmax(profiles >= profiles.max() - _PLAUSIBLE, axis=0)
    fits = of_labels + of_votes[:, taken, jnp.arange(len(taken))].sum(axis=1)
    logits, reliability = scaled(scales[fits.argmax()]), reliabilities[taken][:, None]
    odds = jnp.log1p(reliability / ((1 - reliability) * shares))
    return jax.nn.softmax(logits), jax.nn.softmax(logits + jnp.sum(votes * odds, axis=1))
