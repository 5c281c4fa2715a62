"""A rough forecast of the default method's time, from its tokens and a timed matrix product."""

import math
import time

import jax
import jax.numpy as jnp

from jaxst.methods.auto import Auto, contrastive
from jaxst.runs.setup import Setup

# A transformer reaches about this share of the speed of one large matrix product.
_EFFICIENCY = 0.6
_COMPILE_SECONDS = 10
_TIMED_SIZE = 1024


def expected_seconds(setup: Setup, method: Auto, flops_per_second: float) -> float:
    """Counts each pass over the rows once, and a trained layer twice more for its gradients."""
    job, architecture = setup.job, setup.pretrained.architecture
    tokens = {role: int(c.costs.sum()) for role, c in setup.corpora.items()}
    per_row = tokens["unlabeled"] / job.task.pool
    passes: float = tokens["unlabeled"] + tokens.get("test", 0)
    if job.cache:
        passes = sum(job.cache.tokens_to_embed(corpus) for corpus in setup.corpora.values())
    trained_share = 1 - (job.optimizer.freeze_layers or 0) / architecture.num_layers
    again = trained_share if job.cache and job.cache.frozen else 1
    label_rounds = method.label_rounds(job.task)
    passes += again * tokens["unlabeled"] * (label_rounds + method.rounds)
    if method.rounds or not job.cache:
        passes += again * tokens.get("test", 0)
    if setup.config.out and setup.config.report.audit:
        passes += round(per_row * (setup.pool_size - job.task.pool))
    if job.teacher and job.teacher.judge:
        judged = tokens["unlabeled"] * min(job.classes, job.teacher.config.shortlist)
        passes += min(job.teacher.config.tokens, judged)
    steps = method.rounds * math.prod(method.draw_size(job.task, job.task.pool)) / method.batch_size
    steps += label_rounds * contrastive.steps_for(job.task.labeled + job.classes)
    trained_rows = steps * sum(method.batch_sizes(job.task).values())
    if job.labeled:
        trained_rows += job.fold_count * (job.finetune.steps or 0) * job.finetune.batch_size
    total = passes + per_row * trained_rows * (1 + 2 * trained_share)
    layers = [part for name, part in setup.pretrained.params.items() if name.startswith("layer_")]
    flops = 2 * total * sum(leaf.size for leaf in jax.tree.leaves(layers))
    return flops / (_EFFICIENCY * flops_per_second) + _COMPILE_SECONDS * (1 + bool(trained_rows))


def measured_speed() -> float:
    """The floating-point operations a second of all devices, if each is as fast as this one."""
    matrix, seconds = jnp.ones((_TIMED_SIZE, _TIMED_SIZE)), []
    for _ in range(4):
        began = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * _TIMED_SIZE**3 / min(seconds) * jax.device_count()


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(10, 10 * round(seconds / 10))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
