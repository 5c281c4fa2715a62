"""A run's real steps, traced for devices that need not be present."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.data import packing
from jaxst.data.batches import Source, build_batch
from jaxst.engine.job import Job
from jaxst.methods import Method, Plan, Step, Supervised
from jaxst.training.mesh import by_rows, replicated, state_shardings
from jaxst.training.model import Model
from jaxst.training.passes import pass_step
from jaxst.training.step import new_state, train_step


def traced_steps(job: Job, model: Model) -> dict[str, jax.stages.Traced]:
    """Traces the steps that `job` would run. The parameters of `model` may be `abstract_state`."""
    mesh, pool = model.mesh, job.task.pool
    state = jax.eval_shape(lambda m: new_state(m, job.optimizer, job.key("dropout")), model)
    method_state = jax.eval_shape(job.first_state, state.params)
    state = abstract_state(mesh, state.replace(method=method_state))
    everything = Plan(np.ones(pool, bool), np.zeros(pool, np.int32), np.ones(pool, np.float32))

    def training(round: int, objective: Method) -> jax.stages.Traced:
        batches = job.feed(round, everything, mesh).first_on_host()
        scalars = _abstract((Step(0, round, 0.0), (1.0, 1.0)), replicated(mesh))
        placed = _abstract(batches, by_rows(mesh, axis=1))
        return train_step.trace(state, model.replace(params={}), placed, *scalars, objective)

    steps = {}
    if job.labeled:
        steps["labels-only step"] = training(0, Supervised())
    if job.pool:
        steps["training step"] = training(1, job.method)
    if corpus := job.pool or (job.labeled and job.labeled.corpus):
        shape = packing.row_shape(corpus.lengths, job.compute.packing)
        rows = np.arange(job.compute.pass_rows(mesh, shape.length * corpus.views))
        batch = build_batch(Source(corpus), np.zeros((0, shape.slots), int), rows, shape.length)
        steps["pool pass"] = pass_step.trace(model, _abstract(batch, by_rows(mesh)), None, 0)
    return steps


def _abstract(tree: Any, sharding: Any) -> Any:
    shapes = jax.eval_shape(lambda: tree)
    return jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes)


def abstract_state(mesh: Mesh, tree: Any) -> Any:
    """Replaces each array with its shape, type and sharding, so that nothing is allocated."""

    def abstract(leaf: Any, sharding: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    return jax.tree.map(abstract, tree, state_shardings(mesh, tree))
