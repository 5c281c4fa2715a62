"""The contents of `metrics.json`."""

import dataclasses
from typing import Any

import numpy as np

from jaxst.engine.loop import Outcome
from jaxst.evaluation.results import Results
from jaxst.runs.folder import FORMAT
from jaxst.runs.setup import Setup


def run_metrics(setup: Setup, outcome: Outcome, results: Results, seconds: float) -> dict[str, Any]:
    findings, classes = outcome.findings, setup.spec.classes
    prior = () if findings.prior is None else np.asarray(findings.prior).tolist()
    optional = {
        "test": results.test,
        "start": results.start,
        "stopped": findings.stopped,
        "suspect_labels": None if results.suspects is None else len(results.suspects),
        "class_prior": dict(zip(classes, prior, strict=True)) if prior else None,
    }
    return {
        "format": FORMAT,
        "method": setup.config.method,
        "classes": list(classes),
        "verdict": dataclasses.asdict(results.verdict),
        **{key: value for key, value in optional.items() if value is not None},
        "findings": {key: np.asarray(v).tolist() for key, v in findings.figures.items()},
        "rows": {"labeled": setup.job.task.labeled, "unlabeled": setup.pool_size},
        "truncated": {role: c.truncated / len(c) for role, c in setup.corpora.items()},
        "devices": outcome.model.mesh.size,
        "steps": outcome.steps,
        "resumed_from_step": outcome.resumed_from_step,
        "seconds": round(seconds, 1),
        "rounds": outcome.rounds,
    }
