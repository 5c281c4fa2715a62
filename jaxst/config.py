"""Every setting of a run, and how settings are parsed from mappings and YAML files."""

import dataclasses
import functools
import importlib.util
import json
import sys
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import pydantic

from jaxst.common.options import Count, Natural, Positive, options, setting_names, validated
from jaxst.data.tables import ReadOptions
from jaxst.data.templates import Template
from jaxst.data.tokenizing import Truncation
from jaxst.data.yaml_files import read_yaml
from jaxst.engine.finetune import FinetuneConfig
from jaxst.engine.teacher import TeacherConfig
from jaxst.errors import JaxstError, suggest
from jaxst.methods import METHODS, Method
from jaxst.teachers.options import LLMConfig
from jaxst.training.checkpoints import CheckpointConfig
from jaxst.training.compute import ComputeConfig
from jaxst.training.optimizer import OptimizerConfig

_Class = TypeVar("_Class")
Layer: TypeAlias = Mapping[str, Any] | str | PathLike[str] | None

SECTIONS = {name: name.replace("-", "_") for name in METHODS}


@options
class DataConfig(ReadOptions):
    max_length: Count | None = None
    truncation: Truncation | None = None
    windows: Annotated[Count, pydantic.Field(le=64)] | None = None
    overlap: bool | None = None
    max_unlabeled: Count | None = None
    paraphrase_column: str | None = None

    @property
    def reserved(self) -> str | None:
        return self.paraphrase_column


@options
class LogConfig:
    progress: bool = True
    tensorboard: bool = False


@options
class ReportConfig:
    audit: bool = True
    label_next: Count = 50
    rounds: bool = False


def _with_method_sections(cls: type[_Class]) -> type[_Class]:
    """Adds a field for each registered method that has options."""
    for name, kind in METHODS.items():
        if dataclasses.fields(kind):
            cls.__annotations__[SECTIONS[name]] = kind
            setattr(cls, SECTIONS[name], kind())
    return cls


@options
@_with_method_sections
class Config:
    """Every setting of a run. Each method reads only its own section."""

    unlabeled: str | tuple[str, ...] | None = None
    labeled: str | tuple[str, ...] | None = None
    test: str | None = None
    out: str | None = None
    update: str | None = None
    rename: dict[str, str] | None = None
    classes: dict[str, str | None] | None = None
    class_prior: Literal["uniform"] | dict[str, Positive] | None = None
    none_class: str | None = None
    multi_label: bool = False
    weak_labels: tuple[str, ...] = ()
    method: str = "auto"
    effort: Literal["quick", "normal", "thorough"] = "normal"
    model: str | None = None
    revision: str | None = None
    prefix: str | None = None
    embeddings_from: str | None = None
    seed: Natural = 0
    head: Literal["linear", "entailment"] | None = None
    nli_labels: tuple[str, str] | None = None
    template: Template = Template()
    teacher: TeacherConfig = TeacherConfig()
    llm: LLMConfig = LLMConfig()
    data: DataConfig = DataConfig()
    finetune: FinetuneConfig = FinetuneConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    compute: ComputeConfig = ComputeConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    log: LogConfig = LogConfig()
    report: ReportConfig = ReportConfig()
    method_options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def named_classes(self) -> list[str]:
        """The classes that these settings name, which may be none or only `none_class`."""
        return list(dict.fromkeys([*(self.classes or ()), *filter(None, [self.none_class])]))

    @property
    def has_votes(self) -> bool:
        """Whether the pool gets untrusted labels, from its own columns or from an LLM."""
        return bool(self.weak_labels or self.llm.model)

    @pydantic.field_validator("unlabeled", "labeled", mode="before")
    @classmethod
    def _several_files(cls, files: Any) -> Any:
        if not isinstance(files, list | tuple):
            return files
        return tuple(str(file) if isinstance(file, PathLike) else file for file in files) or None

    @pydantic.field_validator("classes", mode="before")
    @classmethod
    def _described_classes(cls, classes: Any) -> Any:
        """Reads "a,b", "a=about a,b=about b", a list of names, or {name: description}."""
        if isinstance(classes, str) and classes.startswith('["'):  # A name may hold a comma there.
            classes = json.loads(classes)
        if isinstance(classes, str):
            entries = [entry.partition("=") for entry in classes.split(",") if entry.strip()]
            if len({bool(equals) for _, equals, _ in entries}) > 1:
                raise ValueError(
                    "gives a description to only some classes. Describe all or none, and write "
                    "descriptions that hold commas in a config file"
                )
            pairs = [(name, description) for name, _, description in entries]
        elif isinstance(classes, Mapping):
            pairs = list(classes.items())
        elif hasattr(classes, "__iter__"):
            names = sorted(classes, key=str) if isinstance(classes, set) else list(classes)
            if any(isinstance(name, Mapping | list) for name in names):
                raise ValueError("should be a list of names, or lines of 'name: description'")
            pairs = [(name, "") for name in names]
        else:
            return classes
        if any(name is None for name, _ in pairs):
            raise ValueError("has a name that YAML reads as nothing. Put it in quotes")
        described = {str(name).strip(): str(text or "").strip() or None for name, text in pairs}
        if len(described) < len(pairs) or "" in described:
            raise ValueError("has a blank or repeated name. Name each class once")
        return described

    @pydantic.field_validator("class_prior", mode="wrap")
    @classmethod
    def _shares(cls, prior: Any, check: Callable[[Any], Any]) -> Any:
        """Reads "uniform", "a=0.7,b=0.3" or {name: share}."""
        if isinstance(prior, str) and "=" in prior:
            entries = [entry.rpartition("=") for entry in prior.split(",") if entry.strip()]
            prior = {name.strip(): share for name, _, share in entries}
            if len(prior) < len(entries):
                raise ValueError("names a class twice. Give each class one share")
        try:
            return check(prior.strip().lower() if isinstance(prior, str) else prior)
        except pydantic.ValidationError:
            raise ValueError(
                "should be 'uniform', or a share above 0 for each class, as in 'spam=0.1,ham=0.9'"
            ) from None

    @pydantic.field_validator("rename", mode="before")
    @classmethod
    def _old_and_new_names(cls, rename: Any) -> Any:
        """Reads "old=new,other=new" or {old: new}."""
        if not isinstance(rename, str | Mapping):
            return rename
        entries = (
            rename.items()
            if isinstance(rename, Mapping)
            else (e.partition("=")[::2] for e in rename.split(","))
        )
        pairs = [
            (str(old).strip(), "" if new is None else str(new).strip()) for old, new in entries
        ]
        if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
            raise ValueError(
                "should give each class one new name, as in 'late=delivery,lost=delivery'"
            )
        return dict(pairs) or None

    @pydantic.field_validator("none_class")
    @classmethod
    def _not_blank(cls, name: str | None) -> str | None:
        if name is not None and not name.strip():
            raise ValueError("is blank. Give the answer for a text of no class, such as 'other'")
        return name and name.strip()

    @pydantic.field_validator("nli_labels", "weak_labels", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @pydantic.field_validator("weak_labels")
    @classmethod
    def _each_column_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @pydantic.field_validator("method")
    @classmethod
    def _known_method(cls, name: str) -> str:
        name = name.lower() if name.lower() in METHODS else name
        if name not in METHODS and ":" not in name:
            raise ValueError(f"is not a method. {suggest(name, METHODS)}")
        return name


def parse(*layers: Layer) -> Config:
    """Validates the settings in mappings or YAML files. Later layers override earlier ones."""
    return validated(Config, combined(*layers))


def combined(*layers: Layer) -> dict[str, Any]:
    """Merges the layers into one nested mapping, which holds only the settings that they give."""
    present = (layer for layer in layers if layer is not None)
    mappings = (layer if isinstance(layer, Mapping) else read_yaml(layer) for layer in present)
    return functools.reduce(_merged, map(_nested, mappings), {})


def as_dict(config: object, without_defaults: bool = False) -> dict[str, Any]:
    """Converts a config, or a part of one, to plain values for YAML or JSON."""
    adapter = pydantic.TypeAdapter(type(config))
    return adapter.dump_python(config, mode="json", exclude_defaults=without_defaults)


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Gives nested settings dotted names. The mappings `classes` and `class_prior` stay whole."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_section = key in _section_names() and isinstance(value, Mapping)
        flat |= {f"{key}.{name}": v for name, v in value.items()} if is_section else {key: value}
    return flat


@functools.cache
def defaults() -> dict[str, Any]:
    return flattened(as_dict(Config()))


def idle_sections(config: Config) -> list[str]:
    """Lists the sections that were given settings, but belong to other methods than the run's."""
    others = (section for name, section in SECTIONS.items() if name != config.method)
    return [s for s in others if getattr(config, s, None) != getattr(Config, s, None)]


def method_settings(method: Method) -> dict[str, Any]:
    """Describes a method object as settings. An option at its default counts as not given."""
    kind, changed = type(method), as_dict(method, without_defaults=True)
    for name, built_in in METHODS.items():
        if kind is built_in:
            return {"method": name} | ({SECTIONS[name]: changed} if changed else {})
    return {"method": f"{kind.__module__}:{kind.__name__}", "method_options": changed}


def build_method(config: Config, own: Method | None = None) -> Method:
    """Returns the method that `config` names, with its options.

    That is a built-in method, or else the user's `own` object, or else a `file.py:Class`.
    """
    name, given = config.method, config.method_options
    if name in METHODS:
        if given:
            raise JaxstError(
                f"method_options is for a method of your own. Use the section {SECTIONS[name]}."
            )
        return getattr(config, SECTIONS[name], None) or METHODS[name]()
    if own is not None and as_dict(own) | given == as_dict(own):
        return own
    return validated(type(own) if own else _imported(name), given, "method_options.")


def _imported(name: str) -> type[Method]:
    file, _, class_name = name.rpartition(":")
    spec = importlib.util.spec_from_file_location(f"jaxst_method_{Path(file).stem}", file)
    if not Path(file).is_file() or spec is None or spec.loader is None:
        raise JaxstError(f"There is no Python file {file}. Name your method as path/file.py:Class.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise JaxstError(f"Importing {file} failed: {error!r}. Run it to see where.") from error
    kind = getattr(module, class_name, None)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise JaxstError(f"{file} has no class {class_name} derived from jaxst.methods.Method.")
    return kind


@functools.cache
def _section_names() -> set[str]:
    dotted = (key for key in setting_names(Config) if "." in key)
    return {key.partition(".")[0] for key in dotted} | {"method_options"}


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Expands dotted keys, `template: name`, `llm: model` and reading options such as `no_label`.

    It also forgives case, dashes and empty sections.
    """
    nested: dict[str, Any] = {}
    for written, value in settings.items():
        key, _, inner = str(written).partition(".")
        key = _spelt(key)
        if inner:
            value = {inner: value}
        elif key in setting_names(ReadOptions):
            key, value = "data", {key: value}
        elif key == "template" and isinstance(value, str):
            value = {"name": value}
        elif key == "llm" and isinstance(value, str):
            value = {"model": value}
        if key in _section_names() and isinstance(value, Mapping | None):
            spell = str if key == "method_options" else _spelt
            value = {spell(name): item for name, item in (value or {}).items()}
        nested = _merged(nested, {key: str(value) if isinstance(value, PathLike) else value})
    return nested


def _spelt(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = base | over
    for key in base.keys() & over.keys() - {"classes", "class_prior"}:
        old, new = base[key], over[key]
        if not (isinstance(old, dict) and isinstance(new, dict)):
            continue
        # A layer that names another template also drops the earlier template's patterns.
        both_named = key == "template" and "name" in old and "name" in new
        if not both_named or old["name"] == new["name"]:
            merged[key] = old | new
    return merged
