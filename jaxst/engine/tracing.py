"""A run's real steps, traced for devices that need not be present."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxst.data.batches import blank_batch
from jaxst.data.tokenizing import Corpus
from jaxst.engine.job import Job
from jaxst.methods import Method, Plan, Step, Supervised
from jaxst.training.mesh import by_rows, replicated, state_shardings
from jaxst.training.model import Model
from jaxst.training.passes import pass_step
from jaxst.training.step import TrainState, new_state, train_step


def traced_steps(job: Job, model: Model) -> dict[str, jax.stages.Traced]:
    """Traces the steps that `job` would run. The parameters of `model` may be `abstract_state`."""
    mesh, pool, state = model.mesh, job.task.pool, _train_state(job, model)
    everything = Plan(np.ones(pool, bool), np.zeros(pool, np.int32), np.ones(pool, np.float32))

    def training(round: int, objective: Method) -> jax.stages.Traced:
        batches = job.feed(round, everything, mesh).first_on_host()
        scalars = _abstract((Step(0, round, 0.0), (1.0, 1.0)), replicated(mesh))
        placed = _abstract(batches, by_rows(mesh, axis=1))
        return train_step.trace(state, model.replace(params={}), placed, *scalars, objective)

    def scoring(model: Model, corpus: Corpus) -> jax.stages.Traced:
        shape = job.compute.pass_shapes(mesh, corpus.lengths)[-1]
        rows = job.compute.pass_rows(mesh, shape.length * corpus.views)
        batch = blank_batch(rows, corpus.views, shape)
        return pass_step.trace(model, _abstract(batch, by_rows(mesh)), None, 0)

    steps = {}
    if job.teacher and job.teacher.judge and job.pool:
        longest = np.full(job.classes, job.pool.lengths.argmax())
        asked = job.teacher.judge.questions(longest, np.arange(job.classes))
        steps["teacher's pass"] = scoring(job.teacher.judge.model(mesh, abstract_state), asked)
    if job.labeled and job.finetune.steps:
        steps["labels-only step"] = training(0, Supervised())
    if job.pool:
        steps["training step"] = training(1, job.method)
    if corpus := job.pool or (job.labeled and job.labeled.corpus):
        steps["pool pass"] = scoring(model, corpus)
    return steps


def idle_bytes(job: Job, model: Model, step: str) -> int:
    """The bytes that each device holds during a step of `traced_steps`, besides its inputs."""
    state = _train_state(job, model)
    held: list[Any] = (
        [state.params] if job.fold_count > 1 else []
    )  # The warm start's average of its folds.
    if step.endswith("pass"):
        held += [state.opt_state, state.method]
    if step == "teacher's pass":
        held += [model.params, model.frozen]
    leaves = jax.tree.leaves(held)
    return sum(math.prod(a.sharding.shard_shape(a.shape)) * a.dtype.itemsize for a in leaves)


def _train_state(job: Job, model: Model) -> TrainState:
    state = jax.eval_shape(lambda m: new_state(m, job.optimizer, job.key("dropout")), model)
    method_state = jax.eval_shape(job.first_state, state.params)
    return abstract_state(model.mesh, state.replace(method=method_state))


def _abstract(tree: Any, sharding: Any) -> Any:
    shapes = jax.eval_shape(lambda: tree)
    return jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes)


def abstract_state(mesh: Mesh, tree: Any) -> Any:
    """Replaces each array with its shape, type and sharding, so that nothing is allocated."""

    def abstract(leaf: Any, sharding: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    return jax.tree.map(abstract, tree, state_shardings(mesh, tree))
