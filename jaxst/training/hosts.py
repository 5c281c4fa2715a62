"""Coordination between the processes (hosts) of a run: joining, writing files and stopping."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxst.errors import JaxstError

_MESSAGE_BYTES = 4096


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after its progress was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Stopped. Run the same command again to resume from the last checkpoint.")
        self.signal_number = signal_number


def is_leader() -> bool:
    """Whether this is process 0, which writes the files and reports the progress."""
    return jax.process_index() == 0


def join_cluster() -> None:
    """Joins the other hosts. JAX finds them on a TPU pod, under Slurm, MPI and Kubernetes."""
    if jax.distributed.is_initialized():
        return
    try:
        jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise JaxstError(
            f"compute.distributed is on, but the hosts could not be joined ({error}). Outside a "
            "TPU pod, Slurm or MPI, call jax.distributed.initialize yourself before jaxst.train."
        ) from error


def on_leader(action: Callable[[], object]) -> None:
    """Runs `action` on the leader while the other hosts wait. If it fails, every host raises."""
    if jax.process_count() == 1:
        action()
        return
    message = b""
    if is_leader():
        try:
            action()
        except (JaxstError, OSError) as error:
            message = str(error).encode()[:_MESSAGE_BYTES]
    padded = np.frombuffer(message.ljust(_MESSAGE_BYTES, b"\0"), np.uint8)
    shared = np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)
    if message := shared.tobytes().rstrip(b"\0"):
        raise JaxstError(message.decode(errors="replace"))


def highest(*values: int) -> list[int]:
    """The maximum of each value over the hosts."""
    if jax.process_count() == 1:
        return list(values)
    return np.max(multihost_utils.process_allgather(np.array(values, np.int32)), axis=0).tolist()


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Records Ctrl-C and SIGTERM instead of stopping, so that the run can save first.

    Yields a function that returns the number of the signal received, or 0. A second Ctrl-C
    raises `KeyboardInterrupt` at once.
    """
    received = 0

    def note(number: int, _: FrameType | None) -> None:
        nonlocal received
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
