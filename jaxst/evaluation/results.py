"""Evaluates a finished run. Every pass of the model happens here, and the result is plain data."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxst.common.paired import as_in_pool
from jaxst.data.batches import Source
from jaxst.data.tokenizing import Corpus
from jaxst.engine.job import Job
from jaxst.engine.loop import Outcome
from jaxst.evaluation import quality
from jaxst.evaluation.audit import Audit, Suspect, audit_pool, find_suspects
from jaxst.evaluation.scores import scores
from jaxst.evaluation.verdict import NO_PSEUDO_LABELS, Baseline, Scored, Verdict, judge
from jaxst.methods.auto.held_out import of_folds
from jaxst.training import passes
from jaxst.training.model import Model

Track = Callable[..., Iterable[int]]


class Results(NamedTuple):
    """What is known about a trained model. A field is None if the run had no rows for it.

    Attributes:
      scored: the predictions for the test rows, or else for the held-out labeled rows.
      scored_rows: the index of each row of `scored` among the test or the labeled rows.
      accuracy, by_class, confusions: what `scored` shows of the model.
      thresholds: the confidence from which answers are 90% and 95% right.
      start, test: the scores on the test rows, of the warm start and of the final model.
      suspects: the labels that look wrong, worst first.
      audit: the final model's prediction for every pool row.
      class_counts: the rows of each class among the labels, in each round and in the audit.
    """

    verdict: Verdict
    scored: Scored | None
    scored_rows: np.ndarray
    accuracy: quality.Accuracy | None
    by_class: list[quality.ClassScores]
    confusions: list[quality.Confusion]
    thresholds: list[quality.Threshold]
    start: dict[str, float] | None
    test: dict[str, float] | None
    suspects: list[Suspect] | None
    audit: Audit | None
    class_counts: dict[str, list[int]]


def assess_start(job: Job, test: Source | None, track: Track, model: Model) -> dict[str, Any]:
    """Scores the warm start's model on the test rows, as JSON that a checkpoint can hold.

    A run without a pool skips this, because its warm start is also its final model.
    """
    if test is None or test.labels is None or job.pool is None:
        return {}
    predicted = _predict_test(job, test, track, model)
    hits = np.packbits(predicted.argmax(axis=1) == test.labels)
    return {"scores": scores(test.labels, predicted), "hits": hits.tobytes().hex()}


def evaluate(
    job: Job,
    outcome: Outcome,
    baseline: Baseline,
    test: Source | None,
    audited: Corpus | None,
    sample: np.ndarray,
    track: Track,
) -> Results:
    """Scores the test rows and audits the pool. Every host must call it, since it runs the model.

    Args:
      baseline: what to call the warm start in the verdict.
      audited: the whole pool, or None for no audit.
      sample: the rows of the whole pool that `job.pool` holds.
      track: `track(batches, label=...)` shows the progress of a pass.
    """
    findings, on_test = outcome.findings, _on_test(job, outcome, test, track)
    held_out, held_out_rows = _held_out(job, outcome)
    audit = suspects = None
    if audited is not None:
        labeled = job.labeled.corpus if job.labeled else None
        known = findings.pool and passes.Seen(sample, *findings.pool, None)
        progress = functools.partial(track, label="auditing the pool")
        audit = audit_pool(outcome.model, audited, labeled, job.compute, known, progress, job.cache)
    if held_out:
        suspects = find_suspects(held_out.truth, held_out.probabilities, held_out_rows)

    said = findings.self_trained
    self_trained = len(outcome.rounds) > 1 if said is None else said
    # The folds describe only the warm start, unless the method made held-out predictions too.
    comparable = held_out if findings.held_out is not None or not self_trained else None
    verdict = judge(on_test or comparable, baseline, self_trained, findings.stopped)
    if outcome.rounds[1:] and all(summary.get("passed") == 0 for summary in outcome.rounds[1:]):
        verdict = NO_PSEUDO_LABELS
    # Without test rows, the held-out rows must describe the final model to be worth showing.
    scored = on_test or comparable
    final = scores(on_test.truth, on_test.probabilities) if on_test else None
    return Results(
        verdict=verdict,
        scored=scored,
        scored_rows=np.arange(len(on_test.truth)) if on_test else held_out_rows,
        accuracy=quality.accuracy(scored) if scored else None,
        by_class=quality.class_scores(scored) if scored else [],
        confusions=quality.confusions(scored) if scored else [],
        thresholds=_thresholds(on_test, audit if findings.figures.get("calibrated") else None),
        start=outcome.start.scores.get("scores", final),
        test=final,
        suspects=suspects,
        audit=audit,
        class_counts=_class_counts(job, outcome, audit),
    )


def _thresholds(on_test: Scored | None, calibrated: Audit | None) -> list[quality.Threshold]:
    """The folds' confidences are not the saved model's, so held-out rows cannot give thresholds."""
    if on_test:
        return quality.thresholds(on_test.probabilities.max(axis=1), on_test.hits)
    return quality.thresholds(calibrated.confidence, calibrated.confidence) if calibrated else []


def _predict_test(job: Job, test: Source, track: Track, model: Model) -> np.ndarray:
    progress = functools.partial(track, label="scoring the test rows")
    return passes.predict(model, test.corpus, job.compute, progress, job.cache)


def _on_test(job: Job, outcome: Outcome, test: Source | None, track: Track) -> Scored | None:
    if test is None or (truth := test.labels) is None:
        return None
    predicted = _predict_test(job, test, track, outcome.model)
    start_hits = predicted.argmax(axis=1) == truth
    if packed := outcome.start.scores.get("hits"):
        bits = np.frombuffer(bytes.fromhex(packed), np.uint8)
        start_hits = np.unpackbits(bits, count=len(truth)) > 0
    return Scored("test", truth, start_hits, predicted)


def _held_out(job: Job, outcome: Outcome) -> tuple[Scored | None, np.ndarray]:
    """The method's out-of-fold probabilities, or else the warm start's, and their labeled rows."""
    both, folds = outcome.findings.held_out, outcome.start.folds
    if both is None and folds:
        both = np.stack([of_folds(folds)] * 2)
    if both is None or job.labeled is None or job.labeled.labels is None:
        return None, np.zeros(0, int)
    # Rows that were picked for being hard would understate the accuracy.
    rows = np.flatnonzero(both[0].any(axis=1) & (True if job.picked is None else ~job.picked))
    if not len(rows):
        return None, rows
    truth, (start, final) = job.labeled.labels[rows], both[:, rows]
    weights = as_in_pool(truth, outcome.findings.prior)
    return Scored("held_out", truth, start.argmax(axis=1) == truth, final, weights), rows


def _class_counts(job: Job, outcome: Outcome, audit: Audit | None) -> dict[str, list[int]]:
    counts = {}
    if job.labeled and job.labeled.labels is not None:
        counts["your labels"] = np.bincount(job.labeled.labels, minlength=job.classes).tolist()
    for summary in outcome.rounds[1:]:
        if "predicted_counts" in summary:
            counts[f"before round {summary['round']}"] = summary["predicted_counts"]
        counts[f"chosen in round {summary['round']}"] = summary["class_counts"]
    if audit is not None:
        counts["final model"] = np.bincount(audit.label, minlength=job.classes).tolist()
    return counts
