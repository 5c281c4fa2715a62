"""First guesses for a robust fit, from random minimal subsets of the items."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxst.errors import JaxstError
from jaxst.kernels._arrays import PyTree, as_mask, check_count


def subset_starts(
    key: jax.Array,
    fit_fn: Callable[[jax.Array], PyTree],
    *,
    n: int,
    size: int,
    count: int,
    mask: ArrayLike | None = None,
) -> PyTree:
    """Fits `count` random subsets of the items, as RANSAC does, for `gnc_solve(starts=...)`.

    If a share `p` of the items are inliers, about `count * p**size` of the subsets hold no outlier.
    A degenerate subset may give a non-finite start, which `gnc_solve` ignores.

    Args:
        key: A PRNG key.
        fit_fn: Maps the indices `[size]` of distinct items to the parameters that fit them.
            The indices are traced, so the arrays that they index must be JAX arrays.
        n: The number of items, padding included.
        size: The items in a subset: the fewest that determine the parameters.
        count: The number of subsets.
        mask: False on padding, which is not drawn. With fewer than `size` other items, a subset
            repeats some of them.

    Returns:
        The fits, stacked on a leading axis of `count`. They have no gradient.

    Example:
        >>> points = jnp.array([1.0, 2.0, 4.0])
        >>> mean = lambda rows: points[rows].mean()
        >>> starts = subset_starts(jax.random.key(0), mean, n=3, size=2, count=20)
        >>> starts.shape, sorted(set(starts.tolist()))
        ((20,), [1.5, 2.5, 3.0])
    """
    for name, value in {"n": n, "size": size, "count": count}.items():
        check_count(name, value)
    if size > n:
        raise JaxstError(f"A subset of {size} items needs `n` of at least {size}, but it is {n}.")
    if mask is None:
        subsets = _distinct_integers(key, count, size, below=n)
    else:
        mask = as_mask("mask", mask, n, default=True)
        (unmasked,) = jnp.nonzero(mask, size=n)
        subsets = unmasked[_distinct_integers(key, count, size, below=mask.sum(dtype=jnp.int32))]
    return jax.lax.stop_gradient(jax.vmap(fit_fn)(subsets))


def _distinct_integers(key: jax.Array, count: int, size: int, below: ArrayLike) -> jax.Array:
    """`count` uniform subsets of `range(below)`, `[count, size]`, by Floyd's algorithm.

    It takes `size` random numbers for a subset, where a shuffle takes one for every item.
    """
    tops = jnp.maximum(jnp.arange(-size, 0, dtype=jnp.int32) + below, 0)
    draws = jax.random.randint(key, (size, count), 0, tops[:, None] + 1, jnp.int32)

    def add(i: jax.Array, chosen: jax.Array) -> jax.Array:
        taken = jnp.any(chosen == draws[i][None], axis=0)
        return chosen.at[i].set(jnp.where(taken, tops[i], draws[i]))

    return jax.lax.fori_loop(0, size, add, jnp.full_like(draws, -1)).T
