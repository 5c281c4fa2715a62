"""Stops glibc from returning XLA's scratch memory to the system after every CPU training step.

XLA allocates a step's scratch buffer on every call. glibc maps and unmaps a buffer that large
each time, so every step would page-fault on hundreds of megabytes. The remedy changes the whole
process for good, so commands and benchmarks opt in with `tune_process`, and the library never does.
"""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import jax

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEP_FREED_MEMORY = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# Any `mallopt` call ends glibc's adaptive thresholds. These are the values at which they settle.
_SETTLED = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}
_tuned = False


def tune_process() -> None:
    """Enables `keeping_freed_memory`. Call it before JAX's first computation.

    It also makes JAX run CPU programs on the calling thread, because only the main thread's heap
    can hold a buffer of that size.
    """
    global _tuned
    _tuned = platform.libc_ver()[0] == "glibc"
    jax.config.update("jax_cpu_enable_async_dispatch", False)


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Keeps freed memory mapped within the block. Does nothing unless `tune_process` was called."""
    if not _tuned or jax.default_backend() != "cpu":
        yield
        return
    _set_malloc_options(_KEEP_FREED_MEMORY)
    try:
        yield
    finally:
        _set_malloc_options(_SETTLED)
        ctypes.CDLL(None).malloc_trim(0)


def _set_malloc_options(values: dict[int, int]) -> None:
    for parameter, value in values.items():
        ctypes.CDLL(None).mallopt(parameter, value)
