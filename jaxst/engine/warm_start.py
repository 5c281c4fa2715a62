"""The warm start: the classifier that self-training starts from.

With labels, it fits a head to the frozen embeddings and fine-tunes, optionally in folds whose
models are then averaged. With weak labels, the head is fitted to them as they are. Without any,
the teacher supplies the head.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxst.data.votes import majority
from jaxst.engine.folds import FoldAverage
from jaxst.engine.job import Job
from jaxst.engine.scoring import PoolScorer
from jaxst.engine.trainer import StartArrays, Trainer
from jaxst.methods import Anchors, Folds, Supervised
from jaxst.training import agreement
from jaxst.training.mesh import shard_state, to_host
from jaxst.training.model import Model, Params
from jaxst.training.probe import fit_head
from jaxst.training.sigmoid_probe import best_thresholds, fit_sigmoid_head

# Scores a model under its thresholds, and returns JSON values that a checkpoint can hold.
Assess = Callable[[Model, list[float] | None], dict[str, Any]]


class Start(NamedTuple):
    """The result of the warm start, apart from its parameters, which stay in the trainer.

    Attributes:
      folds, origin, hints: as in `Evidence`.
      scores: what `assess` returned for the warm start's model.
      thresholds: that model's threshold for each class, in a multi-label task.
    """

    folds: Folds | None
    origin: Params | None
    hints: np.ndarray | None
    scores: dict[str, Any]
    thresholds: list[float] | None = None


def blank_arrays(job: Job, model: Model) -> StartArrays:
    """Zeros in the shapes that the warm start fills in, or that a checkpoint is restored into."""
    task, average = job.task, None
    if job.fold_count > 1:
        sizes = task.classes, job.fold_count, task.labeled, len(job.fold_sample)
        average = shard_state(model.mesh, FoldAverage.empty(model, *sizes))
    hints = np.zeros((task.pool, task.classes), np.float32) if job.teacher else None
    return StartArrays(average, hints)


def warm_start(trainer: Trainer, origin: Params | None, assess: Assess) -> Start:
    """Runs whatever part of the warm start the trainer's checkpoint has not covered.

    Args:
      trainer: it is left with the warm start's parameters, and the method's first state.
      origin: a copy of the pretrained parameters, if the job has folds.
      assess: scores the resulting model.
    """
    job = trainer.job
    if trainer.progress.round == 0:
        _train_folds(trainer, origin)
        trainer.progress.start = trainer.progress.start or assess(
            trainer.model, trainer.progress.thresholds
        )
        trainer.set_method_state(job.first_state(trainer.model.params))
        trainer.finish_round(has_progress=job.teacher is not None)
    average, hints = trainer.start_arrays
    if trainer.progress.is_migrated:
        trainer.observer.warn(
            "An earlier jaxst began this run, with another recipe. It goes on from its saved "
            "weights under today's recipe, whose rounds start again and are not calibrated."
        )
        return Start(None, None, None, trainer.progress.start)
    folds = average and Folds(job.folds, *to_host((average.labeled, average.pool)))
    return Start(folds, origin, hints, trainer.progress.start, trainer.progress.thresholds)


def _train_folds(trainer: Trainer, origin: Params | None) -> None:
    """Fine-tunes each fold's model. A job without cross-validation has one fold of all the rows."""
    job, progress = trainer.job, trainer.progress
    # Every fold starts from the pretrained encoder, so its embeddings are computed once.
    anchors = functools.cache(lambda: PoolScorer(job, trainer.interruptible).anchors(trainer.model))
    for fold in range(progress.fold, job.fold_count):
        if progress.steps is None:
            if fold and origin:
                trainer.restart(origin)
            _set_first_head(trainer, anchors)
            progress.steps = (job.finetune.steps or 0) if job.labeled else 0
        of_folds = f", fold {fold + 1} of {job.fold_count}" if job.fold_count > 1 else ""
        trainer.train(Supervised(), f"training on the labels{of_folds}")
        if average := trainer.start_arrays.average:
            _finish_fold(trainer, average)


def _set_first_head(trainer: Trainer, anchors: Callable[[], Anchors]) -> None:
    job = trainer.job
    if job.teacher and job.pool and job.descriptions:
        track = functools.partial(trainer.interruptible, label="asking the teacher")
        head, hints = job.teacher.first_head(
            trainer.model,
            job.pool,
            job.descriptions,
            job.compute,
            job.key("teacher"),
            track,
            job.cache,
        )
        trainer.start_arrays = trainer.start_arrays._replace(hints=hints)
    elif job.multi_label:
        head, held_out = fit_sigmoid_head(*_given_rows(trainer, anchors))
        thresholds = agreement.from_leader(best_thresholds(held_out), "the thresholds")
        trainer.progress.thresholds = thresholds.tolist()
    elif job.votes is not None and job.finetune.probe_c:
        embeddings, labels = _given_rows(trainer, anchors)
        head = fit_head(embeddings, labels, job.finetune.probe_c, rough=True, classes=job.classes)
    elif job.labeled and job.probe and job.finetune.probe_c:
        (embeddings, labels, _), rows = anchors(), job.training_rows(trainer.progress.fold)
        head = fit_head(embeddings[rows], labels[rows], job.finetune.probe_c, classes=job.classes)
    else:
        return
    trainer.set_head(head)


def _given_rows(trainer: Trainer, anchors: Callable[[], Anchors]) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings and labels of the trusted rows, and of the pool rows that have votes."""
    job = trainer.job
    parts = [anchors()[:2]] if job.labeled else []
    if job.votes is not None:
        embeddings = PoolScorer(job, trainer.interruptible).pool_embeddings(trainer.model)
        votes = job.votes[job.task.labeled :]
        rows = votes.any(axis=(1, 2))
        if job.multi_label:
            labels = votes.sum(axis=1) / np.maximum(votes.any(axis=2).sum(axis=1), 1)[:, None]
        else:
            labels = majority(job.votes)[job.task.labeled :]
        parts.append((embeddings[rows], labels[rows]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _finish_fold(trainer: Trainer, average: FoldAverage) -> None:
    """Adds the fold's model to the average. After the last fold, the average becomes the model."""
    job, progress = trainer.job, trainer.progress
    # A signal must not stop this pass, because the fold's training has no checkpoint yet.
    outputs = PoolScorer(job, trainer.observer.track).fold_outputs(trainer.model)
    average = shard_state(
        trainer.mesh, average.added(progress.fold, trainer.state.params, *outputs)
    )
    trainer.start_arrays = trainer.start_arrays._replace(average=average)
    if progress.fold + 1 == job.fold_count:
        trainer.restart(average.params)
    else:
        progress.fold, progress.position, progress.steps = progress.fold + 1, 0, None
        trainer.checkpoint_if_due(has_progress=progress.total_steps > 0, is_milestone=True)
