"""An experiment's cells, one for each task, method and seed, checked before any model loads."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from jaxst import config as configs
from jaxst.data import paraphrases
from jaxst.data.templates import Template
from jaxst.errors import JaxstError, located
from jaxst.experiments.design import Design, Settings
from jaxst.experiments.task_data import TaskData
from jaxst.runs.presets import presets
from jaxst.store.settings import Flat, Request, Stored, deciding, is_local
from jaxst.task.checking import check_task
from jaxst.task.classes import choose_classes, label_indices
from jaxst.task.inputs import Inputs

_DECIDING_FILES = {".safetensors", ".json", ".txt", ".model", ".py"}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One run of an experiment.

    Attributes:
      given: the deciding settings that the experiment's config sets.
      identity: everything that decides the scores. Cells with equal identities share a result.
    """

    task: str
    method: str
    seed: int
    config: configs.Config
    pool_labels: bool
    given: Flat
    identity: Flat

    @property
    def name(self) -> str:
        return _name(self.task, self.method, self.seed)


def task_cells(
    design: Design,
    task: str,
    data: TaskData,
    stored: Callable[[Iterable[str]], Stored | None] = lambda names: None,
) -> Iterator[Cell]:
    """Yields the task's cells, by method and then by seed.

    `stored(names)` returns the settings of any of the named cells that has begun. Every seed of
    a method takes its defaults from there, so that a row of a table never mixes old and new ones.
    """
    scored = {"test_digest": {name: rows.digest() for name, rows in data.tests.items()}}
    drawn = {
        "training_digest": data.digest(),
        "per_class": data.task.per_class,
        "pool": data.task.pool,
    }
    # Every seed draws the same classes and as many rows, so the checks need only one seed.
    variants = {name: design.methods[name] for name in design.methods_of(task)}
    kinds = {variant.pool_labels for variant in variants.values()}
    splits = {kind: data.split(design.seeds[0], kind) for kind in kinds}
    for name, variant in variants.items():
        with located(f"{task}/{name}"):
            request = Request(_without_others_sections(design, task, name))
            begun = stored(_name(task, name, s) for s in design.seeds)
            asked, method = request.resolve(begun)
            needs, (labeled, pool, _) = method.needs, splits[variant.pool_labels]
            if needs.needs_labels and labeled is None:
                raise JaxstError(
                    f"The method {asked.method} needs labeled rows, and the task draws none. "
                    "Set the task's per_class, and check that its train has labels."
                )
            inputs = Inputs(labeled, pool, None, ())
            if not begun:
                asked, method = request.resolve(
                    presets=presets(asked, method, inputs, None).settings
                )
            config = check_task(_for_drawn_rows(asked, data), method, inputs).config
            _check_fit(config, data)
        trains = needs.uses_pool or (needs.uses_labels and labeled is not None)
        settings = {key: value for key, value in deciding(config, method).items() if key != "seed"}
        settings |= _local_files(config)
        given = request.given(config, method)
        for seed in design.seeds:
            training = drawn | {"pool_labels": variant.pool_labels, "seed": seed} if trains else {}
            seeded = dataclasses.replace(config, seed=seed)
            identity = settings | scored | training
            yield Cell(task, name, seed, seeded, variant.pool_labels, given, identity)


def _name(task: str, method: str, seed: int) -> str:
    return f"{task}/{method}/seed-{seed}"


def share(cells: Sequence[Cell], worker: int, workers: int) -> list[Cell]:
    """Returns a worker's cells. Workers take seeds in turn, so they share the slow methods too.

    The cells are sorted by seed, so that early tables already compare every method.
    """
    return sorted(cells[worker::workers], key=lambda cell: cell.seed)


def parse_worker(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise JaxstError(
            f"--worker is {text!r}. Give an index from 0 and the number of workers: "
            "two workers are 0/2 and 1/2."
        )
    return int(match[1]), int(match[2])


def _without_others_sections(design: Design, task: str, name: str) -> Settings:
    """Drops the shared sections that another method reads, so that no run warns of them."""
    shared = {*configs.idle_sections(design.config(task, name))}
    shared -= {*configs.idle_sections(configs.parse(design.methods[name].settings))}
    shared &= {configs.SECTIONS.get(design.config(task, other).method) for other in design.methods}
    return {key: value for key, value in design.given(task, name).items() if key not in shared}


def _for_drawn_rows(config: configs.Config, data: TaskData) -> configs.Config:
    """Adapts `config` to rows that are already read, and names the classes of the whole task."""
    classes = choose_classes(config.classes, data.train, config.template.default_classes)
    reading = configs.DataConfig(
        clean=data.clean,
        max_length=config.data.max_length,
        truncation=config.data.truncation,
        windows=config.data.windows,
        overlap=config.data.overlap,
        max_unlabeled=config.data.max_unlabeled,
        paraphrase_column=config.data.paraphrase_column and paraphrases.COLUMN,
    )
    report = configs.ReportConfig(audit=False, rounds=True)  # The tables read only the rounds.
    return dataclasses.replace(config, classes=classes, data=reading, report=report)


def _local_files(config: configs.Config) -> dict[str, str]:
    """Hashes of a model's folder and a method's file, which may change under the same name."""
    found = {}
    if is_local(config.model):
        found["model_digest"] = _digest(Path(str(config.model)).expanduser().glob("**/*"))
    if config.method not in configs.METHODS:
        found["method_digest"] = _digest([Path(config.method.rpartition(":")[0])])
    return found


def _digest(paths: Iterable[Path]) -> str:
    files = sorted(path for path in paths if path.suffix in _DECIDING_FILES and path.is_file())
    digests = (_file_digest(file.absolute(), file.stat().st_mtime_ns) for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()


@functools.cache
def _file_digest(file: Path, modified: int) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


def _check_fit(config: configs.Config, data: TaskData) -> None:
    for rows in data.tests.values():
        label_indices(rows, list(config.classes or ()))
    if config.template != Template() and config.head != "linear":
        config.template.completed().check(data.train.is_pair)
