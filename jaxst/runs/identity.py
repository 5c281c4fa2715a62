"""What makes two commands the same run, and the record that a folder keeps of its own."""

import functools
import hashlib
import importlib.metadata
import operator
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxst
from jaxst.common.options import setting_names
from jaxst.config import SECTIONS, Config, as_dict
from jaxst.data.tables import ReadOptions
from jaxst.errors import JaxstError
from jaxst.models import Pretrained

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "tokenizers")
# These change where and how the work is done, but not its result, beyond rounding.
_FREE = {
    *("unlabeled", "labeled", "test", "out", "checkpoint", "log", "report"),
    *(f"compute.{key}" for key in ("fsdp", "accumulation", "remat", "pass_tokens", "distributed")),
}


def make_record(
    asked: Config, resolved: Config, digests: Mapping[str, str], pretrained: Pretrained
) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {
        "versions": {"jaxst": jaxst.__version__, "python": platform.python_version(), **versions},
        "model": {
            "name": pretrained.name,
            "revision": pretrained.revision,
            "sha256": _weights_digest(pretrained),
        },
        "data": dict(digests),
        "asked": deciding(asked),
        "resolved": deciding(resolved),
    }


def check_same_run(
    stored: Mapping[str, Any], config: Config, digests: Mapping[str, str], folder: str
) -> None:
    """Raises unless `config` and the data are those of `stored`, as asked for or as resolved."""
    advice = "It was left as it is. Use another --out, or repeat the first command."
    for role in sorted({*digests, *stored["data"]}):
        if digests.get(role) != stored["data"].get(role):
            scoring = " To score other rows, use jaxst evaluate." if role == "test" else ""
            raise JaxstError(f"{folder} holds a run with other {role} rows. {advice}{scoring}")
    # The rows are judged by their hashes, and so is a model in a folder, however it is spelt.
    judged = {*setting_names(ReadOptions, "data."), *(["model"] if is_local(config) else [])}
    asked, resolved = (with_newer_settings(stored[kind]) for kind in ("asked", "resolved"))
    for key, value in deciding(config).items():
        before = asked.get(key), resolved.get(key)
        if value not in before and key not in judged:
            held = difference(key, before[1], value)
            raise JaxstError(f"{folder} holds a run with {held}. {advice}")


def difference(key: str, before: Any, value: Any) -> str:
    """In words. Of two mappings, only an entry that differs."""
    if isinstance(before, dict) and isinstance(value, dict):
        for name in before | value:
            if before.get(name) != value.get(name):
                return difference(f"{key}.{name}", before.get(name), value.get(name))
    return f"{key} = {before!r:.80}, not {value!r:.80}"


def is_local(config: Config) -> bool:
    return Path(str(config.model)).expanduser().is_dir()


def check_same_model(stored: Mapping[str, Any], pretrained: Pretrained, folder: str) -> None:
    """Checkpoints leave out frozen parameters, so the starting model must not have changed."""
    if stored["model"]["sha256"] != _weights_digest(pretrained):
        raise JaxstError(
            f"{pretrained.name} is not the model that the run in {folder} began from, or has "
            f"changed since. Use {stored['model']['name']} as it was, or another --out."
        )


def deciding(config: Config) -> dict[str, Any]:
    settings = as_dict(config)
    if settings["classes"]:  # Their order matters too.
        settings["classes"] = [list(entry) for entry in settings["classes"].items()]
    idle = _FREE | {section for name, section in SECTIONS.items() if name != config.method}
    return {key: v for key, v in _flat(settings).items() if not {key, key.split(".")[0]} & idle}


def with_newer_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that is newer than a record counts as having had its default."""
    return _defaults() | dict(stored)


@functools.cache
def _defaults() -> dict[str, Any]:
    return _flat(as_dict(Config()))


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name. A setting that is itself a mapping stays whole."""
    names = setting_names(Config)
    return {name: functools.reduce(operator.getitem, name.split("."), settings) for name in names}


def _weights_digest(pretrained: Pretrained) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(pretrained.params):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()
