"""Evaluates a finished run. Every pass of the model happens here, and the result is plain data."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxst.common.paired import as_in_pool
from jaxst.data.batches import Source
from jaxst.data.tokenizing import Corpus
from jaxst.data.votes import Votes
from jaxst.engine.job import Job
from jaxst.engine.loop import Outcome
from jaxst.engine.scoring import PoolScorer
from jaxst.evaluation import quality
from jaxst.evaluation.audit import Audit, Auditor, Suspect, audit_pool, find_suspects
from jaxst.evaluation.familiarity import Familiarity, fit_familiarity
from jaxst.evaluation.groups import Group, largest_groups
from jaxst.evaluation.label_spaces import LabelSpace, label_space, scores
from jaxst.evaluation.verdict import NO_PSEUDO_LABELS, Baseline, Scored, Verdict, judge
from jaxst.evaluation.weak_labels import WeakLabelAudit, audit_weak_labels
from jaxst.methods import Anchors, Findings
from jaxst.training import passes
from jaxst.training.model import Model
from jaxst.training.seen import Seen

Track = Callable[..., Iterable[int]]


class WholePool(NamedTuple):
    """The user's pool, of which the job holds `sample`. It is audited if it has a `corpus`."""

    corpus: Corpus | None
    sample: np.ndarray
    votes: Votes | None


class Results(NamedTuple):
    """What is known about a trained model. A field is None if the run had no rows for it.

    Attributes:
      space: how the final model's logits become answers.
      scored: the predictions for the test rows, or else for the held-out labeled rows.
      scored_rows: the index of each row of `scored` among the test or the labeled rows.
      accuracy, by_class, confusions: what `scored` shows of the model.
      thresholds: the confidence from which answers are 90% and 95% right.
      start, test: the scores on the test rows, of the warm start and of the final model.
      suspects: the labels that look wrong, worst first.
      audit: the final model's prediction for every pool row.
      class_counts: the rows of each class among the labels, in each round and in the audit.
      far_groups: the largest groups of pool rows that are far from every class.
      strays: the estimated share of the pool that is of no class, if the task has no none class.
    """

    verdict: Verdict
    space: LabelSpace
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
    familiarity: Familiarity | None
    far_groups: list[Group]
    weak_labels: WeakLabelAudit | None
    strays: float = 0.0


def assess_start(
    job: Job, test: Source | None, track: Track, model: Model, thresholds: list[float] | None
) -> dict[str, Any]:
    """Scores the warm start's model on the test rows, as JSON that a checkpoint can hold.

    A run without a pool skips this, because its warm start is also its final model.
    """
    if test is None or test.labels is None or job.pool is None:
        return {}
    space = label_space(job.none_class, thresholds)
    predicted = space.probabilities(_test_logits(job, test, track, model))
    hits = space.hits(test.labels, predicted)
    stored = hits.tolist() if space.multi_label else np.packbits(hits).tobytes().hex()
    return {"scores": scores(space, test.labels, predicted), "hits": stored}


def evaluate(
    job: Job,
    outcome: Outcome,
    baseline: Baseline,
    test: Source | None,
    pool: WholePool,
    track: Track,
) -> Results:
    """Scores the test rows and audits the pool. Every host must call it, since it runs the model.

    Args:
      baseline: what to call the warm start in the verdict.
      track: `track(batches, label=...)` shows the progress of a pass.
    """
    findings = outcome.findings
    thresholds = outcome.start.thresholds if findings.thresholds is None else findings.thresholds
    space = label_space(job.none_class, thresholds)
    on_test = _on_test(job, outcome, space, test, track)
    held_out, held_out_rows = _held_out(job, outcome, space)
    anchors = PoolScorer(job, track).anchors(outcome.model) if job.labeled else None
    familiarity = _familiarity(space, anchors, findings) if job.linear_head else None

    audit = weak_labels = None
    if pool.corpus is not None:
        keeps_probabilities = space.multi_label or pool.votes is not None
        auditor = Auditor(space, anchors and anchors.embeddings, familiarity, keeps_probabilities)
        known = findings.pool and Seen(pool.sample, *findings.pool, None)
        progress = functools.partial(track, label="auditing the pool")
        audit = audit_pool(
            outcome.model, pool.corpus, auditor, job.compute, known, progress, job.cache
        )
    if audit and pool.votes and findings.votes:
        trusted = anchors.labels if anchors else np.zeros(0, int)
        weak_labels = audit_weak_labels(
            pool.votes, trusted, findings.votes, pool.sample, audit.probabilities
        )

    said = findings.self_trained
    self_trained = len(outcome.rounds) > 1 if said is None else said
    # The folds describe only the warm start, unless the method made held-out predictions too.
    comparable = held_out if findings.held_out is not None or not self_trained else None
    scored = on_test or comparable
    if findings.votes and not findings.votes.is_used.any() and not on_test:
        baseline = "labels only"  # The method set the votes aside, also for the held-out rows.
    verdict = judge(scored, baseline, self_trained, findings.stopped)
    if outcome.rounds[1:] and all(summary.get("passed") == 0 for summary in outcome.rounds[1:]):
        verdict = NO_PSEUDO_LABELS
    final = scores(space, on_test.truth, on_test.probabilities) if on_test else None
    accuracy = quality.accuracy(scored, findings.prior) if scored else None
    return Results(
        verdict=verdict,
        space=space,
        scored=scored,
        scored_rows=np.arange(len(on_test.truth)) if on_test else held_out_rows,
        accuracy=accuracy,
        by_class=quality.class_scores(scored) if scored else [],
        confusions=quality.confusions(scored) if scored else [],
        thresholds=_thresholds(
            space, on_test, audit if findings.figures.get("calibrated") else None, accuracy
        ),
        start=outcome.start.scores.get("scores", final),
        test=final,
        suspects=find_suspects(held_out, held_out_rows) if held_out else None,
        audit=audit,
        class_counts=_class_counts(job, outcome, space, audit),
        familiarity=familiarity,
        far_groups=_far_groups(findings, pool.sample) if audit else [],
        weak_labels=weak_labels,
        strays=0.0 if findings.prior is None or space.multi_label else 1 - findings.prior.sum(),
    )


def _thresholds(
    space: LabelSpace,
    on_test: Scored | None,
    calibrated: Audit | None,
    accuracy: quality.Accuracy | None,
) -> list[quality.Threshold]:
    """The folds' confidences are not the saved model's, so held-out rows cannot give thresholds."""
    if on_test:
        return quality.thresholds(space.confidence(on_test.probabilities), on_test.hits == 1)
    # With several labels, the confidence is that of one decision, and not of the whole answer.
    if not calibrated or not accuracy or space.multi_label:
        return []
    expected = quality.expected_hits(calibrated.confidence, accuracy.value)
    return quality.thresholds(calibrated.confidence, expected)


def _test_logits(job: Job, test: Source, track: Track, model: Model) -> np.ndarray:
    progress = functools.partial(track, label="scoring the test rows")
    return passes.logits(model, test.corpus, job.compute, progress, job.cache)


def _on_test(
    job: Job, outcome: Outcome, space: LabelSpace, test: Source | None, track: Track
) -> Scored | None:
    if test is None or (truth := test.labels) is None:
        return None
    predicted = space.probabilities(_test_logits(job, test, track, outcome.model))
    start_hits = outcome.start.scores.get("hits", space.hits(truth, predicted))
    if isinstance(start_hits, str):
        start_hits = (
            np.unpackbits(np.frombuffer(bytes.fromhex(start_hits), np.uint8), count=len(truth)) > 0
        )
    return Scored("test", truth, np.asarray(start_hits), predicted, space=space)


def _held_out(job: Job, outcome: Outcome, space: LabelSpace) -> tuple[Scored | None, np.ndarray]:
    """The method's out-of-fold probabilities, or else the warm start's, and their labeled rows."""
    both, folds = outcome.findings.held_out, outcome.start.folds
    if both is None and folds:
        both = np.stack([folds.held_out_probabilities] * 2)
    if both is None or job.labeled is None or job.labeled.labels is None:
        return None, np.zeros(0, int)
    # Rows that were picked for being hard would understate the accuracy.
    rows = np.flatnonzero(both[0].any(axis=1) & (True if job.picked is None else ~job.picked))
    if not len(rows):
        return None, rows
    truth, (start, final) = job.labeled.labels[rows], both[:, rows]
    weights = None if space.multi_label else as_in_pool(truth, outcome.findings.prior)
    start_hits = label_space(job.none_class, outcome.start.thresholds).hits(truth, start)
    return Scored("held_out", truth, start_hits, final, weights, space), rows


def _familiarity(
    space: LabelSpace, anchors: Anchors | None, findings: Findings
) -> Familiarity | None:
    """Describes the known classes by the labeled rows, and by the pool rows that training used."""
    parts = []
    if anchors:
        parts.append(
            (anchors.embeddings, space.masks(anchors.labels, np.asarray(anchors.logits))[0])
        )
    if findings.pool:
        logits, embeddings = map(np.asarray, findings.pool)
        left_out = [mask for mask in (findings.is_far, findings.is_repeat) if mask is not None]
        used = ~np.any([np.zeros(len(logits), bool), *left_out], axis=0)
        parts.append((embeddings[used], space.decide(space.probabilities(logits[used]))))
    if not parts:
        return None
    embeddings, masks = map(np.concatenate, zip(*parts, strict=True))
    is_known = ~space.is_none(masks)
    return fit_familiarity(embeddings[is_known], masks[is_known]) if is_known.any() else None


def _far_groups(findings: Findings, sample: np.ndarray) -> list[Group]:
    if findings.pool is None or findings.is_far is None:
        return []
    return largest_groups(
        np.asarray(findings.pool.embeddings)[findings.is_far], sample[findings.is_far]
    )


def _class_counts(
    job: Job, outcome: Outcome, space: LabelSpace, audit: Audit | None
) -> dict[str, list[int]]:
    def counted(labels: np.ndarray) -> list[int]:
        return (
            labels.sum(axis=0) if space.multi_label else np.bincount(labels, minlength=job.classes)
        ).tolist()

    counts = {}
    if job.labeled and job.labeled.labels is not None:
        counts["your labels"] = counted(job.labeled.labels)
    # A round counts one class for each row.
    for summary in [] if space.multi_label else outcome.rounds[1:]:
        if "predicted_counts" in summary:
            counts[f"before round {summary['round']}"] = summary["predicted_counts"]
        counts[f"chosen in round {summary['round']}"] = summary["class_counts"]
    if audit is not None:
        counts["final model"] = counted(
            space.decide(audit.probabilities) if space.multi_label else audit.label
        )
    return {stage: rows for stage, rows in counts.items() if any(rows)}
