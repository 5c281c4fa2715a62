"""Keeps the hosts of a run in agreement.

Hosts that differ by one bit in a fitted head would train diverging replicas, and hosts that differ
in a plan would wait for each other forever. So the hosts compare digests of their inputs, and all
adopt the leader's decisions. With one host, these functions do nothing.
"""

import hashlib
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from jaxst.errors import JaxstError
from jaxst.training import hosts

Tree = TypeVar("Tree")

_SECONDS_TO_APPEAR = 70  # An NFS client may remember for a minute that a file was missing.


def digest(array: Any) -> str:
    return hashlib.sha256(_as_bytes(array).data).hexdigest()[:16]


def require_equal(facts: Mapping[str, Any]) -> None:
    """Raises on every host unless all give the same JSON values. The keys name them to the user."""
    leader, *others = hosts.gather(dict(facts))
    for host, other in enumerate(others, start=1):
        for name in leader | other:
            if leader.get(name) != other.get(name):
                raise JaxstError(
                    f"The hosts disagree on {name}: host 0 has {leader.get(name)!r:.60}, and host "
                    f"{host} has {other.get(name)!r:.60}. Give every host the same command, the "
                    "same files in the same order, the same packages, and a shared --out."
                )


def require_shared(file: epath.Path) -> None:
    """Raises on every host unless all can see `file`, which the leader has written."""
    if jax.process_count() == 1:
        return
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(1)
    if not all(sees := hosts.gather(file.exists())):
        raise JaxstError(
            f"Host {sees.index(False)} cannot see what host 0 wrote in {file.parent}. Every host "
            "writes a part of each checkpoint, so --out must be a bucket or a shared file system."
        )


def from_leader(tree: Tree, name: str) -> Tree:
    """The leader's value of `tree`, which each host has computed by itself.

    Only the leaves whose digests differ are sent. An array that already spans the hosts is kept.
    `name` describes the tree in the error that is raised if its structure differs between hosts.
    """
    if jax.process_count() == 1:
        return tree
    paths, structure = jax.tree.flatten_with_path(tree)
    leaves = [leaf for _, leaf in paths]
    own = {i: np.asarray(leaf) for i, leaf in enumerate(leaves) if not _spans_hosts(leaf)}
    shapes = {
        f"{name}{jax.tree_util.keystr(paths[i][0])}": f"{leaf.dtype}{list(leaf.shape)}"
        for i, leaf in own.items()
    }
    require_equal(shapes)
    by_leaf = zip(*hosts.gather([digest(leaf) for leaf in own.values()]), strict=True)
    for (i, leaf), digests in zip(own.items(), by_leaf, strict=True):
        if len(set(digests)) > 1:
            # As bytes, because JAX would narrow 64-bit types.
            sent = np.array(multihost_utils.broadcast_one_to_all(_as_bytes(leaf)), np.uint8)
            value = sent.view(leaf.dtype).reshape(leaf.shape)
            leaves[i] = value.item() if isinstance(leaves[i], int | float) else value
    return jax.tree.unflatten(structure, leaves)


def _spans_hosts(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and not leaf.is_fully_addressable


def _as_bytes(array: Any) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
