"""Which settings decide a run, and how a stored run keeps its own when the defaults change.

A record of a run has two mappings by dotted name. `given` holds what the user set, and `resolved`
holds every deciding setting as the run used it. A later command on the same folder takes whatever
neither it nor the first command set from `resolved`, and must then agree with the record.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from jaxst import config as configs
from jaxst.common.options import setting_names
from jaxst.config import Config
from jaxst.data.tables import ReadOptions
from jaxst.methods import Method

Flat: TypeAlias = dict[str, Any]

# These change where and how the work is done, but not its result, beyond rounding.
_FREE = {
    *("unlabeled", "labeled", "test", "out", "checkpoint", "log", "report"),
    *("update", "rename", "embeddings_from"),
    *(f"compute.{key}" for key in ("fsdp", "remat", "pass_tokens", "distributed")),
    *(f"llm.{key}" for key in ("base_url", "key_variable", "max_tokens")),
    *(f"llm.{key}" for key in ("concurrency", "per_minute", "timeout")),
    *("compute.attention", "compute.asynchronous"),
}
# The rows are compared by their hashes, so it does not matter how they were read.
_READING = {*setting_names(ReadOptions, "data.")}


class Stored(NamedTuple):
    """The settings in a run's or a cell's record."""

    given: Flat
    resolved: Flat


class Request(NamedTuple):
    """What a command asks for: the nested `settings` that the user gave, and a method object."""

    settings: Mapping[str, Any]
    method: Method | None = None

    def resolve(
        self, stored: Stored | None = None, presets: Flat | None = None
    ) -> tuple[Config, Method]:
        """Fills in what the user left out from `stored`, or else from `presets` and defaults."""
        given = self._flat()
        config = configs.parse(
            self.settings, {k: v for k, v in (presets or {}).items() if k not in given}
        )
        if stored:
            own = {*given, *stored.given, *_READING - {"data.clean"}}
            # Another method is refused later, and could not read this one's settings.
            if "method" not in own or config.method == stored.resolved["method"]:
                inherited = {k: v for k, v in stored.resolved.items() if k not in own}
                config = configs.parse(self.settings, as_layer(inherited))
        method = configs.build_method(config, self.method)
        if config.method not in configs.METHODS:  # A record lists the defaults of these too.
            config = dataclasses.replace(config, method_options=configs.as_dict(method))
        return config, method

    def given(self, config: Config, method: Method) -> Flat:
        """The values in `config` of the deciding settings that the user gave."""
        names = self._flat()
        return {key: value for key, value in deciding(config, method).items() if key in names}

    def _flat(self) -> Flat:
        """Leaves out a None that only asks for the default, as `model: null` does."""
        optional = {key for key, default in configs.defaults().items() if default is None}
        flat = configs.flattened(self.settings)
        return {k: v for k, v in flat.items() if v is not None or k not in optional}


def with_later_settings(resolved: Flat) -> Flat:
    """Gives a record the settings that are newer than it, with the values that change nothing."""
    later: Flat = {"data.clean": False}
    if (resolved.get("data.windows") or 1) > 1:
        later["data.overlap"] = True
    for section in ("auto", "method_options"):  # The second is for a subclass of `Auto`.
        if {f"{section}.refinements", f"{section}.drawn_rows"} <= resolved.keys():
            later[f"{section}.contrastive"] = False
    return later | resolved


def deciding(config: Config, method: Method) -> Flat:
    """The settings that influence the result of `method`, by dotted name."""
    settings = configs.flattened(configs.as_dict(config))
    if settings["classes"]:  # As a list, so that their order is compared too.
        settings["classes"] = [list(entry) for entry in settings["classes"].items()]
    free = _FREE | {section for name, section in configs.SECTIONS.items() if name != config.method}
    if not method.needs.mixes_rows:
        free.add("compute.accumulation")
    if not config.llm.model:
        free |= {key for key in settings if key.startswith("llm.")} - {"llm.model"}
    return {key: v for key, v in settings.items() if not {key, key.split(".")[0]} & free}


def as_layer(settings: Flat) -> Flat:
    """Converts deciding settings back to a mapping that `config.parse` reads."""
    return settings | ({"classes": dict(settings["classes"])} if settings.get("classes") else {})


def first_difference(stored: Stored, current: Flat) -> str | None:
    """Describes a setting of `current` that is neither as the record gave nor as it resolved it."""
    # A model in a folder is compared by its hash, however its path is spelt.
    hashed = _READING | ({"model"} if is_local(current["model"]) else set())
    defaults = configs.defaults()
    for key, value in current.items():
        # A setting that is newer than the record must have its default.
        before = stored.resolved.get(key, defaults.get(key, value))
        if value not in (before, stored.given.get(key, before)) and key not in hashed:
            return difference(key, before, value)
    return None


def is_local(model: str | None) -> bool:
    return Path(str(model)).expanduser().is_dir()


def difference(key: str, before: object, value: object) -> str:
    """Puts a changed value in words. Of two mappings, it names one entry that differs."""
    if isinstance(before, dict) and isinstance(value, dict):
        for name in before | value:
            if before.get(name) != value.get(name):
                return difference(f"{key}.{name}", before.get(name), value.get(name))
    return f"{key} = {before!r:.80}, not {value!r:.80}"
