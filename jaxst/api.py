"""`jaxst.train`: a whole run, from settings and rows to a folder with a model."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import jax
import numpy as np

from jaxst import config as configs
from jaxst.classifier import Classifier, load
from jaxst.data.tables import csv_lines
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.methods import Method, Plan
from jaxst.methods.loop import self_train
from jaxst.models import Pretrained, load_pretrained
from jaxst.report.rounds import round_file, round_table
from jaxst.runs import identity
from jaxst.runs.card import model_card
from jaxst.runs.conclusion import Conclusion, assess_start
from jaxst.runs.folder import RunFolder
from jaxst.runs.inputs import Inputs, read_inputs
from jaxst.runs.monitor import Callback, Monitor, require_tensorboard
from jaxst.runs.setup import Setup, prepare, settle_task
from jaxst.training import hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.mesh import to_host
from jaxst.training.model import Model
from jaxst.training.passes import Measures


class Run:
    """A finished run.

    Attributes:
      metrics: the contents of `metrics.json`.
      model: the trained `Classifier`.
    """

    def __init__(self, metrics: dict[str, Any], get_model: Callable[[], Classifier]) -> None:
        self.metrics, self._get_model = metrics, get_model

    @functools.cached_property
    def model(self) -> Classifier:
        return self._get_model()


def train(
    config: Mapping[str, Any] | str | PathLike[str] | None = None,
    *,
    unlabeled: Any = None,
    labeled: Any = None,
    test: Any = None,
    method: str | Method | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Run:
    """Trains a classifier, or resumes or reopens the run in `out`.

    Args:
      config: a YAML file or a mapping of settings, which the other arguments override.
      unlabeled, labeled, test: paths, hub names, lists, DataFrames or Datasets. Labeled lists
        hold (text, label) or (a, b, label). Test rows are only ever scored.
      method: a method's name, or a `jaxst.methods.Method`.
      callback: called with each event of the log, a dict.
      **settings: any other setting, such as `classes=["a", "b"]`, `model=...`, `seed=1` or
        `auto={"k": 7}`. `out` is the run's folder; without it, nothing is written.

    Raises:
      JaxstError: for any mistake in the settings, the rows, the model or the folder.

    Example:
      run = jaxst.train(unlabeled="tickets.csv", labeled="labeled.csv", out="runs/tickets")
      run.model.predict(["Where is my parcel?"])
    """
    sources = {"unlabeled": unlabeled, "labeled": labeled, "test": test}
    paths = {
        role: source if isinstance(source, str | PathLike) else None
        for role, source in sources.items()
        if source is not None
    }
    chosen = configs.method_settings(method) if isinstance(method, Method) else {"method": method}
    if clash := sorted(settings.keys() & chosen.keys()):
        raise JaxstError(f"Set the options on the method object, not also in `{clash[0]}`.")
    # An argument left at None is not given, but within a section None is a value.
    given = {key: v for key, v in (settings | chosen).items() if v is not None or "." in key}
    asked = configs.parse(config, given, paths)
    sources = {role: getattr(asked, role) if s is None else s for role, s in sources.items()}
    if asked.log.tensorboard:
        require_tensorboard()
    if asked.compute.distributed:
        hosts.join_cluster()
    try:
        with explaining_exhaustion():
            return _run(asked, sources, method if isinstance(method, Method) else None, callback)
    except OSError as error:
        raise JaxstError(f"{error}. Check the path, its permissions and the free space.") from error


def _run(
    config: configs.Config,
    sources: dict[str, Any],
    method: Method | None,
    callback: Callback | None,
) -> Run:
    inputs = read_inputs(**sources, options=config.data)
    folder = RunFolder(config.out) if config.out else None
    monitor = Monitor(verbose=False)
    if hosts.is_leader():
        path = folder.path if folder else None
        monitor = Monitor(config.log.progress, path, config.log.tensorboard, callback)
    for note in inputs.notes:
        monitor.say(note)

    method = method or configs.build_method(config)
    config = settle_task(configs.with_options_of(method, config), method, inputs)
    digests = {role: rows.digest() for role, rows in inputs.parts.items()}

    revision, pretrained = config.revision, None
    if folder and (stored := folder.record()):
        identity.check_same_run(stored, config, digests, folder.name)
        if identity.is_local(config):
            pretrained = load_pretrained(str(config.model))
            identity.check_same_model(stored, pretrained, folder.name)
        if metrics := folder.metrics():
            monitor.say(f"{folder.name} already holds this run, finished.")
            return Run(metrics, functools.partial(load, folder.path))
        revision = stored["model"]["revision"]

    pretrained = pretrained or load_pretrained(str(config.model), revision)
    setup = prepare(config, method, inputs, pretrained)
    model = setup.model(jax.devices())
    _announce(setup, model, monitor)
    with contextlib.ExitStack() as stack:
        checkpoints = None
        if folder:
            record = identity.make_record(config, setup.config, digests, pretrained)
            check = functools.partial(_check_unclaimed, folder, config, digests, pretrained)
            claim = folder.claimed(record, configs.as_dict(setup.config), check)
            hosts.on_leader(lambda: stack.enter_context(claim))
            checkpoints = Checkpoints(folder.path / "checkpoints", config.checkpoint)
            stack.callback(checkpoints.close)
            if config.report.rounds and inputs.pool:
                numbers = inputs.pool.numbers[setup.sample]
                monitor.on_plan = functools.partial(_write_round, folder, numbers, setup)
        stack.callback(monitor.close)
        classifier, conclusion = _fit(setup, inputs, model, monitor, checkpoints)
        if folder:
            hosts.on_leader(lambda: _write(folder, classifier, conclusion))
            monitor.say(f"The report is {folder.path / 'report.html'}")
    return Run(conclusion.metrics, lambda: classifier)


def _check_unclaimed(
    folder: RunFolder, config: configs.Config, digests: dict[str, str], pretrained: Pretrained
) -> None:
    """Another run may have come and gone while the model loaded."""
    if stored := folder.record():
        identity.check_same_run(stored, config, digests, folder.name)
        identity.check_same_model(stored, pretrained, folder.name)
        if folder.metrics():
            raise JaxstError(f"Another run has just finished in {folder.name}. Use its model.")


def _announce(setup: Setup, model: Model, monitor: Monitor) -> None:
    config, task = setup.config, setup.job.task
    monitor.say(
        f"Method {config.method} on {config.model} ({config.head} head), {model.mesh.size} "
        f"device(s): {task.classes} classes, {task.labeled} labeled and {task.pool} unlabeled rows."
    )
    for section in configs.idle_sections(config):
        monitor.say(f"The settings under {section} have no effect on the method {config.method}.")
    for note in setup.notes:
        monitor.say(note)


def _fit(
    setup: Setup, inputs: Inputs, model: Model, monitor: Monitor, checkpoints: Checkpoints | None
) -> tuple[Classifier, Conclusion]:
    began, assess = time.monotonic(), functools.partial(assess_start, setup, monitor)
    outcome = self_train(setup.job, model, monitor, checkpoints, assess)
    conclusion = Conclusion(setup, inputs, outcome, monitor, began)
    metrics = conclusion.metrics
    scores: dict[str, Any] = {key: metrics[key] for key in ("start", "test") if key in metrics}
    monitor.record({"event": "end", "step": outcome.steps, **scores})
    monitor.say(f"{conclusion.verdict.headline} {conclusion.verdict.detail}")
    params = to_host(outcome.model.all_params)
    trained = dataclasses.replace(setup.pretrained, params=params)
    return Classifier(trained, setup.spec, model_card(trained, setup.spec, metrics)), conclusion


def _write_round(
    folder: RunFolder, numbers: np.ndarray, setup: Setup, round: int, plan: Plan, measures: Measures
) -> None:
    lines = csv_lines(round_table(plan, measures, numbers, setup.spec.classes))
    hosts.on_leader(lambda: folder.write(round_file(round), lines))


def _write(folder: RunFolder, classifier: Classifier, conclusion: Conclusion) -> None:
    folder.write_model(classifier.save)
    for name, pieces in conclusion.files().items():
        folder.write(name, pieces)
    folder.write_json("metrics.json", conclusion.metrics)
