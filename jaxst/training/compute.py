"""The `compute` settings: precision, sharding and memory use on the devices."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxst.common.options import Count, options
from jaxst.data.packing import RowShape, buckets, row_shape
from jaxst.models import Architecture, Transformer

_CUDNN_CAPABILITY = 8  # Ampere. cuDNN has no fused attention for older GPUs.
# A CPU compiles a small encoder in the time that it takes to read this many tokens.
_TOKENS_PER_COMPILATION = 6000


@options
class ComputeConfig:
    """How the devices do the work. See docs/settings.md for each field."""

    dtype: Literal["float32", "bfloat16"] = "float32"
    fsdp: Count | None = None
    accumulation: Count = 1
    remat: bool = False
    packing: bool = True
    pass_tokens: Count | None = None
    distributed: bool = False
    attention: Literal["auto", "xla"] = "auto"
    asynchronous: bool | None = None

    def transformer(self, architecture: Architecture, mesh: Mesh) -> Transformer:
        """The Flax module for `architecture`, configured for the devices of `mesh`."""
        fused = self.attention == "auto" and all(map(has_cudnn_attention, mesh.devices.flat))
        return Transformer(
            architecture,
            dtype=jnp.dtype(self.dtype),
            remat=self.remat,
            attention="cudnn" if fused else "xla",
        )

    def pass_shapes(self, mesh: Mesh, lengths: np.ndarray) -> tuple[RowShape, ...]:
        """The rows of an inference pass over texts of these `lengths`, from short to long."""
        if self.packing and _platform(mesh) == "cpu":
            return buckets(lengths, _TOKENS_PER_COMPILATION)
        return (row_shape(lengths, self.packing),)

    def pass_rows(self, mesh: Mesh, tokens_per_row: int) -> int:
        """The rows of an inference batch. A CPU gets few, so that the batch fits its cache."""
        tokens = self.pass_tokens or (1024 if _platform(mesh) == "cpu" else 16384)
        return max(1, tokens // tokens_per_row) * mesh.size

    def runs_ahead(self, mesh: Mesh) -> bool:
        """Whether the host goes on without waiting for a step's metrics or for a checkpoint.

        By default a CPU waits, since the host's work would compete with the step for its cores.
        """
        return _platform(mesh) != "cpu" if self.asynchronous is None else self.asynchronous


def has_cudnn_attention(device: jax.Device) -> bool:
    # NVIDIA's GPUs give a version such as "9.0", and AMD's a name such as "gfx942".
    major = device.compute_capability.partition(".")[0] if device.platform == "gpu" else ""
    return major.isdigit() and int(major) >= _CUDNN_CAPABILITY


def product_precision(mesh: Mesh, dtype: DTypeLike = jnp.float32) -> AbstractContextManager[object]:
    """Within the block, matrix products on the devices of `mesh` are as precise as `dtype`.

    By default, recent GPUs round the inputs of a float32 product to TF32, and TPUs to bfloat16.
    In float32, a precision that the program chose through JAX's own setting is kept.
    """
    if _platform(mesh) == "cpu":
        return nullcontext()
    precision = jax.config.values["jax_default_matmul_precision"] or "highest"
    return jax.default_matmul_precision(precision if dtype == jnp.float32 else None)


def _platform(mesh: Mesh) -> str:
    return mesh.devices.flat[0].platform
