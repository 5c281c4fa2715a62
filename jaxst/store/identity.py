"""`run.json`, the record by which a folder recognises its own run."""

import hashlib
import importlib.metadata
import platform
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxst
from jaxst import config as configs
from jaxst.errors import JaxstError
from jaxst.methods import METHODS, Method
from jaxst.models import Pretrained
from jaxst.store.settings import Flat, Stored, first_difference

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "tokenizers")
# Paths may differ between hosts, and only the first host logs.
_OWN_TO_A_HOST = {
    "unlabeled",
    "labeled",
    "test",
    "out",
    "model",
    "revision",
    "log",
    "update",
    "embeddings_from",
}
_ADVICE = "It was left as it is. Use another --out, or repeat the first command."


class RunRecord(NamedTuple):
    """The contents of `run.json`.

    Attributes:
      model: the starting model's name, revision and hash.
      data: a hash of each set of rows.
      given, resolved: the settings, as `store/settings.py` describes them.
      method_file: a hash of the file that defines the user's own method, if there is one.
      row_rules: the number of the rules by which the run's sources became its rows.
    """

    model: dict[str, Any]
    data: dict[str, str]
    given: Flat
    resolved: Flat
    method_file: str | None
    row_rules: int = 2

    @property
    def has_first_rules(self) -> bool:
        """Whether the run kept test texts in training, and took new labels from one source only.

        Such a run resumes and reopens only with the rows that those rules give.
        """
        return self.row_rules == 1

    @property
    def settings(self) -> Stored:
        return Stored(self.given, self.resolved)

    def as_json(self) -> dict[str, Any]:
        return {"versions": versions(), **self._asdict()}

    def check_rows(self, digests: Mapping[str, str], folder: str) -> None:
        for role in sorted({*digests, *self.data}):
            if digests.get(role) != self.data.get(role):
                scoring = " To score other rows, use jaxst evaluate." if role == "test" else ""
                raise JaxstError(f"{folder} holds a run with other {role} rows. {_ADVICE}{scoring}")

    def check_settings(self, current: Flat, folder: str) -> None:
        if held := first_difference(self.settings, current):
            raise JaxstError(f"{folder} holds a run with {held}. {_ADVICE}")

    def check_model(self, model: Mapping[str, Any], folder: str) -> None:
        """Checkpoints leave out frozen parameters, so the starting model must not have changed."""
        if self.model["sha256"] != model["sha256"]:
            raise JaxstError(
                f"{model['name']} is not the model that the run in {folder} began from, or has "
                f"changed since. Use {self.model['name']} as it was, or another --out."
            )


def versions() -> dict[str, str]:
    own = {"jaxst": jaxst.__version__, "python": platform.python_version()}
    return own | {name: importlib.metadata.version(name) for name in _PACKAGES}


def shared_facts(
    config: configs.Config, digests: Mapping[str, str], pretrained: Pretrained
) -> dict[str, Any]:
    """What must be equal on every host of a run, by the name that an error gives it."""
    settings = configs.flattened(configs.as_dict(config))
    return {
        **{f"the version of {name}": v for name, v in versions().items() if name != "python"},
        **{f"the {role} rows": f"digest {d[:12]}" for role, d in digests.items()},
        "the model's weights": f"digest {describe_model(pretrained)['sha256'][:12]}",
        "the order of the classes": list(config.classes or ()),
        **{
            f"the setting {key}": value
            for key, value in settings.items()
            if not {key, key.partition(".")[0]} & _OWN_TO_A_HOST
        },
    }


def describe_model(pretrained: Pretrained) -> dict[str, Any]:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(pretrained.params):
        digest.update(np.ascontiguousarray(leaf).data)
    return {"name": pretrained.name, "revision": pretrained.revision, "sha256": digest.hexdigest()}


def method_file_digest(method: Method) -> str | None:
    """Returns None for a built-in method, and for one that has no file, as in a notebook."""
    file = getattr(sys.modules.get(type(method).__module__), "__file__", None)
    if type(method) in METHODS.values() or not file or not Path(file).is_file():
        return None
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
