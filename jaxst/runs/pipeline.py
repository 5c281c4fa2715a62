"""The stages of a run, in order: read, check, tokenise, train, evaluate and write."""

import contextlib
import dataclasses
import functools
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax

from jaxst import config as configs
from jaxst.data.tables import Roles, csv_lines
from jaxst.data.tokenizing import tokenize
from jaxst.engine.loop import Outcome, self_train
from jaxst.errors import JaxstError
from jaxst.evaluation.results import Results, assess_start, evaluate
from jaxst.evaluation.verdict import Baseline
from jaxst.methods import Auto, Plan
from jaxst.models import Pretrained, load_pretrained
from jaxst.report import files, rounds
from jaxst.report.summary import Summary, summarize
from jaxst.runs import forecast, identity, stored_embeddings
from jaxst.runs.card import model_card
from jaxst.runs.examples import EXAMPLES_FILE, Labeled, example_lines
from jaxst.runs.folder import RunFolder
from jaxst.runs.identity import RunRecord
from jaxst.runs.inputs import read_inputs
from jaxst.runs.metrics import run_metrics
from jaxst.runs.monitor import Callback, Monitor
from jaxst.runs.presets import presets
from jaxst.runs.saved_model import SavedModel
from jaxst.runs.settings import Request, deciding, is_local
from jaxst.runs.setup import Setup, prepare, setup_notes
from jaxst.runs.task import CheckedTask, check_task
from jaxst.training import agreement, hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.compute import product_precision
from jaxst.training.mesh import to_host
from jaxst.training.model import Model
from jaxst.training.passes import Measures


class Finished(NamedTuple):
    """`model` is None if the run had finished before, so that it is loaded only when needed."""

    metrics: dict[str, Any]
    model: SavedModel | None


def _read_task(
    request: Request,
    sources: Mapping[str, Any],
    folder: RunFolder | None = None,
    stored: RunRecord | None = None,
    say: Callable[[str], None] = lambda note: None,
    accelerators: int | None = None,
) -> CheckedTask:
    """Reads and checks the rows, and refuses them or the settings if they are not `stored`'s.

    `sources` holds the rows that were passed as objects. The settings name the others.
    """
    config, method = request.resolve(stored.settings if stored else None)
    named = {role: getattr(config, role) for role in ("unlabeled", "labeled", "test")}
    inputs = read_inputs(**named | dict(sources), options=config.data)
    for note in inputs.notes:
        say(note)
    if not stored:
        preset = presets(config, method, inputs, accelerators)
        config, method = request.resolve(presets=preset.settings)
        for note in preset.notes:
            say(note)
    if folder and stored:
        stored.check_rows(inputs.digests, folder.name)
    task = check_task(config, method, inputs)
    if folder and stored:
        stored.check_settings(deciding(task.config, method), folder.name)
    return task


def dry_run(*layers: configs.Layer, accelerators: int | None = None) -> Setup:
    """Prepares the run that these settings describe, without its test rows, and trains nothing."""
    task = _read_task(Request(configs.combined(*layers)), {"test": None}, accelerators=accelerators)
    if not task.inputs.parts:
        raise JaxstError("The rows decide the shapes. Give --unlabeled or --labeled.")
    return prepare(task)


def run(
    request: Request, asked: configs.Config, sources: Mapping[str, Any], callback: Callback | None
) -> Finished:
    """Trains, resumes or reopens the run. `asked` is `request` under today's defaults."""
    with hosts.stopping_together():
        folder = RunFolder(asked.out) if asked.out else None
        stored = folder.record() if folder else None
        monitor = Monitor(verbose=False)
        if hosts.is_leader():
            path = folder.path if folder else None
            monitor = Monitor(asked.log.progress, path, asked.log.tensorboard, callback)
        task = _read_task(request, sources, folder, stored, monitor.warn)
        pretrained = metrics = None
        if folder and stored:
            pretrained, metrics = _reopen(folder, stored, task, monitor)
        if not metrics:
            revision = stored.model["revision"] if stored else task.config.revision
            pretrained = pretrained or load_pretrained(str(task.config.model), revision)
            setup = prepare(task, pretrained)
    found = {"is given": folder, "holds a run": stored, "holds a finished run": metrics}
    agreement.require_equal({f"whether --out {what}": bool(v) for what, v in found.items()})
    if metrics:
        monitor.say(f"{asked.out} already holds this run, finished.")
        return Finished(metrics, None)
    assert pretrained
    if jax.process_count() > 1:
        agreement.require_equal(identity.shared_facts(setup.config, task.inputs, pretrained))
    model = setup.model(jax.devices())
    _announce(task, setup, model, monitor)
    if folder is None:
        return _train(task, setup, model, monitor)
    record = RunRecord(
        model=identity.describe_model(pretrained),
        data=task.inputs.digests,
        given=request.given(task.config, task.method),
        resolved=deciding(_with_template(setup), task.method),
        method_file=identity.method_file_digest(task.method),
    )
    background = setup.config.compute.runs_ahead(model.mesh)
    with _claimed(folder, record, stored, setup.config, background) as checkpoints:
        if setup.config.report.rounds:
            monitor.on_plan = functools.partial(_write_round, folder, task, setup)
        return _train(task, setup, model, monitor, folder, checkpoints)


def _reopen(
    folder: RunFolder, stored: RunRecord, task: CheckedTask, monitor: Monitor
) -> tuple[Pretrained | None, dict[str, Any] | None]:
    """Checks a stored run's method file and model.

    Returns:
      The starting model if checking it meant loading it, and the metrics if the run has finished.
    """
    if stored.method_file not in (None, identity.method_file_digest(task.method)):
        edited = (
            f"The file of the method {task.config.method} has changed since the run in "
            f"{folder.name} began. If the method now works differently, use a new --out."
        )
        warnings.warn(edited, stacklevel=4)  # Unlike a note, it shows without `log.progress`.
        monitor.warnings.append(edited)
    name, pretrained = str(task.config.model), None
    if is_local(name):
        pretrained = load_pretrained(name)
        stored.check_model(identity.describe_model(pretrained), folder.name)
    return pretrained, folder.metrics()


def _with_template(setup: Setup) -> configs.Config:
    """Adds the completed template to the settings, since its default wording may change too."""
    template = setup.spec.entailment and setup.spec.wording.template
    return dataclasses.replace(setup.config, template=template or setup.config.template)


def _announce(task: CheckedTask, setup: Setup, model: Model, monitor: Monitor) -> None:
    config, sizes = setup.config, setup.job.task
    monitor.say(
        f"Method {config.method} on {config.model} ({config.head} head), {model.mesh.size} "
        f"device(s): {sizes.classes} classes, {sizes.labeled} labeled and {sizes.pool} unlabeled "
        "rows."
    )
    if config.prefix:
        monitor.say(f"Each text gets the prefix {config.prefix!r}. See --prefix.")
    for section in configs.idle_sections(config):
        monitor.warn(f"The settings under {section} have no effect on the method {config.method}.")
    for note in setup_notes(task, setup):
        monitor.warn(note)
    if config.log.progress and isinstance(task.method, Auto):
        seconds = forecast.expected_seconds(setup, task.method, forecast.measured_speed())
        monitor.say(f"At --effort {config.effort}, expect about {forecast.in_words(seconds)}.")


@contextlib.contextmanager
def _claimed(
    folder: RunFolder,
    record: RunRecord,
    checked: RunRecord | None,
    config: configs.Config,
    background: bool,
) -> Iterator[Checkpoints]:
    """Locks the folder on the first host, and opens its checkpoints on every host."""

    def check_again() -> None:
        """Another run may have started, or even finished, while the model loaded."""
        if stored := folder.record():
            if stored != checked:
                stored.check_rows(record.data, folder.name)
                stored.check_settings(record.resolved, folder.name)
            stored.check_model(record.model, folder.name)
            if folder.metrics():
                raise JaxstError(f"Another run has just finished in {folder.name}. Use its model.")

    with contextlib.ExitStack() as stack:
        claim = folder.claimed(record, configs.as_dict(config), check_again)
        hosts.on_leader(lambda: stack.enter_context(claim))
        agreement.require_shared(folder.path / "run.json")
        checkpoints = Checkpoints(folder.path / "checkpoints", config.checkpoint, background)
        stack.callback(checkpoints.close)
        yield checkpoints


def _train(
    task: CheckedTask,
    setup: Setup,
    model: Model,
    monitor: Monitor,
    folder: RunFolder | None = None,
    checkpoints: Checkpoints | None = None,
) -> Finished:
    with contextlib.closing(monitor), product_precision(model.mesh):
        began = time.monotonic()
        assess = functools.partial(assess_start, setup.job, setup.test, monitor.track)
        outcome = self_train(setup.job, model, monitor, checkpoints, assess)
        results = _evaluate(task, setup, outcome, monitor)
        summary = summarize(results, setup.spec.classes, max(setup.truncated.values(), default=0))
        seconds = time.monotonic() - began
        metrics = run_metrics(setup, outcome, results, summary, monitor.warnings, seconds)
        scores: dict[str, Any] = {key: metrics[key] for key in ("start", "test") if key in metrics}
        monitor.record({"event": "end", "step": outcome.steps, **scores})
        verdict = f"{results.verdict.headline} {results.verdict.detail}"
        monitor.say("\n".join([*summary.lines(), verdict]))
        trained = dataclasses.replace(setup.pretrained, params=to_host(outcome.model.all_params))
        card = model_card(trained, setup.spec, metrics)
        saved = SavedModel(trained, setup.spec, card, _examples(task, setup))
        if folder:
            context = _report_context(task, setup, outcome, summary)
            hosts.on_leader(lambda: _write_embeddings(folder, setup))
            hosts.on_leader(lambda: _write(folder, saved, results, metrics, context))
            monitor.say(f"The report is {folder.path / 'report.html'}")
    return Finished(metrics, saved)


def _evaluate(task: CheckedTask, setup: Setup, outcome: Outcome, monitor: Monitor) -> Results:
    job, pool = setup.job, task.inputs.pool
    audited = job.pool if setup.config.out and setup.config.report.audit else None
    if audited and pool and len(audited) < len(pool):
        audited = tokenize(pool.each_text(), setup.pretrained.tokenizer, setup.spec.wording)
    unlabeled_start: Baseline = "earlier model" if setup.continues else "zero-shot"
    baseline: Baseline = "labels only" if job.labeled else unlabeled_start
    return evaluate(job, outcome, baseline, setup.test, audited, setup.sample, monitor.track)


def _examples(task: CheckedTask, setup: Setup) -> tuple[Labeled, ...]:
    if (rows := task.inputs.labeled) is None:
        return ()
    names = (setup.spec.classes[label] for label in task.labels["labeled"])
    return tuple(zip(rows.each_text(), names, strict=True))


def _report_context(
    task: CheckedTask, setup: Setup, outcome: Outcome, summary: Summary
) -> files.Context:
    return files.Context(
        out=str(setup.config.out),
        model=str(setup.config.model),
        classes=setup.config.classes or {},
        labeled=task.inputs.labeled if setup.job.labeled else None,
        pool=task.inputs.pool,
        test=task.inputs.test,
        ledger=outcome.ledger,
        sample=setup.sample,
        columns=setup.spec.columns or Roles(()),
        label_next=setup.config.report.label_next,
        summary=summary,
    )


def _write(
    folder: RunFolder,
    saved: SavedModel,
    results: Results,
    metrics: dict[str, Any],
    context: files.Context,
) -> None:
    folder.write_model(saved.write)
    if saved.examples:
        folder.write(EXAMPLES_FILE, example_lines(saved.examples))
    for name, pieces in files.report_files(results, metrics, context).items():
        folder.write(name, pieces)
    folder.write_json("metrics.json", metrics)


def _write_embeddings(folder: RunFolder, setup: Setup) -> None:
    if entries := setup.job.cache and setup.job.cache.entries():
        encoder = stored_embeddings.encoder_digest(setup.pretrained, setup.config.compute.dtype)
        folder.write_bytes(
            stored_embeddings.EMBEDDINGS_FILE, stored_embeddings.to_bytes(entries, encoder)
        )


def _write_round(
    folder: RunFolder, task: CheckedTask, setup: Setup, round: int, plan: Plan, measures: Measures
) -> None:
    assert task.inputs.pool
    numbers = task.inputs.pool.numbers[setup.sample]
    lines = csv_lines(rounds.round_table(plan, measures, numbers, setup.spec.classes))
    hosts.on_leader(lambda: folder.write(rounds.round_file(round), lines))
