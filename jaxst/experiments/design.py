"""An experiment's config: its tasks, its methods and its seeds."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from jaxst import config as configs
from jaxst.common.options import Count, Natural, NonNegative, options, validated
from jaxst.data.tables import ReadOptions
from jaxst.data.yaml_files import read_yaml
from jaxst.errors import JaxstError, located, suggest
from jaxst.store.settings import Stored

Settings = dict[str, Any]

# Names become folder names. They are lower case because some file systems ignore case.
_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,99}")
# The keys of a method's entry that are not a run's settings.
_OF_A_VARIANT: tuple[str, ...] = ("pool_labels", "baseline")
_SET_BY_THE_EXPERIMENT = ("labeled", "unlabeled", "test", "out", "seed")
# A round may be a single step, and a checkpoint after each would take longer than the training.
_USUAL = {"checkpoint.every_round": False}
_SWEEP = pydantic.TypeAdapter(dict[str, Annotated[list[NonNegative], pydantic.Field(min_length=1)]])


@options
class TaskConfig:
    """An entry of `tasks`: the data, and how many rows to draw. See docs/experiments.md."""

    train: str
    test: dict[str, str]
    per_class: Natural = 0
    pool: Count | None = None
    test_rows: Count | None = None
    metric: Literal["accuracy", "macro_f1"] = "accuracy"
    methods: tuple[str, ...] = ()
    settings: Settings | None = None

    @pydantic.field_validator("test", mode="before")
    @classmethod
    def _named_sets(cls, test: object) -> object:
        return {"test": test} if isinstance(test, str) else test


class SweepPoint(NamedTuple):
    """One value of the setting that a sweep varies. `sweep` is the name of the sweep's entry."""

    sweep: str
    setting: str
    value: float


@options
class Variant:
    """An entry of `methods`, or one value of an entry's sweep.

    Attributes:
      settings: The run's settings, including `method`.
      pool_labels: Whether the run also trains on the pool's true labels.
      baseline: The method to compare this one with, if not the experiment's baseline.
      point: The swept value, if the entry has a sweep.
    """

    settings: Settings
    pool_labels: bool = False
    baseline: str | None = None
    point: SweepPoint | None = None


@options
class _File:
    """The top-level keys of the YAML file."""

    tasks: dict[str, Settings]
    methods: dict[str, Settings | None]
    seeds: tuple[Natural, ...] = (0, 1, 2)
    baseline: str | None = None
    settings: Settings | None = None

    @pydantic.field_validator("methods", mode="before")
    @classmethod
    def _listed_methods(cls, methods: object) -> object:
        if isinstance(methods, list) and all(isinstance(name, str) for name in methods):
            return dict.fromkeys(methods)
        return methods

    @pydantic.field_validator("seeds", mode="before")
    @classmethod
    def _counted_seeds(cls, seeds: object) -> object:
        if isinstance(seeds, list):
            return seeds
        if not re.fullmatch(r"[1-9][0-9]{0,3}", str(seeds)):
            raise ValueError("should be a count from 1 to 9999, or a list such as [0, 1, 2]")
        return list(range(int(str(seeds))))


@dataclasses.dataclass(frozen=True)
class Design:
    """A validated experiment, with each sweep expanded into a method for each value."""

    tasks: dict[str, TaskConfig]
    methods: dict[str, Variant]
    seeds: tuple[int, ...]
    baseline: str
    settings: Settings | None

    def given(self, task: str, method: str) -> Settings:
        """Combines the settings: the method's override the task's, and those the shared ones."""
        return configs.combined(
            _USUAL, self.settings, self.tasks[task].settings, self.methods[method].settings
        )

    def config(self, task: str, method: str) -> configs.Config:
        return configs.parse(self.given(task, method))

    def methods_of(self, task: str) -> list[str]:
        """The methods that the task lists, or else all. A sweep's name selects all its values."""
        named = {*self.tasks[task].methods}
        return [name for name, v in self.methods.items() if not named or named & _aliases(name, v)]

    def baseline_of(self, method: str) -> str:
        return self.methods[method].baseline or self.baseline

    def read_options(self, task: str, begun: Stored | None = None) -> configs.DataConfig:
        """Unless the config says otherwise, rows are cleaned as for the cell that has `begun`."""
        kept = {"data.clean": begun.resolved["data.clean"]} if begun else {}
        return _read_options(configs.parse(kept, self.settings, self.tasks[task].settings))


def read_design(path: str | PathLike[str]) -> Design:
    """Reads an experiment's YAML file, and validates the settings of every task and method."""
    file = validated(_File, read_yaml(path))
    tasks = {key: validated(TaskConfig, raw, f"tasks.{key}.") for key, raw in file.tasks.items()}
    methods: dict[str, Variant] = {}
    for name, variant in _variants(file.methods):
        if methods.setdefault(name, variant) is not variant:
            raise JaxstError(f"A sweep makes a second method named {name}. Rename or remove one.")
    _check_names(tasks, "tasks")
    _check_names(methods, "methods")
    if not file.seeds or len(set(file.seeds)) < len(file.seeds):
        raise JaxstError(f"seeds is {list(file.seeds)}. List at least one seed, and each once.")
    baseline = file.baseline or next(iter(methods))
    for name in (baseline, *(variant.baseline or baseline for variant in methods.values())):
        if name not in methods:
            raise JaxstError(f"The baseline {name!r} is not in methods. {suggest(name, methods)}")

    design = Design(tasks, methods, file.seeds, baseline, file.settings)
    _check_settings(file.settings, "settings")
    for name, task in tasks.items():
        _check_names(task.test, f"tasks.{name}.test")
        _check_settings(task.settings, f"tasks.{name}.settings")
        for method in task.methods:
            if not any(method in _aliases(*entry) for entry in methods.items()):
                raise JaxstError(
                    f"tasks.{name}.methods has {method!r}, which is not in methods. "
                    f"{suggest(method, methods)}"
                )
    for method, variant in methods.items():
        _check_settings(variant.settings, f"methods.{method}")
        if any(_read_options(design.config(t, method)) != design.read_options(t) for t in tasks):
            raise JaxstError(
                f"methods.{method} changes how files are read, but every method must get the same "
                "rows. Move that setting to the task's settings."
            )
    return design


def _variants(entries: Mapping[str, Settings | None]) -> Iterator[tuple[str, Variant]]:
    """Yields each entry with its name. A sweep yields a variant NAME-VALUE for each value."""
    for name, entry in entries.items():
        settings = {"method": name, **(entry or {})}
        given = {key: settings.pop(key) for key in _OF_A_VARIANT if key in settings}
        given["settings"] = settings
        if "sweep" not in settings:
            yield name, validated(Variant, given, f"methods.{name}.")
            continue
        for point in _points(name, settings.pop("sweep")):
            swept = {"settings": settings | {point.setting: point.value}, "point": point}
            yield f"{name}-{point.value:g}", validated(Variant, given | swept, f"methods.{name}.")


def _aliases(name: str, variant: Variant) -> set[str]:
    """The names by which a task's `methods` can select the variant."""
    return {name, variant.point.sweep} if variant.point else {name}


def _points(name: str, sweep: object) -> list[SweepPoint]:
    try:
        [(setting, values)] = _SWEEP.validate_python(sweep).items()
    except ValueError:
        raise JaxstError(
            f"methods.{name}.sweep is {sweep!r:.80}. Give one setting and a list of numbers, "
            "as in {nest.k: [1, 5, 10]}."
        ) from None
    return [SweepPoint(name, setting, value) for value in values]


def _check_names(entries: Mapping[str, object], place: str) -> None:
    if not entries:
        raise JaxstError(f"{place} is empty. Name at least one.")
    for name in entries:
        if not _NAME.fullmatch(name):
            raise JaxstError(
                f"{place} has the name {name!r}. Use up to 100 lower-case letters, digits and "
                "the signs . _ + -, and start with a letter or a digit."
            )


def _check_settings(settings: Settings | None, place: str) -> None:
    for key in settings or ():
        if key.strip().lower() in _SET_BY_THE_EXPERIMENT:
            raise JaxstError(
                f"{place} sets {key}, which the experiment sets for each run. Remove it, and use "
                "a task's train and test, the list of seeds, or --out."
            )
        if key.strip().lower().partition(".")[0] == "report":
            raise JaxstError(
                f"{place} sets {key}, but an experiment's runs report only what its tables read. "
                "Remove it, and use jaxst train for a run with an audit."
            )
    with located(place):
        if configs.parse(settings).compute.distributed:
            raise JaxstError(
                "An experiment's runs use one host each. Remove compute.distributed, and share "
                "the runs among the hosts with --worker."
            )


def _read_options(config: configs.Config) -> configs.DataConfig:
    """The data settings that affect how files are read. The others keep their defaults."""
    names = [*(field.name for field in dataclasses.fields(ReadOptions)), "paraphrase_column"]
    return configs.DataConfig(**{name: getattr(config.data, name) for name in names})
