"""The device mesh, and the one rule that says where each array lives on it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxst.errors import JaxstError

Tree = TypeVar("Tree")

AXES = ("data", "fsdp")
# A float32 parameter, its gradient and Adam's two moments.
_BYTES_A_PARAMETER = 16
_STATE_BYTES_A_DEVICE = 2**31
_SMALLEST_SHARDED = 2**10


def mesh_shape(devices: int, fsdp: int | None, parameters: int) -> tuple[int, int]:
    """(data, fsdp). By default, state is split only until a device holds 2 GiB of it."""
    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    if fsdp is None:
        wanted = parameters * _BYTES_A_PARAMETER / _STATE_BYTES_A_DEVICE
        fsdp = next((n for n in divisors if n >= wanted), devices)
    if fsdp not in divisors:
        raise JaxstError(
            f"compute.fsdp is {fsdp}, which does not divide the {devices} device(s). "
            f"Set it to one of {divisors}, or leave it out."
        )
    return devices // fsdp, fsdp


def make_mesh(devices: Sequence[Any], fsdp: int | None = None, parameters: int = 0) -> Mesh:
    shape = mesh_shape(len(devices), fsdp, parameters)
    grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, axis_types=(AxisType.Auto,) * len(AXES))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Rows are spread over every device, along both mesh axes."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXES))


def state_shardings(mesh: Mesh, tree: Any) -> Any:
    """Splits each matrix along its longest divisible axis, and replicates the rest.

    The rule reads only shapes, so whatever is shaped like the parameters is sharded like them.
    """
    ways = mesh.shape["fsdp"]

    def sharding(leaf: Any) -> NamedSharding:
        shape = np.shape(leaf)
        divisible = [axis for axis, size in enumerate(shape) if size % ways == 0]
        if ways == 1 or len(shape) < 2 or math.prod(shape) < _SMALLEST_SHARDED or not divisible:
            return replicated(mesh)
        axis = max(divisible, key=shape.__getitem__)
        return NamedSharding(mesh, PartitionSpec(*[None] * axis, "fsdp"))

    return jax.tree.map(sharding, tree)


def shard_state(mesh: Mesh, tree: Tree) -> Tree:
    """Places `tree`, which every host holds alike, in buffers of its own that may be donated."""

    def place(leaf: Any, sharding: NamedSharding) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return jax.device_put(leaf, sharding).copy()
        host = np.asarray(leaf)
        host = host.astype(jax.dtypes.canonicalize_dtype(host.dtype), copy=False)
        return jax.make_array_from_callback(host.shape, sharding, lambda i: np.array(host[i]))

    return jax.tree.map(place, tree, state_shardings(mesh, tree))


def shard_rows(mesh: Mesh, build: Callable[[np.ndarray], Tree], rows: int, axis: int = 0) -> Tree:
    """A global batch of `rows` rows, for which each host builds only its own devices' rows."""
    owners = by_rows(mesh).addressable_devices_indices_map((rows,))
    shards = [jax.device_put(build(np.arange(rows)[i]), device) for device, i in owners.items()]

    def assemble(*parts: jax.Array) -> jax.Array:
        shape = (*parts[0].shape[:axis], rows, *parts[0].shape[axis + 1 :])
        return jax.make_array_from_single_device_arrays(shape, by_rows(mesh, axis), parts)

    return jax.tree.map(assemble, *shards)


def to_host(tree: Tree) -> Tree:
    """`tree` as whole NumPy arrays, on every host."""

    def fetch(leaf: Any) -> np.ndarray:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            assert isinstance(leaf.sharding, NamedSharding)
            leaf = jax.device_put(leaf, leaf.sharding.update(spec=PartitionSpec()))
        return np.array(leaf)

    return jax.tree.map(fetch, tree)
