"""Prints how many ways XLA splits each axis of the arrays around a stand-in for cuDNN's kernel."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np

from jaxst.models.attention import Attention
from jaxst.training.mesh import by_rows, make_mesh, shard_state
from tests.models.support import classifier, jit


def main():
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_compilation_cache", False)  # Only compiling shows the shardings.
    splits, reference = [], jax.nn.dot_product_attention

    def note(array):
        def record(sharding):
            splits.append(np.floor_divide(array.shape, sharding.shard_shape(array.shape)).tolist())

        jax.debug.inspect_array_sharding(array, callback=record)
        return array

    watched = jax.custom_vjp(note)
    watched.defvjp(lambda array: (note(array), None), lambda _, gradient: (note(gradient),))

    def kernel(*inputs, mask, implementation):
        return watched(reference(*map(watched, inputs), mask=note(mask)))

    arch = dataclasses.replace(classifier("sentence").architecture, hidden_size=192, num_heads=6)
    inputs = np.ones((4, 8, 192), jnp.bfloat16), np.ones((4, 8), np.int32)
    attention, mesh = Attention(arch, jnp.bfloat16, "cudnn"), make_mesh(jax.devices(), fsdp=4)
    params = jit(attention.init)(jax.random.key(0), *inputs, None, None)
    # Split by output, as a kernel is if that is its longer side.
    by_output = jax.NamedSharding(mesh, jax.P(None, "fsdp"))
    params = jax.tree.map(
        lambda p: jax.device_put(p, by_output) if p.ndim == 2 else p, shard_state(mesh, params)
    )
    jax.default_backend, jax.nn.dot_product_attention = lambda: "gpu", kernel

    def loss(params, inputs):
        return jnp.square(attention.apply(params, *inputs, None, None).astype(jnp.float32)).sum()

    jit(jax.grad(loss)).lower(params, jax.device_put(inputs, by_rows(mesh))).compile()
    print(json.dumps(splits))


if __name__ == "__main__":
    main()
