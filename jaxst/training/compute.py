"""The `compute` settings: precision, sharding and memory use on the devices."""

from typing import Literal

import jax.numpy as jnp
from jax.sharding import Mesh

from jaxst.common.options import Count, options
from jaxst.models import Architecture, Transformer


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

    def transformer(self, architecture: Architecture, mesh: Mesh) -> Transformer:
        """The Flax module for `architecture`, configured for the devices of `mesh`."""
        on_gpu = _platform(mesh) == "gpu"
        return Transformer(
            architecture,
            dtype=jnp.dtype(self.dtype),
            remat=self.remat,
            attention="cudnn" if on_gpu else "xla",
        )

    def pass_rows(self, mesh: Mesh, tokens_per_row: int) -> int:
        """The rows of an inference batch. A CPU gets few, so that the batch fits its cache."""
        tokens = self.pass_tokens or (2048 if _platform(mesh) == "cpu" else 16384)
        return max(1, tokens // tokens_per_row) * mesh.size


def _platform(mesh: Mesh) -> str:
    return mesh.devices.flat[0].platform
