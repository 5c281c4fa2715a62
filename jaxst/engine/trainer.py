"""The effects around the pure training step: carried state, checkpoints, signals and the log."""

import collections
import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, Protocol

import jax
import numpy as np

from jaxst.engine.folds import FoldAverage
from jaxst.engine.job import Job
from jaxst.engine.ledger import Ledger
from jaxst.errors import JaxstError
from jaxst.methods import Method, Plan
from jaxst.methods.records import State
from jaxst.training import agreement, allocator, hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.mesh import shard_state, start_fetching, to_host
from jaxst.training.model import Model, Params
from jaxst.training.seen import Measures
from jaxst.training.step import Metrics, Step, new_state, train_step

# How many steps an asynchronous host launches before it reads the first one's metrics. Several
# hosts also ask each other for signals at this interval.
_STEPS_AHEAD = 8


class Observer(Protocol):
    """Receives the engine's progress. An observer cannot influence the training."""

    def track(self, items: range, label: str) -> Iterable[int]: ...

    def warn(self, message: str) -> None: ...

    def begin(self, resumed_from_step: int, round: int) -> None: ...

    def planned(self, round: int, plan: Plan, measures: Measures) -> None: ...

    def record(self, event: dict[str, Any]) -> None: ...

    def flush(self) -> None: ...


@dataclasses.dataclass
class Progress:
    """The JSON part of a checkpoint. The log counts the warm start as round 0.

    Attributes:
      steps, position: the steps planned and taken in this round or fold. `steps` is None until
        the round is planned.
      stats, sums: the plan's summary, and the sums of this round's metrics.
      rounds: a summary of each finished round.
      start: the scores of the warm start's model.
      thresholds: that model's threshold for each class, in a multi-label task.
      is_migrated: whether the weights of an older recipe's checkpoint stand in for the warm start.
    """

    round: int = 0
    fold: int = 0
    steps: int | None = None
    position: int = 0
    total_steps: int = 0
    stats: dict[str, Any] = dataclasses.field(default_factory=dict)
    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    rounds: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    start: dict[str, Any] = dataclasses.field(default_factory=dict)
    thresholds: list[float] | None = None
    is_migrated: bool = False


class StartArrays(NamedTuple):
    """What the warm start keeps in every checkpoint: its folds, and the teacher's logits."""

    average: FoldAverage | None
    hints: np.ndarray | None


class Trainer:
    """Takes training steps, and saves and restores everything that a run needs to resume.

    It starts from the newest checkpoint if there is one, or else from `model`, whose parameters
    it donates. `received` returns the number of a pending signal, or 0.

    With several hosts, the methods that set parameters or state take the leader's values.
    """

    def __init__(
        self,
        job: Job,
        model: Model,
        start_arrays: StartArrays,
        observer: Observer,
        checkpoints: Checkpoints | None,
        received: Callable[[], int],
    ) -> None:
        self.job, self.observer, self.mesh = job, observer, model.mesh
        self._checkpoints, self._received = checkpoints, received
        self._base, self._saved_at = model.replace(params={}), time.monotonic()
        self._unread: collections.deque[Metrics] = collections.deque()
        self.state = new_state(model, job.optimizer, job.key("dropout"))
        self.set_method_state(job.first_state(self.model.params))
        self.start_arrays, self.ledger = start_arrays, Ledger.blank(job.task.pool)
        self.progress = Progress()
        if checkpoints and checkpoints.newest_format() < job.method.needs.oldest_checkpoint:
            self._migrate(checkpoints)
        elif restored := checkpoints and checkpoints.restore(self._arrays()):
            arrays, record = restored
            self.state, self.ledger = arrays["state"], to_host(arrays["ledger"])
            self.start_arrays = StartArrays(arrays["soup"], to_host(arrays["hints"]))
            self.progress = Progress(**record)
        if job.cache and self.progress.total_steps:
            job.cache.is_current = False

    @property
    def model(self) -> Model:
        return self._base.replace(params=self.state.params)

    def set_method_state(self, state: State) -> None:
        self.state = self.state.replace(method=self._agreed(state, "the method's state"))

    def set_head(self, head: Params) -> None:
        params = {**self.state.params, "head": self._agreed(head, "the head")}
        self.state = self.state.replace(params=params)

    def restart(self, params: Params) -> None:
        """Continues from `params`, with a fresh optimiser state."""
        model = self._base.replace(params=self._agreed(params, "the parameters"))
        fresh = new_state(model, self.job.optimizer, self.job.key("dropout"))
        self.state = self.state.replace(params=fresh.params, opt_state=fresh.opt_state)

    def train(self, objective: Method, label: str) -> None:
        """Takes the steps that remain of the planned round or fold."""
        job, progress = self.job, self.progress
        if not (steps := progress.steps):
            return
        if job.cache:
            job.cache.is_current = False
        feed = job.feed(progress.round, self.ledger.plan, self.mesh, progress.fold)
        ahead = _STEPS_AHEAD if job.compute.runs_ahead(self.mesh) else 0
        earlier_steps, poll = progress.total_steps - progress.position, hosts.Poll()
        fed = contextlib.closing(feed.batches(progress.position, steps))
        with fed as batches, allocator.keeping_freed_memory():
            for position in self.observer.track(range(progress.position, steps), label):
                step = Step(earlier_steps + position, progress.round, position / steps)
                rates = job.rates(progress.round, position, steps)
                self.state, metrics = train_step(
                    self.state, self._base, next(batches), step, rates, objective
                )
                self._unread.append(start_fetching(metrics))
                self._read_metrics(leave=ahead)
                may_poll = position + 1 < steps and _may_poll(position + 1)
                if may_poll and poll.any(bool(self._received()) or self._is_overdue()):
                    self.checkpoint_if_due(has_progress=True, is_milestone=False)
        self._read_metrics()

    def finish_round(self, has_progress: bool = False) -> None:
        """Logs the round and moves on to the next. `has_progress` saves it even without steps."""
        done = self.progress
        steps = done.position * (done.fold + 1)
        means = {name: total / steps for name, total in done.sums.items()}
        summary = {"round": done.round, "steps": steps, **done.stats, **means}
        self.observer.record({"event": "round", "step": done.total_steps, **summary})
        self.advise(summary)
        self.progress = Progress(
            round=done.round + 1,
            total_steps=done.total_steps,
            rounds=[*done.rounds, summary],
            start=done.start,
            thresholds=done.thresholds,
            is_migrated=done.is_migrated,
        )
        self.checkpoint_if_due(has_progress or steps > 0, is_milestone=True)

    def advise(self, summary: dict[str, Any]) -> None:
        """Passes on the method's warning about a finished round, if it has one."""
        if summary["round"] and (advice := self.job.method.advice(summary)):
            self.observer.warn(advice)

    def checkpoint_if_due(self, has_progress: bool, is_milestone: bool) -> None:
        """Saves if the settings or a signal ask for it, and then stops if there was a signal.

        A milestone is the end of a fold or a round.
        """
        signal_number, due = hosts.highest(self._received(), self._is_overdue())
        due = due or (is_milestone and self.job.checkpoint.every_round)
        if has_progress and (signal_number or due):
            self._save()
            signal_number = hosts.highest(self._received())[0]
        if signal_number:
            self._stop(signal_number)

    def interruptible(self, items: range, label: str) -> Iterator[int]:
        """Tracks the batches of a scoring pass, and stops on a signal.

        Scoring does not update parameters, so the last round's checkpoint is enough if it exists.
        """
        poll = hosts.Poll()
        for count, item in enumerate(self.observer.track(items, label)):
            if _may_poll(count) and poll.any(bool(self._received())):
                if self.progress.total_steps and not self.job.checkpoint.every_round:
                    self._save()
                self._stop(hosts.highest(self._received())[0])
            yield item

    def wait_for_checkpoint(self) -> None:
        if self._checkpoints:
            self._checkpoints.wait()

    def _migrate(self, checkpoints: Checkpoints) -> None:
        """Takes only the weights from the newest checkpoint, and ends the warm start with them."""
        restored = checkpoints.restore({"state": {"params": self.state.params}}, partial=True)
        assert restored
        arrays, record = restored
        self.state = self.state.replace(params=arrays["state"]["params"])
        kept = {name: record[name] for name in ("total_steps", "start")}
        self.progress = Progress(fold=self.job.fold_count, is_migrated=True, **kept)

    def _agreed(self, tree: Any, name: str) -> Any:
        return shard_state(self.mesh, agreement.from_leader(tree, name))

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._saved_at >= self.job.checkpoint.every_seconds

    def _stop(self, signal_number: int) -> NoReturn:
        self.wait_for_checkpoint()
        raise hosts.Interrupted(signal_number)

    def _read_metrics(self, leave: int = 0) -> None:
        """Waits for all but the last `leave` steps, and counts them in `progress`."""
        while len(self._unread) > leave:
            metrics = to_host(self._unread.popleft())
            self._count_step({name: float(value) for name, value in metrics.items()})

    def _count_step(self, metrics: dict[str, float]) -> None:
        progress = self.progress
        if not math.isfinite(metrics["loss"]):
            raise JaxstError(
                f"The loss became {metrics['loss']} at step {progress.total_steps + 1}. "
                "Lower --learning-rate, and use a new --out."
            )
        progress.position += 1
        progress.total_steps += 1
        progress.sums = {name: progress.sums.get(name, 0.0) + v for name, v in metrics.items()}
        event = {"event": "step", "round": progress.round, "step": progress.total_steps}
        self.observer.record(event | metrics)

    def _arrays(self) -> dict[str, Any]:
        """The arrays of a checkpoint. Stored runs depend on these keys."""
        average, hints = self.start_arrays
        on_host = {"ledger": self.ledger, "hints": hints}
        return {"state": self.state, "soup": average, **shard_state(self.mesh, on_host)}

    def _save(self) -> None:
        self._read_metrics()
        if self._checkpoints:
            self.observer.flush()
            self._checkpoints.save(self._arrays(), dataclasses.asdict(self.progress))
        self._saved_at = time.monotonic()


def _may_poll(count: int) -> bool:
    return jax.process_count() == 1 or count % _STEPS_AHEAD == 0
