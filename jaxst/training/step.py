"""The train state and the jitted training step."""

import functools
from typing import Any, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
import optax
from flax.training import train_state
from jax.sharding import Mesh

from jaxst.data.batches import Batch
from jaxst.training.compute import product_precision
from jaxst.training.mesh import replicated, state_shardings
from jaxst.training.model import Model, Params
from jaxst.training.optimizer import OptimizerConfig, make_optimizer

Metrics = dict[str, jax.Array]


class Step(NamedTuple):
    """The position of a training step, for losses that follow a schedule.

    Attributes:
      count: The steps taken so far in the run.
      round: The number of the round.
      progress: The fraction of the round's steps that are done, from 0 to 1.
    """

    count: int | jax.Array  # type: ignore[assignment]  # It shadows `tuple.count`.
    round: int | jax.Array
    progress: float | jax.Array


class Objective(Protocol):
    """The part of a method that runs inside the training step."""

    def loss(
        self, model: Model, state: Any, batches: dict[str, Batch], key: jax.Array, step: Step
    ) -> tuple[jax.Array, Metrics]: ...

    def after_step(self, state: Any, params: Params) -> Any: ...


class TrainState(train_state.TrainState):
    """Flax's train state, with the run's dropout key (as raw data) and the method's state."""

    key: jax.Array
    method: chex.ArrayTree


def new_state(model: Model, optimizer: OptimizerConfig, key: jax.Array) -> TrainState:
    """The state before the first step, sharded on the model's mesh. Donates `model.params`."""
    tx = make_optimizer(optimizer.weight_decay, optimizer.clip_norm)
    return _new_state(model.params, jax.random.key_data(key), tx, model.mesh)


@functools.partial(jax.jit, static_argnames=("tx", "mesh"), donate_argnames="params")
def _new_state(params: Params, key: jax.Array, tx: Any, mesh: Mesh) -> TrainState:
    state = TrainState.create(apply_fn=Model.__call__, params=params, tx=tx, key=key, method=())
    state = state.replace(step=jnp.zeros((), jnp.int32))
    return jax.lax.with_sharding_constraint(state, state_shardings(mesh, state))


@functools.partial(jax.jit, static_argnames="objective", donate_argnames="state")
def train_step(
    state: TrainState,
    model: Model,
    batches: dict[str, Batch],
    step: Step,
    rates: tuple[jax.Array, jax.Array],
    objective: Objective,
) -> tuple[TrainState, Metrics]:
    """Takes one optimiser step, and returns the new state and the loss's metrics.

    Args:
      state: The train state, which is donated.
      model: Supplies the network and the frozen parameters. Its `params` are ignored.
      batches: Named batches with a leading micro-batch axis, over which gradients are summed.
      step: The position of this step in the run.
      rates: The learning rates of the encoder and of the head.
      objective: The method, which defines the loss.
    """
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)

    def loss(params: Params, batches: dict[str, Batch]) -> tuple[jax.Array, Metrics]:
        bound = model.replace(params=params)
        value, metrics = objective.loss(bound, state.method, batches, key, step)
        return value, {"loss": value, **metrics}

    gradient = functools.partial(jax.grad(loss, has_aux=True), state.params)
    with product_precision(model.mesh, model.transformer.dtype):  # For the loss's own products.
        grads, metrics = _accumulate(gradient, batches)
    updates, opt_state = state.tx.update(grads, state.opt_state, state.params)
    encoder_rate, head_rate = rates
    updates = {
        name: optax.tree.scale(head_rate if name == "head" else encoder_rate, update)
        for name, update in updates.items()
    }
    params: Any = optax.apply_updates(state.params, updates)
    state = state.replace(
        step=state.step + 1,
        params=params,
        opt_state=opt_state,
        method=objective.after_step(state.method, params),
    )
    return (
        jax.lax.with_sharding_constraint(state, state_shardings(model.mesh, state)),
        jax.lax.with_sharding_constraint(metrics, replicated(model.mesh)),
    )


def _accumulate(function: Any, stacked: Any) -> Any:
    """The sum of `function` over the leading axis of `stacked`, one slice at a time."""
    first = jax.tree.map(lambda leaf: leaf[0], stacked)
    if len(jax.tree.leaves(stacked)[0]) == 1:
        return function(first)

    def add(total: Any, piece: Any) -> tuple[Any, None]:
        return optax.tree.add(total, function(piece)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return jax.lax.scan(add, zeros, stacked)[0]
