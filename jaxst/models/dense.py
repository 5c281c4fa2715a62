"""A linear layer whose backward pass is fast on CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

_Pair = tuple[jax.Array, jax.Array]


def _product(axes: str, left: jax.Array, right: jax.Array) -> jax.Array:
    # XLA uses a CPU's bfloat16 instructions only for a product that is summed in float32.
    return jnp.einsum(axes, left, right, preferred_element_type=jnp.float32).astype(left.dtype)


def _materialized(x: jax.Array) -> jax.Array:
    """Copies `x` in row-major order, or XLA on CPU merges a transpose into a slower product."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)


@jax.custom_vjp
def _matmul(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return _product("ri,io->ro", inputs, kernel)


def _forward(inputs: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _Pair]:
    return _matmul(inputs, kernel), (inputs, kernel)


def _backward(saved: _Pair, cotangent: jax.Array) -> _Pair:
    inputs, kernel = saved
    transposed = jax.lax.platform_dependent(inputs.T, cpu=_materialized, default=lambda x: x)
    return _product("ro,io->ri", cotangent, kernel), _product("ir,ro->io", transposed, cotangent)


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
