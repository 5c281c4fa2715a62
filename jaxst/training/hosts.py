"""Coordination between the processes (hosts) of a run: joining, exchanging values and stopping.

A function that exchanges values must be called by every host, in the same order.
"""

import contextlib
import json
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxst.errors import JaxstError

# Messages are padded to a multiple of this, so that few sizes of exchange get compiled.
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
    # JAX's preemption service would catch SIGTERM, and report it only to a caller that polls.
    was_enabled = jax.config.values["jax_enable_preemption_service"]
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise JaxstError(
            f"compute.distributed is on, but the hosts could not be joined ({error}). Outside a "
            "TPU pod, Slurm or MPI, call jax.distributed.initialize yourself before jaxst.train."
        ) from error
    finally:
        jax.config.update("jax_enable_preemption_service", was_enabled)


def require_joined() -> None:
    """Refuses to run on several hosts that have not joined, since they could not save together.

    A TPU pod finds its hosts by itself when JAX starts, and after that it is too late to join.
    """
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise JaxstError(
            f"JAX found {jax.process_count()} hosts, but they have not been joined. On every host, "
            "give jaxst train --compute.distributed true, or jaxst check --distributed. In Python, "
            "call jax.distributed.initialize() before anything else uses JAX."
        )


def gather(value: Any) -> list[Any]:
    """Every host's JSON `value`, in the order of the hosts."""
    if jax.process_count() == 1:
        return [value]
    message = json.dumps(value).encode()
    [blocks] = highest(len(message) // _MESSAGE_BYTES + 1)
    padded = np.frombuffer(message.ljust(blocks * _MESSAGE_BYTES), np.uint8)
    rows = np.asarray(_start_gather(padded))
    _, first_devices = np.unique([d.process_index for d in jax.devices()], return_index=True)
    return [json.loads(row.tobytes()) for row in rows[first_devices]]


def highest(*values: int) -> list[int]:
    """The maximum of each value over the hosts."""
    if jax.process_count() == 1:
        return list(values)
    return np.asarray(_start_gather(np.array(values, np.int32))).max(axis=0).tolist()


class Poll:
    """Asks repeatedly whether any host has raised a flag, without waiting for the devices.

    An exchange queues behind the steps that were launched before it. So with several hosts, each
    call starts an exchange and returns the answer to the previous call.
    """

    def __init__(self) -> None:
        self._flags: jax.Array | None = None

    def any(self, flag: bool) -> bool:
        if jax.process_count() == 1:
            return flag
        previous, self._flags = self._flags, _start_gather(np.array([flag], np.int32))
        return previous is not None and bool(np.asarray(previous).any())


def _start_gather(row: np.ndarray) -> jax.Array:
    """Starts to collect [devices, n] on every host. A device contributes its own host's `row`."""
    mesh = Mesh(np.array(jax.devices()), ("devices",))
    split = NamedSharding(mesh, PartitionSpec("devices"))
    rows = jax.make_array_from_callback((mesh.size, len(row)), split, lambda _: row[None])
    return jax.device_put(rows, NamedSharding(mesh, PartitionSpec()))


def on_leader(action: Callable[[], object]) -> None:
    """Runs `action` on the leader while the other hosts wait. If it fails, every host raises."""
    with failing_together():
        if is_leader():
            action()


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """If the block raises on one host, it raises on all. The block must not exchange values."""
    try:
        yield
    except Exception as error:
        gather(str(error) or repr(error))
        raise
    for host, message in enumerate(gather(None)):
        if message:
            raise JaxstError(f"Host {host} failed: {message}")


@contextlib.contextmanager
def stopping_together() -> Iterator[None]:
    """Like `failing_together`, and a signal to any host also stops them all after the block."""
    require_joined()
    if not jax.distributed.is_initialized():
        yield
        return
    with deferred_signals() as received:
        with failing_together():
            yield
        if signal_number := highest(received())[0]:
            raise Interrupted(signal_number)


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
