"""Where the time of a training step and of a pool batch goes.

    python scripts/profile_step.py SPLIT sentence-transformers/all-MiniLM-L6-v2

XLA overlaps and fuses operations, which blurs a trace. So each part is timed alone, at the real
shapes and in turns with the whole, and what they leave over is the rest.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxst.methods import Plan, SelfTraining, Step
from jaxst.models import Architecture
from jaxst.models.attention import _softmax_average
from jaxst.models.dense import Dense
from jaxst.runs.pipeline import dry_run
from jaxst.training import allocator
from jaxst.training.passes import pass_step
from jaxst.training.step import new_state, train_step

REPEATS = 9


class DenseOnly(nn.Module):
    """Every layer's six matrix products, and nothing else."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, wide = self.architecture.hidden_size, self.architecture.intermediate_size
        for _ in range(self.architecture.num_layers):
            for features in (width, width, width, width, wide, width):
                x = Dense(features, use_bias=False)(x)
        return x


def attention_only(architecture: Architecture, x: jax.Array, seeds: jax.Array | None) -> jax.Array:
    rows, length, _ = x.shape
    mask = jnp.broadcast_to(jnp.tri(length, dtype=bool), (rows, 1, length, length))
    x = x.reshape(rows, length, architecture.num_heads, -1).swapaxes(1, 2)
    for layer in range(architecture.num_layers):
        own = None if seeds is None else seeds + layer
        x = _softmax_average(0.01 * x @ x.mT, x, mask, architecture.attention_dropout, own)
    return x


def shares(whole: Callable[[], object], *parts: Callable[[], object]) -> list[float]:
    def seconds(call: Callable[[], object]) -> float:
        began = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - began

    times = np.array([[seconds(call) for call in (whole, *parts)] for _ in range(1 + REPEATS)])[1:]
    measured = np.median(times[:, 1:] / times[:, :1], axis=0).tolist()
    return [*measured, 1 - sum(measured)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", type=Path)
    parser.add_argument("model")
    args = parser.parse_args()

    allocator.tune_process()
    files = {role: args.split / f"{role}.jsonl" for role in ("labeled", "unlabeled")}
    settings = {"model": args.model, "method": "st", "st": {"batch_size": 32, "lam": 0}}
    setup = dry_run(files, settings)
    job, architecture, model = setup.job, setup.pretrained.architecture, setup.model(jax.devices())
    state, base = new_state(model, job.optimizer, job.key("dropout")), model.replace(params={})
    size = job.task.pool
    everything = Plan(np.ones(size, bool), np.zeros(size, np.int32), np.ones(size, np.float32))
    steps = list(job.feed(1, everything, model.mesh).batches(0, 50))
    fill = np.mean([np.mean(step["drawn"].segments > 0) for step in steps])
    batch = jax.tree.map(lambda leaf: leaf[0], steps[0]["drawn"])

    def step() -> object:
        nonlocal state
        state, metrics = train_step(state, base, steps[0], Step(0, 1, 0.0), (0, 0), SelfTraining())
        return metrics

    rows, _, length = batch.ids.shape
    x = jax.random.normal(job.key("states"), (rows, length, architecture.hidden_size))
    dense, seeds = DenseOnly(architecture), jnp.arange(rows, dtype=jnp.uint32)
    weights = jax.jit(dense.init)(job.key("weights"), x)
    forward = jax.jit(dense.apply), jax.jit(lambda x: attention_only(architecture, x, None))
    backward = (
        jax.jit(jax.grad(lambda w, x: jnp.sum(dense.apply(w, x) ** 2), (0, 1))),
        jax.jit(jax.grad(lambda x: jnp.sum(attention_only(architecture, x, seeds) ** 2))),
    )
    with allocator.keeping_freed_memory():
        training = shares(step, lambda: backward[0](weights, x), lambda: backward[1](x))
    scoring = shares(
        lambda: pass_step(base.replace(params=state.params), batch, None),
        lambda: forward[0](weights, x),
        lambda: forward[1](x),
    )
    print(f"{rows} rows of {length} tokens, {fill:.1%} full.\n")
    print("| share of the time | dense products | attention | the rest |\n" + "| --- " * 4 + "|")
    for name, parts in (("training step", training), ("pool batch", scoring)):
        print(f"| {name} |", *(f"{part:.0%} |" for part in parts))


if __name__ == "__main__":
    main()
