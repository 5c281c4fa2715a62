"""The stages of a run, in order: read, check, tokenise, train, evaluate and write."""

import contextlib
import dataclasses
import functools
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxst import config as configs
from jaxst.data.messages import counted
from jaxst.data.tables import Rows, csv_lines, text_key
from jaxst.engine.loop import self_train
from jaxst.errors import JaxstError
from jaxst.evaluation.results import assess_start
from jaxst.methods import Auto, Plan
from jaxst.models import Pretrained, load_pretrained
from jaxst.report import rounds
from jaxst.runs import forecast
from jaxst.runs.asking import ask_llm
from jaxst.runs.earlier import Earlier
from jaxst.runs.finishing import finish
from jaxst.runs.monitor import Callback, Monitor, OnProgress
from jaxst.runs.presets import presets
from jaxst.runs.setup import Setup, prepare
from jaxst.runs.setup_notes import setup_notes
from jaxst.runs.updating import Update, read_update
from jaxst.store import identity
from jaxst.store.examples import read_examples
from jaxst.store.folder import RunFolder
from jaxst.store.identity import RunRecord
from jaxst.store.saved_model import SavedModel
from jaxst.store.settings import Request, deciding, is_local
from jaxst.task.checking import CheckedTask, check_task
from jaxst.task.inputs import read_inputs
from jaxst.task.reader import Paths
from jaxst.training import agreement, hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.compute import product_precision
from jaxst.training.model import Model
from jaxst.training.seen import Measures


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
    earlier: Earlier | None = None,
) -> tuple[CheckedTask, Update | None]:
    """Reads and checks the rows, and refuses them or the settings if they are not `stored`'s.

    `sources` holds the rows that were passed as objects. The settings name the others.
    """
    config, method = request.resolve(stored.settings if stored else None)
    named = {role: getattr(config, role) for role in ("unlabeled", "labeled", "test")}
    given = {role: Paths(n) if isinstance(n, tuple) else n for role, n in named.items()}
    given |= sources
    first_rules = bool(stored and stored.has_first_rules)
    update = read_update(earlier, config, given, first_rules) if earlier else None
    if update:
        inputs = update.inputs
    else:
        inputs = read_inputs(
            **given,
            options=config.data,
            weak_labels=config.weak_labels,
            multi_label=config.multi_label,
            none_class=config.none_class,
            classes=config.classes or (),
            first_rules=first_rules,
        )
    for note in inputs.notes:
        say(note)
    if not stored:
        preset = presets(config, method, inputs, accelerators)
        if update:
            preset.settings["classes"] = update.classes
        config, method = request.resolve(presets=preset.settings)
        for note in preset.notes:
            say(note)
    if folder and stored:
        stored.check_rows(inputs.digests, folder.name)
    task = check_task(config, method, inputs)
    if task.saved and inputs.test and not first_rules:
        _check_unseen(inputs.test, str(config.model))
    for note in task.notes:
        say(note)
    if folder and stored:
        stored.check_settings(deciding(task.config, method), folder.name)
    return task, update


def _check_unseen(test: Rows, model: str) -> None:
    """Refuses test rows that were labeled rows of the run that made the starting `model`."""
    folder = Path(model).expanduser().absolute()
    examples = read_examples(folder.parent if folder.name == "model" else folder)
    trained = {text_key(text) for text, _ in examples}
    if count := sum(text_key(text) in trained for text in test.each_text()):
        raise JaxstError(
            f"{model} was trained on {counted(count, 'text')} of {test.name}, so its test scores "
            "would be too high. Give --test other rows, or leave it out."
        )


def dry_run(*layers: configs.Layer, accelerators: int | None = None) -> Setup:
    """Prepares the run that these settings describe, without its test rows, and trains nothing."""
    request = Request(configs.combined(*layers))
    task, _ = _read_task(request, {"test": None}, accelerators=accelerators)
    if not task.inputs.parts:
        raise JaxstError("The rows decide the shapes. Give --unlabeled or --labeled.")
    return prepare(task)


def run(
    request: Request,
    asked: configs.Config,
    sources: Mapping[str, Any],
    callback: Callback | None,
    on_progress: OnProgress | None = None,
) -> Finished:
    """Trains, resumes or reopens the run. `asked` is `request` under today's defaults."""
    with hosts.stopping_together():
        folder = RunFolder(asked.out) if asked.out else None
        stored = folder.record() if folder else None
        if earlier := Earlier.read(asked.update) if asked.update else None:
            if folder and folder.path == earlier.folder.path:
                raise JaxstError(
                    "--update leaves the earlier run as it is. Give --out a new folder."
                )
            request = request._replace(settings=earlier.beneath(request.settings))
        elif asked.rename:
            raise JaxstError("--rename changes an earlier run's classes. Name it with --update.")
        monitor = Monitor(verbose=False)
        if hosts.is_leader():
            path = folder.path if folder else None
            monitor = Monitor(asked.log.progress, path, asked.log.tensorboard, callback)
            monitor.on_progress = on_progress
        task, update = _read_task(request, sources, folder, stored, monitor.warn, earlier=earlier)
        pretrained = metrics = None
        if folder and stored:
            pretrained, metrics = _reopen(folder, stored, task, monitor)
        if not metrics:
            revision = stored.model["revision"] if stored else task.config.revision
            pretrained = pretrained or load_pretrained(str(task.config.model), revision)
            task = _with_recorded_teacher(task, stored) if stored else task
            setup = prepare(task, pretrained, update.is_picked() if update else task.inputs.picked)
    found = {"is given": folder, "holds a run": stored, "holds a finished run": metrics}
    agreement.require_equal({f"whether --out {what}": bool(v) for what, v in found.items()})
    if metrics:
        monitor.say(f"{asked.out} already holds this run, finished. To add labels, use --update.")
        return Finished(metrics, None)
    assert pretrained
    if jax.process_count() > 1:
        agreement.require_equal(
            identity.shared_facts(setup.config, task.inputs.digests, pretrained)
        )
    model = setup.model(jax.devices())
    _announce(task, setup, model, monitor)
    if folder is None:
        return _train(task, setup, model, monitor, update, bool(asked.llm.model))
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
        # An update inherits the LLM's answers, but sends texts only if its own command says --llm.
        may_send = bool(asked.llm.model) and not folder.has_checkpoint()
        return _train(task, setup, model, monitor, update, may_send, folder, checkpoints)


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


def _with_recorded_teacher(task: CheckedTask, stored: RunRecord) -> CheckedTask:
    """A branch or tag that the user gave may have moved since the run began."""
    commit = stored.resolved.get("teacher.revision")
    teacher = dataclasses.replace(task.config.teacher, revision=commit)
    return dataclasses.replace(task, config=dataclasses.replace(task.config, teacher=teacher))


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
    update: Update | None,
    may_send: bool,
    folder: RunFolder | None = None,
    checkpoints: Checkpoints | None = None,
) -> Finished:
    with contextlib.closing(monitor), product_precision(model.mesh):
        began, asked = time.monotonic(), None
        if task.config.llm.model:
            task, setup, asked = ask_llm(task, setup, model, monitor, update, folder, may_send)
        assess = functools.partial(assess_start, setup.job, setup.test, monitor.track)
        outcome = self_train(setup.job, model, monitor, checkpoints, assess)
        return Finished(*finish(task, setup, outcome, monitor, update, folder, began, asked))


def _write_round(
    folder: RunFolder, task: CheckedTask, setup: Setup, round: int, plan: Plan, measures: Measures
) -> None:
    assert task.inputs.pool
    numbers = task.inputs.pool.numbers[setup.sample]
    lines = csv_lines(rounds.round_table(plan, measures, numbers, setup.spec.classes))
    hosts.on_leader(lambda: folder.write(rounds.round_file(round), lines))
