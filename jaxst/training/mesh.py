"""The device mesh, and how batches and state are sharded over it."""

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
_BYTES_PER_PARAMETER = 16
_STATE_BYTES_PER_DEVICE = 2**31
_SMALLEST_SHARDED = 2**10


def mesh_shape(devices: int, fsdp: int | None, parameters: int) -> tuple[int, int]:
    """The sizes of the `data` and `fsdp` axes.

    By default `fsdp` is the smallest size that leaves each device at most 2 GiB of train state.
    """
    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    if fsdp is None:
        wanted = parameters * _BYTES_PER_PARAMETER / _STATE_BYTES_PER_DEVICE
        fsdp = next((n for n in divisors if n >= wanted), devices)
    if fsdp not in divisors:
        raise JaxstError(
            f"compute.fsdp is {fsdp}, which does not divide the {devices} device(s). "
            f"Set it to one of {divisors}, or leave it out."
        )
    return devices // fsdp, fsdp


def make_mesh(devices: Sequence[jax.Device], fsdp: int | None = None, parameters: int = 0) -> Mesh:
    """A mesh over `devices` for a model with that many `parameters`."""
    shape = mesh_shape(len(devices), fsdp, parameters)
    grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, axis_types=(AxisType.Auto,) * len(AXES))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """The sharding of a batch: `axis` is split over every device, along both mesh axes."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXES))


def state_shardings(mesh: Mesh, tree: Any) -> Any:
    """Shards each matrix over `fsdp` along its longest divisible axis, and replicates the rest.

    Only shapes matter, so Adam's moments and any copy of the parameters are sharded like them.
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
    """Copies `tree`, which must be equal on every host, into new device buffers, safe to donate."""

    def place(leaf: Any, sharding: NamedSharding) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return jax.device_put(leaf, sharding).copy()
        host = np.asarray(leaf)
        host = host.astype(jax.dtypes.canonicalize_dtype(host.dtype), copy=False)
        return jax.make_array_from_callback(host.shape, sharding, lambda i: np.array(host[i]))

    return jax.tree.map(place, tree, state_shardings(mesh, tree))


def shard_rows(mesh: Mesh, build: Callable[[np.ndarray], Tree], rows: int, axis: int = 0) -> Tree:
    """Assembles a global batch of `rows` rows. Each host builds only its own devices' rows.

    `build` maps row numbers to a pytree of NumPy arrays that have those rows along `axis`.
    """
    owners = by_rows(mesh).addressable_devices_indices_map((rows,))
    shards = [jax.device_put(build(np.arange(rows)[i]), device) for device, i in owners.items()]

    def assemble(*parts: jax.Array) -> jax.Array:
        shape = (*parts[0].shape[:axis], rows, *parts[0].shape[axis + 1 :])
        return jax.make_array_from_single_device_arrays(shape, by_rows(mesh, axis), parts)

    return jax.tree.map(assemble, *shards)


def to_host(tree: Tree) -> Tree:
    """Gathers `tree` into NumPy arrays. With several hosts, all of them must call this."""

    def fetch(leaf: Any) -> np.ndarray:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            assert isinstance(leaf.sharding, NamedSharding)
            leaf = jax.device_put(leaf, leaf.sharding.update(spec=PartitionSpec()))
        return np.array(leaf)

    return jax.tree.map(fetch, tree)
