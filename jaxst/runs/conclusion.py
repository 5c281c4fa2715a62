"""From a finished loop to the run's metrics, its tables and its report."""

import dataclasses
import functools
import time
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from scipy.special import softmax

from jaxst.data.tables import Roles, Rows, csv_lines
from jaxst.data.tokenizing import tokenize
from jaxst.methods.comparing import as_in_pool
from jaxst.methods.loop import Outcome
from jaxst.report import audit as audits
from jaxst.report.page import Page, render
from jaxst.report.scoring import scores
from jaxst.report.verdict import Baseline, Scored, Verdict, judge
from jaxst.runs.folder import FORMAT
from jaxst.runs.inputs import Inputs
from jaxst.runs.monitor import Monitor
from jaxst.runs.setup import Setup
from jaxst.training import passes
from jaxst.training.model import Model

_EXAMPLES = 8


def assess_start(setup: Setup, monitor: Monitor, model: Model) -> dict[str, Any]:
    """The starting model on the test rows, as JSON that a checkpoint can hold.

    Without a pool the start is also the end, which is scored anyway.
    """
    if setup.test is None or setup.test.labels is None or setup.job.pool is None:
        return {}
    predicted = _test_probabilities(setup, monitor, model)
    hits = np.packbits(predicted.argmax(axis=1) == setup.test.labels)
    return {"scores": scores(setup.test.labels, predicted), "hits": hits.tobytes().hex()}


def _test_probabilities(setup: Setup, monitor: Monitor, model: Model) -> np.ndarray:
    assert setup.test
    track = functools.partial(monitor.track, label="scoring the test rows")
    return passes.predict(model, setup.test.corpus, setup.config.compute, track)


@dataclasses.dataclass(frozen=True)
class Conclusion:
    """Every host must read `metrics`, since it makes passes. `files` then makes none."""

    setup: Setup
    inputs: Inputs
    outcome: Outcome
    monitor: Monitor
    began: float

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        setup, outcome, test = self.setup, self.outcome, self._test
        findings, classes = outcome.findings, setup.spec.classes
        _ = self._audit  # Its pass needs every host, and only the first goes on to write it.
        final = test and scores(test.truth, test.probabilities)
        optional = {
            "test": final,
            "start": outcome.start.get("scores", final),
            "stopped": findings.stopped,
            "suspect_labels": None if self._suspects is None else len(self._suspects),
            "class_prior": None
            if findings.prior is None
            else dict(zip(classes, np.asarray(findings.prior).tolist(), strict=True)),
        }
        return {
            "format": FORMAT,
            "method": setup.config.method,
            "classes": list(classes),
            "verdict": dataclasses.asdict(self.verdict),
            **{key: value for key, value in optional.items() if value is not None},
            "findings": {key: np.asarray(v).tolist() for key, v in findings.figures.items()},
            "rows": {"labeled": setup.job.task.labeled, "unlabeled": setup.pool_size},
            "truncated": {role: c.truncated / len(c) for role, c in setup.corpora.items()},
            "devices": outcome.model.mesh.size,
            "steps": outcome.steps,
            "resumed_from_step": outcome.resumed_from_step,
            "seconds": round(time.monotonic() - self.began, 1),
            "rounds": outcome.rounds,
        }

    @functools.cached_property
    def verdict(self) -> Verdict:
        outcome = self.outcome
        said = outcome.findings.self_trained
        self_trained = len(outcome.rounds) > 1 if said is None else said
        scored = self._test or self._held_out
        if scored is self._held_out and self_trained and outcome.findings.held_out is None:
            scored = None  # The method gave no figure of its own to set against the start's.
        baseline: Baseline = "earlier model" if self.setup.continues else "zero-shot"
        baseline = "labels only" if self.setup.job.labeled else baseline
        return judge(scored, baseline, self_trained, outcome.findings.stopped)

    def files(self) -> dict[str, Iterable[str]]:
        """The contents of each file, in pieces."""
        setup, labeled, pool = self.setup, self._labeled, self.inputs.pool
        classes, audit = setup.spec.classes, self._audit
        tables: dict[str, Iterable[audits.Row]] = {}
        suspects, next_rows = None, []
        if self._suspects is not None and labeled is not None:
            tables["suspect_labels.csv"] = audits.suspects_table(self._suspects, labeled, classes)
            given = labeled.labels()
            suspects = [
                (_text(labeled, row), str(given[row]), classes[suggested], probability)
                for row, _, suggested, probability in self._suspects[:_EXAMPLES]
            ]
        if audit is not None and pool is not None:
            ledger, named = self.outcome.ledger, setup.spec.columns or Roles(())
            rows = audits.worth_labeling(audit, pool, labeled, setup.config.report.label_next)
            tables["audit.csv"] = audits.audit_table(
                audit, pool, labeled, classes, ledger, setup.sample
            )
            tables["label_next.csv"] = audits.label_next_table(
                rows, audit, pool, self.inputs.labeled, setup.config.classes or {}, named
            )
            next_rows = [(_text(pool, row), classes[audit.label[row]]) for row in rows[:_EXAMPLES]]
        page = Page(
            name=_last_part(setup.config.out),
            model=_last_part(setup.config.model),
            metrics=self.metrics,
            verdict=self.verdict,
            scored=self._test or self._held_out,
            class_counts=self._class_counts(),
            suspects=suspects,
            next_rows=next_rows,
            notes=[*self.inputs.notes, *setup.notes],
            files=list(tables),
        )
        return {name: csv_lines(t) for name, t in tables.items()} | {"report.html": [render(page)]}

    @property
    def _labeled(self) -> Rows | None:
        return self.inputs.labeled if self.setup.job.labeled else None

    @functools.cached_property
    def _test(self) -> Scored | None:
        if self.setup.test is None or (truth := self.setup.test.labels) is None:
            return None
        predicted = _test_probabilities(self.setup, self.monitor, self.outcome.model)
        hits = predicted.argmax(axis=1) == truth
        if packed := self.outcome.start.get("hits"):
            bits = np.frombuffer(bytes.fromhex(packed), np.uint8)
            hits = np.unpackbits(bits, count=len(truth)) > 0
        return Scored("test", truth, hits, predicted)

    @functools.cached_property
    def _held_out(self) -> Scored | None:
        """The method's out-of-fold probabilities, or else those of the starting model."""
        folds, findings, labeled = self.outcome.folds, self.outcome.findings, self.setup.job.labeled
        if folds is None or labeled is None or labeled.labels is None:
            return None
        truth = labeled.labels[folds.held_out]
        start = final = softmax(folds.held_out_logits, axis=1)
        if findings.held_out is not None:
            start, final = findings.held_out[:, folds.held_out]
        weights = as_in_pool(truth, findings.prior)
        return Scored("held_out", truth, start.argmax(axis=1) == truth, final, weights)

    @functools.cached_property
    def _suspects(self) -> list[audits.Suspect] | None:
        if (held_out := self._held_out) is None:
            return None
        folds = self.outcome.folds
        assert folds
        return audits.find_suspects(held_out.truth, held_out.probabilities, folds.held_out)

    @functools.cached_property
    def _audit(self) -> audits.Audit | None:
        setup, job, pool = self.setup, self.setup.job, self.inputs.pool
        if not (setup.config.out and setup.config.report.audit) or job.pool is None or pool is None:
            return None
        corpus = job.pool
        if len(corpus) < len(pool):
            corpus = tokenize(pool.each_text(), setup.pretrained.tokenizer, setup.spec.wording)
        track = functools.partial(self.monitor.track, label="auditing the pool")
        labeled = job.labeled.corpus if job.labeled else None
        seen = self.outcome.findings.pool
        known = seen and passes.Seen(setup.sample, seen.logits, seen.embeddings, None)
        return audits.audit_pool(self.outcome.model, corpus, labeled, job.compute, known, track)

    def _class_counts(self) -> dict[str, Any]:
        job, counts = self.setup.job, {}
        if job.labeled and job.labeled.labels is not None:
            counts["your labels"] = np.bincount(job.labeled.labels, minlength=job.classes)
        for summary in self.outcome.rounds[1:]:
            if "predicted_counts" in summary:
                counts[f"before round {summary['round']}"] = summary["predicted_counts"]
            counts[f"chosen in round {summary['round']}"] = summary["class_counts"]
        if self._audit is not None:
            counts["final model"] = np.bincount(self._audit.label, minlength=job.classes)
        return counts


def _text(rows: Rows, row: int) -> str:
    return audits.joined(rows.texts(row, row + 1)[0])


def _last_part(path: str | None) -> str:
    """A report gets passed around, and should not carry the layout of its owner's disk."""
    return PurePosixPath(str(path).replace("\\", "/")).name or "run"
