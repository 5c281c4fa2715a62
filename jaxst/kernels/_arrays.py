"""Conversions and shape checks for the arguments of every kernel."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jaxst.errors import JaxstError

PyTree = Any


def as_floats(*values: ArrayLike) -> list[jax.Array]:
    """Casts to one dtype: float64 if any value has it, otherwise float32."""
    arrays = [jnp.asarray(value) for value in values]
    # Python scalars follow the arrays, and decide only when there is nothing else.
    deciding = [array for array in arrays if not jax.typeof(array).weak_type] or arrays
    dtype = jnp.float64 if any(array.dtype == jnp.float64 for array in deciding) else jnp.float32
    return [array.astype(dtype) for array in arrays]


def as_mask(name: str, mask: ArrayLike | None, size: int, *, default: bool) -> jax.Array:
    """One boolean for each of `size` items, or `default` for all of them."""
    if mask is None:
        return jnp.full(size, default)
    mask = jnp.asarray(mask)
    if mask.shape != (size,) or mask.dtype != bool:
        raise JaxstError(
            f"`{name}` must be bool[{size}], one flag for each item, but it is "
            f"{mask.dtype}{list(mask.shape)}. Pass booleans, not indices or weights."
        )
    return mask


def replicated(array: jax.Array) -> jax.Array:
    """The whole array on each device, which a sort needs on a mesh with explicit axes."""
    mesh = jax.typeof(array).sharding.mesh
    if not mesh.explicit_axes:
        return array
    return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec()))


def check_axes(name: str, array: jax.Array | np.ndarray, *axes: str) -> None:
    """Raises unless `array` has one dimension for each of the named `axes`."""
    if array.ndim != len(axes):
        raise JaxstError(
            f"`{name}` must have shape [{', '.join(axes)}], but it has shape {list(array.shape)}. "
            "Reshape it, or use jax.vmap for a batch of problems."
        )


def check_elementwise(**arrays: jax.Array) -> None:
    """Raises unless all but the scalars share a shape: [n] with [n, 1] is a bug, not a grid."""
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    if len(set(shapes.values())) > 1:
        found = ", ".join(f"`{name}` has shape {list(shape)}" for name, shape in shapes.items())
        raise JaxstError(f"Shapes differ: {found}. Pass scalars, or arrays of one shape.")


def check_count(name: str, value: int) -> None:
    """Raises unless `value` can be the length of an axis."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise JaxstError(
            f"`{name}` must be an integer of at least 1, and static under jit, but it is {value}."
        )


def all_finite(tree: PyTree) -> jax.Array:
    """Whether no leaf holds a NaN or an infinity."""
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))


def tree_where(condition: ArrayLike, if_true: PyTree, if_false: PyTree) -> PyTree:
    """One of two pytrees of the same layout, by a scalar `condition`."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def cast_like(tree: PyTree, model: PyTree) -> PyTree:
    """`tree` with the dtypes of `model`."""
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf).astype(like.dtype), tree, model)
