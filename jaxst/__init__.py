"""Robust self-training for text classifiers, in functional JAX and Flax.

Public are the names in `__all__` here, in `jaxst.kernels` and in `jaxst.methods`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxst.errors import JaxstError

if TYPE_CHECKING:
    from jaxst.api import Run, train
    from jaxst.classifier import Classifier, load
    from jaxst.estimator import TextClassifier
    from jaxst.session.session import Session

__version__ = "0.1.0"
__all__ = ["Classifier", "JaxstError", "Run", "Session", "TextClassifier", "load", "train"]

# Imported on first use, so that `jaxst.kernels` needs nothing but JAX.
_HOMES = {
    "Classifier": "classifier",
    "Run": "api",
    "Session": "session.session",
    "TextClassifier": "estimator",
    "load": "classifier",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name in ("kernels", "methods"):
        return importlib.import_module(f"jaxst.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxst.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxst' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "kernels", "methods"])
