"""The passes without gradients that the engine makes over a job's rows."""

import dataclasses
from collections.abc import Callable, Iterable

import jax
import numpy as np

from jaxst.engine.job import Job
from jaxst.methods import Anchors, Evidence
from jaxst.methods.records import State
from jaxst.training import passes
from jaxst.training.mesh import shard_state
from jaxst.training.model import Model, Outputs
from jaxst.training.seen import Measures, outputs

_measure = jax.jit(lambda method, *args: method.measure(*args), static_argnums=0)


@dataclasses.dataclass(frozen=True)
class PoolScorer:
    """`track(batches, label)` wraps the batches of each pass, to show progress or to stop it."""

    job: Job
    track: Callable[[range, str], Iterable[int]]

    def anchors(self, model: Model) -> Anchors:
        assert self.job.labeled is not None
        corpus, labels, _ = self.job.labeled
        assert labels is not None
        track = self.tracker("embedding the labeled rows")
        seen = passes.run_pass(
            model, corpus, outputs, self.job.compute, track=track, cache=self.job.cache
        )
        return Anchors(seen["embeddings"], labels, seen["logits"])

    def pool_embeddings(self, model: Model) -> np.ndarray:
        job, track = self.job, self.tracker("embedding the pool")
        assert job.pool
        seen = passes.run_pass(model, job.pool, outputs, job.compute, track=track, cache=job.cache)
        return seen["embeddings"]

    def fold_outputs(self, model: Model) -> tuple[Outputs, Outputs]:
        """Scores the labeled rows and `job.fold_sample` with one fold's model."""
        job, anchors = self.job, self.anchors(model)
        seen: Measures = {"logits": anchors.logits, "embeddings": anchors.embeddings}
        labeled, rows = Outputs(**seen), job.fold_sample
        if job.pool and len(rows):
            track = self.tracker("scoring a sample of the pool")
            seen = passes.run_pass(model, job.pool, outputs, job.compute, texts=rows, track=track)
        return labeled, Outputs(seen["logits"][rows], seen["embeddings"][rows])

    def survey(self, model: Model, state: State, round: int) -> Evidence:
        """Scores the pool as the method's `survey` asks."""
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
            track=self.tracker(f"round {round}: scoring the pool"),
            cache=job.cache,
        )
        labeled = job.labeled.corpus if job.labeled else None
        evidence = Evidence(
            measures, anchors, labeled=labeled, pool=job.pool, picked=job.picked, votes=job.votes
        )
        if job.descriptions is None:
            return evidence
        described = passes.run_pass(model, job.descriptions, outputs, job.compute, cache=job.cache)
        return evidence._replace(descriptions=described["embeddings"])

    def tracker(self, label: str) -> passes.Track:
        return lambda items: self.track(items, label)
