"""The contents of `metrics.json`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxst.engine.loop import Outcome
from jaxst.evaluation.quality import Accuracy
from jaxst.evaluation.results import Results
from jaxst.report.summary import Summary
from jaxst.report.weak_labels import source_figures
from jaxst.runs.setup import Setup
from jaxst.store.folder import FORMAT


def run_metrics(
    setup: Setup,
    outcome: Outcome,
    results: Results,
    summary: Summary,
    warnings: Sequence[str],
    seconds: float,
) -> dict[str, Any]:
    findings, classes = outcome.findings, setup.spec.classes
    prior = () if findings.prior is None else np.asarray(findings.prior).tolist()
    optional = {
        "test": results.test,
        "start": results.start,
        "micro_f1" if results.space.multi_label else "accuracy": results.accuracy
        and _accuracy(results.accuracy, classes),
        "by_class": {c: s._asdict() for c, s in zip(classes, results.by_class, strict=False)}
        or None,
        "thresholds": [threshold._asdict() for threshold in results.thresholds] or None,
        "stopped": findings.stopped,
        "suspect_labels": None if results.suspects is None else len(results.suspects),
        "class_prior": dict(zip(classes, prior, strict=True)) if prior else None,
        "weak_labels": results.weak_labels and source_figures(results.weak_labels, classes),
        "update": dict(summary.change) or None,
    }
    return {
        "format": FORMAT,
        "method": setup.config.method,
        "classes": list(classes),
        "summary": summary.lines(),
        "warnings": list(warnings),
        "verdict": dataclasses.asdict(results.verdict),
        **{key: value for key, value in optional.items() if value is not None},
        "findings": {key: np.asarray(v).tolist() for key, v in findings.figures.items()},
        "rows": {"labeled": setup.job.task.labeled, "unlabeled": setup.pool_size},
        "truncated": setup.truncated,
        "devices": outcome.model.mesh.size,
        "steps": outcome.steps,
        "resumed_from_step": outcome.resumed_from_step,
        "seconds": round(seconds, 1),
        "rounds": outcome.rounds,
    }


def _accuracy(accuracy: Accuracy, classes: Sequence[str]) -> dict[str, float | str]:
    return accuracy._asdict() | {"commonest": classes[accuracy.commonest]}
