"""The passes without gradients that the loop makes for a method."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from jaxst.methods.base import Anchors, Evidence
from jaxst.methods.job import Job
from jaxst.training import passes
from jaxst.training.mesh import shard_state
from jaxst.training.model import Model, Outputs, Params

_measure = jax.jit(lambda method, *args: method.measure(*args), static_argnums=0)


@dataclasses.dataclass(frozen=True)
class Surveyor:
    job: Job
    track: Callable[[range, str], Iterable[int]]

    def anchors(self, model: Model) -> Anchors:
        assert self.job.labeled is not None
        corpus, labels, _ = self.job.labeled
        seen = passes.run_pass(
            model,
            corpus,
            passes.outputs,
            self.job.compute,
            track=self._labelled("embedding the labeled rows"),
        )
        return Anchors(seen["embeddings"], labels, seen["logits"])

    def fold(self, model: Model) -> tuple[Outputs, Outputs]:
        """The labeled rows and the sample of the pool, under a fold's model."""
        job, anchors = self.job, self.anchors(model)
        seen, rows = {"logits": anchors.logits, "embeddings": anchors.embeddings}, job.fold_sample
        labeled = Outputs(**seen)
        if job.pool and len(rows):
            track = self._labelled("scoring a sample of the pool")
            seen = passes.run_pass(
                model, job.pool, passes.outputs, job.compute, texts=rows, track=track
            )
        return labeled, Outputs(seen["logits"][rows], seen["embeddings"][rows])

    def first_head(self, model: Model) -> tuple[Params, np.ndarray]:
        job, track = self.job, self._labelled("asking the teacher")
        assert job.teacher
        assert job.pool
        assert job.descriptions
        key = job.key("teacher")
        return job.teacher.first_head(model, job.pool, job.descriptions, job.compute, key, track)

    def evidence(self, model: Model, state: Any, round: int) -> Evidence:
        """Makes the survey that the method asks for."""
        job = self.job
        survey = job.method.survey(state, round)
        if survey is None or job.pool is None:
            return Evidence({})
        anchors = self.anchors(model) if survey.anchors and job.labeled else None
        placed = shard_state(model.mesh, anchors)
        measures = passes.run_pass(
            model,
            job.pool,
            lambda seen: _measure(job.method, state, seen, placed),
            job.compute,
            texts=None if survey.rows is None else np.flatnonzero(survey.rows),
            dropout_passes=survey.dropout_passes,
            key=job.key("survey", round),
            track=self._labelled(f"round {round}: scoring the pool"),
        )
        if job.descriptions is None:
            return Evidence(measures, anchors)
        described = passes.run_pass(model, job.descriptions, passes.outputs, job.compute)
        return Evidence(measures, anchors, described["embeddings"])

    def _labelled(self, label: str) -> passes.Track:
        return lambda items: self.track(items, label)
