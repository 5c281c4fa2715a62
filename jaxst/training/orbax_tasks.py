"""A workaround for the tasks that Orbax leaves running when one read or write fails.

Orbax reads and writes its arrays concurrently, and closes their event loop at the first error.
Each of the other arrays then prints a traceback, "Event loop is closed", which buries our message.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterator
from typing import TypeVar

import orbax.checkpoint as ocp

T = TypeVar("T")

_WAIT_SECONDS = 30


@contextlib.contextmanager
def waiting_on_error() -> Iterator[None]:
    """Within the block, Orbax lets its other tasks end before it raises an error."""
    # Orbax has no public hook for this. Checkpoints must still work if it moves the module.
    module = getattr(ocp.checkpoint_utils, "asyncio_utils", None)
    if module is None:
        yield
        return
    run_sync = module.run_sync
    module.run_sync = lambda coroutine: run_sync(_wait_for_others_on_error(coroutine))
    try:
        yield
    finally:
        module.run_sync = run_sync


async def _wait_for_others_on_error(work: Awaitable[T]) -> T:
    try:
        return await work
    except Exception:
        # `run_sync` makes a new loop for each call, so all of these tasks were started by `work`.
        # Cancelling them is not enough: a read that ends at that moment still calls the loop.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                while others := asyncio.all_tasks() - {asyncio.current_task()}:
                    await asyncio.gather(*others, return_exceptions=True)
        raise
