"""A run's real steps, traced for devices that need not be at hand."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst import config as configs
from jaxst.data import packing
from jaxst.data.batches import Source, build_batch
from jaxst.errors import JaxstError
from jaxst.methods import Plan, Step, Supervised
from jaxst.models import load_pretrained
from jaxst.runs.inputs import read_inputs
from jaxst.runs.setup import Setup, prepare, settle_task
from jaxst.training.mesh import by_rows, replicated, state_shardings
from jaxst.training.passes import pass_step
from jaxst.training.step import new_state, train_step


def prepare_only(config: configs.Config) -> Setup:
    inputs = read_inputs(config.unlabeled, config.labeled, None, config.data)
    method = configs.build_method(config)
    config = settle_task(config, method, inputs)
    if not inputs.parts:
        raise JaxstError("The rows decide the shapes. Give --unlabeled or --labeled.")
    return prepare(config, method, inputs, load_pretrained(str(config.model), config.revision))


def traced_steps(setup: Setup, devices: Sequence[Any]) -> dict[str, Any]:
    """The steps that the loop would run on `devices`, traced without placing any array."""
    job, model = setup.job, setup.model(devices, place=abstract_state)
    mesh, pool = model.mesh, job.task.pool
    state = jax.eval_shape(lambda m: new_state(m, job.optimizer, job.key("dropout")), model)
    method_state = jax.eval_shape(job.first_state, state.params)
    state = abstract_state(mesh, state.replace(method=method_state))
    everything = Plan(np.ones(pool, bool), np.zeros(pool, np.int32), np.ones(pool, np.float32))

    def training(round: int, objective: Any) -> Any:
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
    def abstract(leaf: Any, sharding: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    return jax.tree.map(abstract, tree, state_shardings(mesh, tree))
