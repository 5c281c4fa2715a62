"""A linear layer whose backward pass is fast on CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

_Pair = tuple[jax.Array, jax.Array]


@jax.custom_vjp
def _matmul(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    # XLA uses a CPU's bfloat16 instructions only for a product that is summed in float32.
    return jnp.matmul(inputs, kernel, preferred_element_type=jnp.float32).astype(inputs.dtype)


def _forward(inputs: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _Pair]:
    return _matmul(inputs, kernel), (inputs, kernel)


def _backward(saved: _Pair, cotangent: jax.Array) -> _Pair:
    inputs, kernel = saved
    # Without the barrier, XLA on CPU merges the transpose into a slower matrix product.
    transposed = jax.lax.platform_dependent(
        inputs.T, cpu=jax.lax.optimization_barrier, default=lambda x: x
    )
    return cotangent @ kernel.T, transposed @ cotangent


_matmul.defvjp(_forward, _backward)


class Dense(nn.Module):
    """A replacement for `nn.Dense` that has float32 parameters and computes in `dtype`."""

    features: int
    dtype: DTypeLike = jnp.float32
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        *batch, width = inputs.shape
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, self.features))
        # Flatten the batch axes, or the backward pass copies the cotangent and repeats its dropout.
        outputs = _matmul(inputs.reshape(-1, width).astype(self.dtype), kernel.astype(self.dtype))
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            outputs += bias.astype(self.dtype)[None]
        return outputs.reshape(*batch, self.features)
