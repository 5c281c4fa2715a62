"""The tests spend their time compiling, not running, so they turn XLA's optimisations off."""

import importlib.metadata

from packaging.version import Version

QUICKLY = {"xla_backend_optimization_level": 0}
if Version(importlib.metadata.version("jaxlib")) < Version("0.11"):
    QUICKLY["xla_cpu_use_fusion_emitters"] = False  # Newer ones abort at this unknown option.
