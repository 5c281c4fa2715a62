"""Tiny models and a toy task that every test of a run shares."""

import functools
import os

import pytest

from tests import toy
from tests.compiling import QUICKLY

# Subprocesses inherit the flags.
_FLAGS = QUICKLY | {"xla_llvm_disable_expensive_passes": True}
os.environ.setdefault("XLA_FLAGS", " ".join(f"--{k}={v}".lower() for k, v in _FLAGS.items()))
# The tests' matrices are tiny, and parallel workers would fight over BLAS's threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """A worker and its subprocesses compile each program once, and leave the user's cache alone."""
    import jax

    folder = str(tmp_path_factory.mktemp("compiled"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture
def change_defaults(monkeypatch):
    """Acts as a later release would: gives settings other defaults, and changes derived ones."""
    from jaxst import config
    from jaxst.data import windows
    from jaxst.engine import finetune
    from jaxst.task import heads

    def change(settings):
        parse, for_task = config.parse, finetune.FinetuneConfig.for_task
        monkeypatch.setattr(config, "parse", lambda *layers: parse(settings, *layers))
        monkeypatch.setattr(heads, "_MAX_LENGTH", 6)
        monkeypatch.setattr(windows, "LENGTHS", (6,))
        monkeypatch.setattr(
            finetune.FinetuneConfig,
            "for_task",
            lambda self, *args: for_task(self, *args[:-1], args[-1]._replace(probe_c=0.01)),
        )

    return change


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of a tiny random model of a kind, which knows the toy task's words."""
    root = tmp_path_factory.mktemp("models")

    @functools.cache
    def folder(kind, layers=1):
        return toy.write_model(root / f"{kind}-{layers}", kind, layers)

    return folder


@pytest.fixture(scope="session")
def task(checkpoint):
    """Arguments of `jaxst.train` for a run of a second or two."""
    return toy.task(checkpoint("sentence"))


@pytest.fixture(scope="session")
def task_files(tmp_path_factory, task):
    """The same task as a config file, with its rows in CSV files."""
    return toy.write_task(tmp_path_factory.mktemp("task"), task)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, task):
    """(folder, run) of the task, trained by NeST. Tests must not change the folder."""
    import jaxst

    folder = tmp_path_factory.mktemp("finished") / "run"
    return folder, jaxst.train(task["config"], **task["rows"], out=folder)
