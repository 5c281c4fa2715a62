"""Runs an experiment's unfinished cells, and keeps its tables up to date."""

import contextlib
import importlib.util
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxst import api
from jaxst import config as configs
from jaxst.classifier import load
from jaxst.data.tables import overlap
from jaxst.errors import JaxstError, located
from jaxst.experiments import pseudo_labels, rendering
from jaxst.experiments.cells import Cell, share, task_cells
from jaxst.experiments.design import Design, read_design
from jaxst.experiments.folder import ExperimentFolder, Result
from jaxst.experiments.results import ExperimentResults, collect
from jaxst.experiments.task_data import TaskData, read_task

# The largest share of an experiment's time that goes into updating its tables.
_TABLES_TIME_SHARE = 0.02


class Flags(NamedTuple):
    """The flags of `jaxst experiment`. `worker` is (this worker's index, the number of workers)."""

    worker: tuple[int, int]
    keep_models: bool
    plots: bool
    tables_only: bool


def run_experiment(
    config: str, out: str, flags: Flags, say: Callable[[str], None]
) -> tuple[str, list[str]]:
    """Runs a worker's share. Gives the Markdown tables so far, and why each failed cell failed."""
    design, folder = read_design(config), ExperimentFolder(out)
    plot = _plotter() if flags.plots else None
    data: dict[str, TaskData] = {}
    for name, task in design.tasks.items():
        with located(f"tasks.{name}"):
            classes = configs.parse(design.settings, task.settings).named_classes
            options = design.read_options(name, folder.task_settings(name))
            data[name] = read_task(task, options, say, classes)
    cells = [
        cell for name in data for cell in task_cells(design, name, data[name], folder.settings)
    ]

    def results() -> ExperimentResults:
        return collect(design, ((cell, found) for cell in cells if (found := folder.result(cell))))

    def tables() -> Mapping[str, str]:
        return rendering.files(results(), design)

    tables()  # Refuses a folder with other settings, before anything is written.
    folder.create()
    own, failures = [] if flags.tables_only else share(cells, *flags.worker), []
    with _throttled(lambda: folder.write(tables)) as update_tables:
        for number, cell in enumerate(own, 1):
            try:
                with folder.claimed(cell):
                    if result := folder.result(cell):
                        folder.tidy(cell, result)
                        continue
                    say(f"[{number}/{len(own)}] {cell.name}")
                    _run_cell(cell, cells, data[cell.task], folder, flags.keep_models)
            except JaxstError as error:
                failures.append(f"{cell.name}: {error}")
                say(failures[-1])
            update_tables()
    if plot:
        folder.write(lambda: plot(results(), design))
    return tables()[rendering.MARKDOWN], failures


@contextlib.contextmanager
def _throttled(write: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Yields a `write` that is skipped if it ran too recently, and always writes on exit.

    Writing the tables reads every cell, so doing it after each cell would take quadratic time.
    """
    due = time.monotonic()

    def write_if_due() -> None:
        nonlocal due
        if (start := time.monotonic()) >= due:
            write()
            due = start + (time.monotonic() - start) / _TABLES_TIME_SHARE

    try:
        yield write_if_due
    finally:
        write()


def _run_cell(
    cell: Cell, cells: Sequence[Cell], data: TaskData, folder: ExperimentFolder, keep_model: bool
) -> None:
    folder.record(cell, None)
    twins = () if keep_model else cells  # A borrowed result has no model to keep.
    result = _borrowed(cell, twins, folder) or _trained(cell, cells, data, folder)
    result["model_kept"] = keep_model
    folder.record(cell, result)
    folder.tidy(cell, result)


def _borrowed(cell: Cell, cells: Sequence[Cell], folder: ExperimentFolder) -> Result | None:
    """Finds the result of a cell with the same identity, such as zero-shot under another seed."""
    for twin in cells:
        if twin.identity == cell.identity and (result := folder.result(twin)):
            return result | {"same_as": result["same_as"] or twin.name}
    return None


def _trained(cell: Cell, cells: Sequence[Cell], data: TaskData, folder: ExperimentFolder) -> Result:
    """Trains the cell without test rows, and then scores its model on them."""
    labeled, pool, truth = data.split(cell.seed, cell.pool_labels)
    # Defaults that a run fills in, such as the learning rate, must not differ between seeds.
    seeds = (other for other in cells if (other.task, other.method) == (cell.task, cell.method))
    resolved = folder.resolved([cell, *seeds])
    left_open = {k: resolved[k] for k, v in cell.identity.items() if v is None and k in resolved}
    run = api.train(
        configs.combined(configs.as_dict(cell.config), left_open),
        out=folder.run_path(cell),
        labeled=labeled and labeled.table,
        unlabeled=pool and pool.table,
    )
    model = load(folder.run_path(cell), dtype=cell.config.compute.dtype)
    tests = data.tests
    for seen in filter(None, (labeled, pool)):  # A draw keeps test texts with other spacing.
        tests = {name: rows.masked(~overlap(seen, rows)) for name, rows in tests.items()}
    return {
        "tests": {name: model.evaluate(rows.table) for name, rows in tests.items()},
        "rows": run.metrics["rows"],
        # A resumed run knows only the time since its last start.
        "seconds": None if run.metrics["resumed_from_step"] else run.metrics["seconds"],
        "same_as": None,
        **pseudo_labels.check_run(folder.run_path(cell), run.metrics["rounds"][1:], truth),
    }


def _plotter() -> Callable[[ExperimentResults, Design], Mapping[str, bytes]]:
    if importlib.util.find_spec("matplotlib") is None:
        raise JaxstError("--plots needs matplotlib. Run: pip install matplotlib")
    from jaxst.experiments import plots

    return plots.files
