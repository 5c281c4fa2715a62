"""The end of a run: evaluating the trained model, and writing it with its report."""

import dataclasses
import time
from typing import Any

from jaxst.data.tables import Roles
from jaxst.data.tokenizing import tokenize
from jaxst.engine.loop import Outcome
from jaxst.evaluation.label_spaces import SeveralLabels
from jaxst.evaluation.results import Results, WholePool, evaluate
from jaxst.evaluation.verdict import Baseline
from jaxst.report import files
from jaxst.report.llm import Asked, llm_metrics
from jaxst.report.summary import Summary, summarize
from jaxst.report.tables import History, given_labels
from jaxst.runs.earlier import TRUSTED_VOTES
from jaxst.runs.metrics import run_metrics
from jaxst.runs.monitor import Monitor
from jaxst.runs.reference import reference_of
from jaxst.runs.setup import Setup
from jaxst.runs.updating import Update, vote_lines
from jaxst.store import stored_embeddings
from jaxst.store.card import model_card
from jaxst.store.examples import EXAMPLES_FILE, Labeled, example_lines
from jaxst.store.folder import RunFolder
from jaxst.store.saved_model import SavedModel
from jaxst.store.sources import write_sources
from jaxst.task.checking import CheckedTask
from jaxst.training import hosts
from jaxst.training.mesh import to_host


def finish(
    task: CheckedTask,
    setup: Setup,
    outcome: Outcome,
    monitor: Monitor,
    update: Update | None,
    folder: RunFolder | None,
    began: float,
    asked: Asked | None = None,
) -> tuple[dict[str, Any], SavedModel]:
    """Returns the metrics and the model. `began` is the monotonic time at which training began."""
    results = _evaluate(task, setup, outcome, monitor)
    for source in results.weak_labels.sources if results.weak_labels else ():
        if source.fault:
            monitor.warn(f"The source {source.name!r} {source.fault}, so its labels were not used.")
    summary = summarize(results, setup.spec.classes, max(setup.truncated.values(), default=0))
    if update:
        summary = summary._replace(change=_change(update, task, results))
    seconds = time.monotonic() - began
    metrics = run_metrics(setup, outcome, results, summary, monitor.warnings, seconds)
    metrics |= llm_metrics(asked, results, metrics) if asked else {}
    scores: dict[str, Any] = {key: metrics[key] for key in ("start", "test") if key in metrics}
    monitor.record({"event": "end", "step": outcome.steps, **scores})
    monitor.say(
        "\n".join([*summary.lines(), f"{results.verdict.headline} {results.verdict.detail}"])
    )

    spec = setup.spec
    if isinstance(results.space, SeveralLabels):
        spec = dataclasses.replace(spec, thresholds=results.space.thresholds)
    trained = dataclasses.replace(setup.pretrained, params=to_host(outcome.model.all_params))
    card = model_card(trained, spec, metrics)
    baseline = results.familiarity, reference_of(results, outcome.findings, len(spec.classes))
    saved = SavedModel(trained, spec, card, _examples(task, setup), *baseline)
    if folder:
        context = _report_context(task, setup, outcome, summary)
        hosts.on_leader(lambda: _write(folder, task, setup, saved, results, metrics, context))
        monitor.say(f"The report is {folder.path / 'report.html'}")
    return metrics, saved


def _evaluate(task: CheckedTask, setup: Setup, outcome: Outcome, monitor: Monitor) -> Results:
    job, pool = setup.job, task.inputs.pool
    # The weak labels' sources are judged in the audit, even if no table is written.
    is_audited = task.votes or (setup.config.out and setup.config.report.audit)
    audited = job.pool if is_audited else None
    if audited and pool and len(audited) < len(pool):
        audited = tokenize(pool.each_text(), setup.pretrained.tokenizer, setup.spec.wording)
    baseline: Baseline = "earlier model" if setup.continues else "zero-shot"
    if job.votes is not None and job.votes.any():
        baseline = "weak labels as they are"
    elif job.labeled:
        baseline = "labels only"
    whole = WholePool(audited, setup.sample, task.votes)
    return evaluate(job, outcome, baseline, setup.test, whole, monitor.track)


def _change(update: Update, task: CheckedTask, results: Results) -> dict[str, float]:
    answers = {}
    if results.audit and task.inputs.pool:
        found = results.audit.answers(results.space, list(task.config.classes or ()))
        pairs = zip(task.inputs.pool.each_text(), found, strict=True)
        answers = {text: [one] if isinstance(one, str) else one for text, one in pairs}
    return update.change(answers, results.test)


def _examples(task: CheckedTask, setup: Setup) -> tuple[Labeled, ...]:
    if (rows := task.inputs.labeled) is None:
        return ()
    names = (
        given_labels(rows)
        if rows.has_lists
        else [setup.spec.classes[label] for label in task.labels["labeled"]]
    )
    return tuple(zip(rows.each_text(), names, strict=True))


def _report_context(
    task: CheckedTask, setup: Setup, outcome: Outcome, summary: Summary
) -> files.Context:
    findings = outcome.findings
    return files.Context(
        out=str(setup.config.out),
        model=str(setup.config.model),
        classes=setup.config.classes or {},
        labeled=task.inputs.labeled if setup.job.labeled else None,
        pool=task.inputs.pool,
        test=task.inputs.test,
        history=History(outcome.ledger, setup.sample, findings.is_far, findings.is_repeat),
        picked=setup.job.picked,
        weak_labels=setup.config.weak_labels,
        columns=setup.spec.columns or Roles(()),
        audit=setup.config.report.audit,
        label_next=setup.config.report.label_next,
        summary=summary,
    )


def _write(
    folder: RunFolder,
    task: CheckedTask,
    setup: Setup,
    saved: SavedModel,
    results: Results,
    metrics: dict[str, Any],
    context: files.Context,
) -> None:
    folder.write_model(saved.write)
    if saved.examples:
        folder.write(EXAMPLES_FILE, example_lines(saved.examples))
    if task.inputs.sources:
        write_sources(folder, task.inputs.sources)
    if context.weak_labels and context.labeled:
        folder.write(TRUSTED_VOTES, vote_lines(context.labeled, context.weak_labels))
    if entries := setup.job.cache and setup.job.cache.entries():
        encoder = stored_embeddings.encoder_digest(setup.pretrained, setup.config.compute.dtype)
        folder.write_bytes(
            stored_embeddings.EMBEDDINGS_FILE, stored_embeddings.to_bytes(entries, encoder)
        )
    for name, pieces in files.report_files(results, metrics, context).items():
        # A run that finishes again, after it lost its model, may find labels typed into these.
        if name not in files.LABEL_TABLES or not (folder.path / name).exists():
            folder.write(name, pieces)
    folder.write_json("metrics.json", metrics)
