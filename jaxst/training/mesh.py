"""The device mesh, and how batches and state are sharded over it."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxst.errors import JaxstError

Tree = TypeVar("Tree")
Shape = tuple[int, ...]

AXES = ("data", "fsdp")
# A float32 parameter, its gradient and Adam's two moments.
_BYTES_PER_PARAMETER = 16
_STATE_BYTES_PER_DEVICE = 2**31
_SMALLEST_SHARDED = 2**10


def mesh_shape(devices: int, fsdp: int | None, shapes: Sequence[Shape]) -> tuple[int, int]:
    """The sizes of the `data` and `fsdp` axes, for parameters of these `shapes`.

    By default `fsdp` is the smallest size that leaves each device at most 2 GiB of train state,
    or else the size that leaves the least. A size splits only the matrices that it divides.
    """

    def state_bytes(ways: int) -> int:
        kept = (math.prod(s) // (1 if _split_axis(s, ways) is None else ways) for s in shapes)
        return _BYTES_PER_PARAMETER * sum(kept)

    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    best = min(divisors, key=lambda ways: max(state_bytes(ways), _STATE_BYTES_PER_DEVICE))
    fsdp = fsdp or best
    if fsdp not in divisors:
        raise JaxstError(
            f"compute.fsdp is {fsdp}, which does not divide the {devices} device(s). "
            f"Set it to one of {divisors}, or leave it out."
        )
    whole = sum(math.prod(shape) for shape in shapes if _split_axis(shape, fsdp) is None)
    if fsdp > 1 and whole > (total := sum(map(math.prod, shapes))) / 2:
        warnings.warn(
            f"The parameters are split {fsdp} ways, which does not divide the sizes of "
            f"{whole / total:.0%} of them, so every device holds those whole. If memory is short, "
            "use an even number of devices, and a power of 2 for compute.fsdp.",
            stacklevel=2,
        )
    return devices // fsdp, fsdp


def make_mesh(devices: Sequence[jax.Device], fsdp: int | None = None, params: Any = ()) -> Mesh:
    """A mesh over `devices` for a model with the parameters `params`."""
    shape = mesh_shape(len(devices), fsdp, [leaf.shape for leaf in jax.tree.leaves(params)])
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

    def sharding(leaf: Any) -> NamedSharding:
        axis = _split_axis(np.shape(leaf), mesh.shape["fsdp"])
        if axis is None:
            return replicated(mesh)
        return NamedSharding(mesh, PartitionSpec(*[None] * axis, "fsdp"))

    return jax.tree.map(sharding, tree)


def _split_axis(shape: Shape, ways: int) -> int | None:
    if ways == 1 or len(shape) < 2 or math.prod(shape) < _SMALLEST_SHARDED:
        return None
    divisible = [axis for axis, size in enumerate(shape) if size % ways == 0]
    return max(divisible, key=shape.__getitem__, default=None)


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
    built = build(np.concatenate([np.arange(rows)[index] for index in owners.values()]))
    sharding, each = by_rows(mesh, axis), rows // mesh.size
    parts = [(*[slice(None)] * axis, slice(i * each, (i + 1) * each)) for i in range(len(owners))]

    def place(leaf: np.ndarray) -> jax.Array:
        shape = (*leaf.shape[:axis], rows, *leaf.shape[axis + 1 :])
        shards = jax.device_put([leaf[part] for part in parts], list(owners))
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    return jax.tree.map(place, built)


def start_fetching(tree: Tree) -> Tree:
    """Starts to copy `tree` to the host, without waiting. Pass the result to `to_host` later."""
    return jax.copy_to_host_async(jax.tree.map(_readable, tree))


def to_host(tree: Tree) -> Tree:
    """Gathers `tree` into NumPy arrays. With several hosts, all of them must call this."""
    return jax.tree.map(lambda leaf: np.array(_readable(leaf)), tree)


def _readable(leaf: Any) -> Any:
    """Replicates an array of which other hosts hold parts."""
    if isinstance(leaf, jax.Array) and not (leaf.is_fully_addressable or leaf.is_fully_replicated):
        assert isinstance(leaf.sharding, NamedSharding)
        return jax.device_put(leaf, leaf.sharding.update(spec=PartitionSpec()))
    return leaf
