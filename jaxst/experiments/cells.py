"""An experiment's cells, one for each task, method and seed, checked before any model loads."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxst import config as configs
from jaxst.data import paraphrases
from jaxst.data.templates import Template
from jaxst.errors import JaxstError, located
from jaxst.experiments.design import Design
from jaxst.experiments.task_data import TaskData
from jaxst.runs.identity import deciding, is_local
from jaxst.runs.inputs import Inputs, choose_classes, label_indices
from jaxst.runs.setup import settle_task

_DECIDING_FILES = {".safetensors", ".json", ".txt", ".model", ".py"}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One run. `identity` is all that decides its scores, so equal identities can share them."""

    task: str
    method: str
    seed: int
    config: configs.Config
    pool_labels: bool
    identity: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.task}/{self.method}/seed-{self.seed}"


def task_cells(design: Design, task: str, data: TaskData) -> Iterator[Cell]:
    """The task's cells, by method and then by seed."""
    scored = {"test_digest": {name: rows.digest() for name, rows in data.tests.items()}}
    drawn = {
        "training_digest": data.digest(),
        "per_class": data.task.per_class,
        "pool": data.task.pool,
    }
    # Every seed draws the same classes and as many rows, so one stands for all in the checks.
    variants = {name: design.methods[name] for name in design.methods_of(task)}
    kinds = {variant.pool_labels for variant in variants.values()}
    splits = {kind: data.split(design.seeds[0], kind) for kind in kinds}
    for name, variant in variants.items():
        with located(f"{task}/{name}"):
            asked = _without_others_sections(design, task, name)
            method = configs.build_method(asked)
            asked = configs.with_options_of(method, asked)
            labeled, pool, _ = splits[variant.pool_labels]
            if method.needs_labels and labeled is None:
                raise JaxstError(
                    f"The method {asked.method} needs labeled rows, and the task draws none. "
                    "Set the task's per_class, and check that its train has labels."
                )
            inputs = Inputs(labeled, pool, None, ())
            config = settle_task(_for_drawn_rows(asked, data), method, inputs)
            _check_fit(config, data)
        trains = method.uses_pool or (method.uses_labels and labeled is not None)
        settings = {key: value for key, value in deciding(config).items() if key != "seed"}
        settings |= _local_files(config)
        for seed in design.seeds:
            training = drawn | {"pool_labels": variant.pool_labels, "seed": seed} if trains else {}
            seeded = dataclasses.replace(config, seed=seed)
            yield Cell(task, name, seed, seeded, variant.pool_labels, settings | scored | training)


def share(cells: Sequence[Cell], worker: int, workers: int) -> list[Cell]:
    """A worker's cells. Seeds are dealt in turn, so the slow methods are shared too.

    They run seed by seed, so that early tables already compare every method.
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


def _without_others_sections(design: Design, task: str, name: str) -> configs.Config:
    """Shared settings that another method reads are no mistake, so no run warns of them."""
    config = design.config(task, name)
    shared = {*configs.idle_sections(config)}
    shared -= {*configs.idle_sections(configs.parse(design.methods[name].settings))}
    shared &= {configs.SECTIONS.get(design.config(task, other).method) for other in design.methods}
    return dataclasses.replace(config, **{key: getattr(configs.Config, key) for key in shared})


def _for_drawn_rows(config: configs.Config, data: TaskData) -> configs.Config:
    """A run gets rows that are already read, and the task's classes even if it gets no labels."""
    classes = choose_classes(config.classes, data.train, config.template.default_classes)
    reading = configs.DataConfig(
        max_length=config.data.max_length,
        truncation=config.data.truncation,
        max_unlabeled=config.data.max_unlabeled,
        paraphrase_column=config.data.paraphrase_column and paraphrases.COLUMN,
    )
    report = configs.ReportConfig(audit=False, rounds=True)  # What the tables read, and no more.
    return dataclasses.replace(config, classes=classes, data=reading, report=report)


def _local_files(config: configs.Config) -> dict[str, str]:
    """Hashes of a model's folder and a method's file, which may change under the same name."""
    found = {}
    if is_local(config):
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
