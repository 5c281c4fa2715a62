"""Derivatives of a fixed point, by the implicit function theorem."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import gmres

from jaxst.kernels._arrays import PyTree

# Up to this many parameters, forming the Jacobian is cheap, and exact where GMRES may stall.
_MAX_DENSE = 256

_Linear = Callable[[jax.Array], jax.Array]
_Some = dict[int, jax.Array]  # Some items of a list, by position.


def without_derivative(compute: Callable[[], PyTree]) -> PyTree:
    """`compute()`, with all that it closes over held constant, so that it is never linearised."""
    explicit, data = _hoist_tracers(compute)
    return explicit(jax.lax.stop_gradient(data))


def as_fixed_point(step: Callable[[PyTree], PyTree], point: PyTree) -> PyTree:
    """`point`, with the derivative that follows from `point = step(point)`.

    For any `data` that `step` closes over::

        d point = inverse(I - d step / d point) @ (d step / d data) @ d data

    `lax.custom_root` would do, but it linearises `step` even when no derivative is asked for, and
    so refuses a solver that has none, such as a callback to SciPy.
    """
    leaves, layout = jax.tree.flatten(point)
    floats = {i: x for i, x in enumerate(leaves) if jnp.issubdtype(x.dtype, jnp.inexact)}

    def rebuild(floats: _Some) -> PyTree:
        return jax.tree.unflatten(layout, _replaced(leaves, floats))

    def step_floats(floats: _Some) -> _Some:
        moved = jax.tree.leaves(step(rebuild(floats)))
        return {i: moved[i] for i in floats}

    explicit, data = _hoist_tracers(step_floats, floats)

    @jax.custom_jvp
    def fixed_point(data: list[jax.Array], floats: _Some) -> _Some:
        return floats

    def derivative(primals: tuple, tangents: tuple) -> tuple[_Some, _Some]:
        data, root = primals[0], fixed_point(*primals)
        changes = {i: t for i, t in enumerate(tangents[0]) if not isinstance(t, SymbolicZero)}
        changing = {i: data[i] for i in changes}
        _, direct = jax.jvp(lambda d: explicit(_replaced(data, d), root), [changing], [changes])
        _, feedback = jax.linearize(lambda floats: explicit(data, floats), root)
        return root, _solve_with_feedback(feedback, direct)

    fixed_point.defjvp(derivative, symbolic_zeros=True)
    return rebuild(fixed_point(data, floats))


def with_derivative_of(source: jax.Array, value: jax.Array) -> jax.Array:
    """`value`, with the derivative of `source`, which must be finite."""
    return value + (source - jax.lax.stop_gradient(source))


def _hoist_tracers(function: Callable, *examples: PyTree) -> tuple[Callable, list[jax.Array]]:
    """`function` with the tracers that it closes over as its first argument, and those tracers."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    places = [i for i, x in enumerate(traced.consts) if isinstance(x, jax.core.Tracer)]
    # `explicit` outlives the trace, so it must not hold on to the tracers.
    jaxpr, constants = traced.jaxpr, _replaced(traced.consts, dict.fromkeys(places))

    def explicit(data: list[jax.Array], *arguments: PyTree) -> PyTree:
        closure = _replaced(constants, dict(zip(places, data, strict=True)))
        outputs = jax.core.eval_jaxpr(jaxpr, closure, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return explicit, [traced.consts[i] for i in places]


def _replaced(items: Sequence, changes: dict) -> list:
    return [changes.get(i, item) for i, item in enumerate(items)]


def _solve_with_feedback(feedback: Callable[[PyTree], PyTree], direct: PyTree) -> PyTree:
    """The `change` for which `change = direct + feedback(change)`, with a linear `feedback`."""
    flat, unravel = ravel_pytree(direct)

    def matvec(vector: jax.Array) -> jax.Array:
        return vector - ravel_pytree(feedback(unravel(vector)))[0]

    if flat.size > _MAX_DENSE:
        return unravel(jax.lax.custom_linear_solve(matvec, flat, _by_gmres, _by_gmres))
    matrix = jax.vmap(matvec, out_axes=1)(jnp.eye(flat.size, dtype=flat.dtype))
    # A parameter that `step` passes through has a row of zeros. A 1 there holds it constant.
    matrix += jnp.diag(jnp.all(matrix == 0, axis=1).astype(flat.dtype))
    return unravel(jnp.linalg.solve(matrix, flat))


def _by_gmres(matvec: _Linear, target: jax.Array) -> jax.Array:
    # GMRES takes a vector below machine epsilon for 0, so it gets one of unit size.
    unit = jnp.maximum(jnp.max(jnp.abs(target)), jnp.finfo(target.dtype).tiny).astype(target.dtype)
    tol = 100 * float(jnp.finfo(target.dtype).eps)
    return unit * gmres(matvec, target / unit, tol=tol, maxiter=50, solve_method="incremental")[0]
