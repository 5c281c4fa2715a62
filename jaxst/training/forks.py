"""JAX's threads do not survive a fork, so a child of a process that has used JAX would hang."""

import os

from jax._src import xla_bridge

from jaxst.errors import JaxstError

_forked_after_start = False


def check_usable() -> None:
    if _forked_after_start:
        raise JaxstError(
            "This process was forked after JAX had started, and JAX would hang in it. Predict only "
            "after the fork (in gunicorn, call warm_up in post_fork), or start the workers with "
            "multiprocessing's 'spawn' method."
        )


def _after_fork_in_child() -> None:
    global _forked_after_start
    # JAX has no public way to ask this without starting it.
    _forked_after_start = bool(xla_bridge._backends)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork_in_child)
