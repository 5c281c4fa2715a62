"""`jaxst.train`: a whole run, from settings and rows to a folder with a model."""

import functools
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

from jaxst import config as configs
from jaxst.classifier import Classifier, load
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.methods import Method
from jaxst.runs import pipeline, sessions
from jaxst.runs.monitor import Callback, OnProgress, require_tensorboard
from jaxst.serving.predictor import Predictor
from jaxst.store.folder import open_folder
from jaxst.store.saved_model import SavedModel
from jaxst.store.settings import Request
from jaxst.training import hosts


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
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> Run:
    """Trains a classifier, or resumes or reopens the run in `out`.

    Args:
      config: a YAML file or a mapping of settings, which the other arguments override.
      unlabeled, labeled, test: paths, hub names, lists, DataFrames or Datasets. Labeled lists
        hold (text, label) or (a, b, label), and a list of `Path`s is several files. Test rows are
        only ever scored, so their texts are left out of the others.
      method: a method's name, or a `jaxst.methods.Method`.
      callback: called with each event of the log, a dict.
      on_progress: called with the name of the step in hand, its batches done, and their total.
      **settings: any other setting, such as `classes=["a", "b"]`, `model=...`, `seed=1` or
        `auto={"k": 7}`. `out` is the run's folder; without it, nothing is written.

    Raises:
      JaxstError: for any mistake in the settings, the rows, the model or the folder.

    Example:
      run = jaxst.train(unlabeled="tickets.csv", labeled="labeled.csv", out="runs/tickets")
      run.model.predict(["Where is my parcel?"])
    """
    passed = {"unlabeled": unlabeled, "labeled": labeled, "test": test}
    passed = {role: source for role, source in passed.items() if source is not None}
    paths = {role: source if _names_files(source) else None for role, source in passed.items()}
    sources = {role: source for role, source in passed.items() if paths[role] is None}
    own = method if isinstance(method, Method) else None
    chosen = configs.method_settings(own) if own else {"method": method}
    sections = {configs.SECTIONS.get(str(chosen["method"])), "method_options"} if own else set()
    if clash := sorted(settings.keys() & sections):
        raise JaxstError(f"Set the options on the method object, not also in `{clash[0]}`.")
    # An argument left at None is not given, but within a section None is a value.
    given = {key: v for key, v in (settings | chosen).items() if v is not None or "." in key}
    request = Request(configs.combined(config, given, paths), own)
    asked = configs.parse(request.settings)
    request = request._replace(settings=sessions.beneath(request.settings, asked))
    if asked.log.tensorboard:
        require_tensorboard()
    if asked.compute.distributed:
        hosts.join_cluster()
    try:
        with explaining_exhaustion():
            metrics, model = pipeline.run(request, asked, sources, callback, on_progress)
    except OSError as error:
        raise JaxstError(f"{error}. Check the path, its permissions and the free space.") from error
    if model is None:
        return Run(metrics, functools.partial(load, open_folder(str(asked.out))))
    return Run(metrics, functools.partial(_classifier, model))


def _classifier(saved: SavedModel) -> Classifier:
    return Classifier(Predictor(saved))


def _names_files(source: Any) -> bool:
    """Whether `source` is a path or a list of paths. In a list, a string is a text."""
    if isinstance(source, list | tuple) and source:
        return all(isinstance(item, PathLike) for item in source)
    return isinstance(source, str | PathLike)
