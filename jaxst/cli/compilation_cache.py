"""Where the commands keep JAX's persistent compilation cache."""

import os
from pathlib import Path


def default_cache() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "jaxst" / "xla")


def avoid_default_cache() -> None:
    """Turns the cache off for a run on several hosts, unless the user chose its folder.

    Only host 0 writes the cache, and the default folder need not be shared. GPU hosts divide a
    compilation's autotuning among them, so the others would wait for a host that had a cache hit.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] == default_cache():
        jax.config.update("jax_enable_compilation_cache", False)
