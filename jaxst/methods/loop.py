"""The one self-training loop. It knows no method by name."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxst.errors import JaxstError
from jaxst.methods.base import Anchors, Findings, Folds, Method, Plan
from jaxst.methods.folds import Soup
from jaxst.methods.job import Job
from jaxst.methods.ledger import Ledger, describe
from jaxst.methods.supervised import Supervised
from jaxst.methods.surveying import Surveyor
from jaxst.training import allocator, hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.mesh import shard_state, to_host
from jaxst.training.model import Model, Params
from jaxst.training.passes import Measures
from jaxst.training.probe import fit_head
from jaxst.training.step import Step, TrainState, new_state, train_step

# Asking the other hosts stalls the devices, so it is not done at every step.
_STEPS_BETWEEN_POLLS = 8


class Observer(Protocol):
    """Where the loop's progress goes. Nothing that an observer does reaches the training."""

    def track(self, items: range, label: str) -> Iterable[int]: ...

    def say(self, message: str) -> None: ...

    def begin(self, resumed_from_step: int, round: int) -> None: ...

    def planned(self, round: int, plan: Plan, measures: Measures) -> None: ...

    def record(self, event: dict[str, Any]) -> None: ...

    def flush(self) -> None: ...


@dataclasses.dataclass
class Progress:
    """The part of a checkpoint that is not arrays. `steps` is None until the round is planned."""

    round: int = 0
    fold: int = 0
    steps: int | None = None
    position: int = 0
    total_steps: int = 0
    stats: dict[str, Any] = dataclasses.field(default_factory=dict)
    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    rounds: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    start: dict[str, Any] = dataclasses.field(default_factory=dict)


class Outcome(NamedTuple):
    """A finished loop. `start` is what `assess_start` gave."""

    model: Model
    rounds: list[dict[str, Any]]
    steps: int
    resumed_from_step: int
    start: dict[str, Any]
    ledger: Ledger
    folds: Folds | None
    findings: Findings


def self_train(
    job: Job,
    model: Model,
    observer: Observer,
    checkpoints: Checkpoints | None = None,
    assess_start: Callable[[Model], dict[str, Any]] = lambda model: {},
) -> Outcome:
    """Runs `job` from `model`, or from the last checkpoint. `model.params` are donated.

    Round 0 fine-tunes on the labeled rows, or asks the teacher. `assess_start` sees its model.
    """
    with hosts.deferred_signals() as received:
        loop = _Loop(job, model, observer, checkpoints, received)
        resumed_from_step = loop.progress.total_steps
        observer.begin(resumed_from_step, loop.progress.round)
        while loop.progress.steps is not None or loop.plan_round():
            with allocator.keeping_freed_memory():
                loop.train_round()
            if loop.in_folds and loop.finish_fold():
                continue
            if loop.progress.round == 0:
                loop.progress.start = assess_start(loop.model)
            loop.finish_round()
    progress, state = loop.progress, loop.state
    findings = job.method.findings(to_host(state.method))
    if findings.stopped:
        observer.say(findings.stopped)
    return Outcome(
        loop.base.replace(params=job.method.final_params(state.method, loop.model.params)),
        progress.rounds,
        progress.total_steps,
        resumed_from_step,
        progress.start,
        loop.ledger,
        loop.folds,
        findings,
    )


class _Loop:
    """The effects around the pure steps: carried state, checkpoints, signals and reports."""

    def __init__(
        self,
        job: Job,
        model: Model,
        observer: Observer,
        checkpoints: Checkpoints | None,
        received: Callable[[], int],
    ) -> None:
        self.job, self.observer = job, observer
        self.checkpoints, self.received = checkpoints, received
        self.surveyor = Surveyor(job, self.interruptible)
        self.mesh, self.base = model.mesh, model.replace(params={})
        task = job.task
        self.soup = self.origin = None
        if job.fold_count > 1:
            self.origin = to_host(model.params)
            sizes = task.classes, job.fold_count, task.labeled, len(job.fold_sample)
            self.soup = shard_state(self.mesh, Soup.empty(model, *sizes))
        self.hints = np.zeros((task.pool, task.classes), np.float32) if job.teacher else None
        self.state: TrainState = new_state(model, job.optimizer, job.key("dropout"))
        self.reset_method()
        self.ledger, self.progress = Ledger.blank(task.pool), Progress()
        self.saved_at = time.monotonic()
        if restored := checkpoints and checkpoints.restore(self.arrays()):
            arrays, record = restored
            self.state, self.soup = arrays["state"], arrays["soup"]
            self.ledger, self.hints = to_host((arrays["ledger"], arrays["hints"]))
            self.progress = Progress(**record)

    @property
    def model(self) -> Model:
        return self.base.replace(params=self.state.params)

    @property
    def objective(self) -> Method:
        return self.job.method if self.progress.round else Supervised()

    @property
    def in_folds(self) -> bool:
        return self.progress.round == 0 and self.soup is not None

    @property
    def folds(self) -> Folds | None:
        return self.soup and Folds(self.job.folds, *to_host(self.soup[1:]))

    @functools.cached_property
    def frozen_anchors(self) -> Anchors:
        """First read while the encoder is as it came, and the same for every fold."""
        return self.surveyor.anchors(self.model)

    def arrays(self) -> dict[str, Any]:
        on_host = {"ledger": self.ledger, "hints": self.hints}
        return {"state": self.state, "soup": self.soup, **shard_state(self.mesh, on_host)}

    def set_method(self, state: Any) -> None:
        self.state = self.state.replace(method=shard_state(self.mesh, state))

    def reset_method(self) -> None:
        self.set_method(self.job.first_state(self.model.params))

    def restart(self, params: Params) -> None:
        """Goes on from `params`, to which the optimiser's moments would not belong."""
        model = self.base.replace(params=shard_state(self.mesh, params))
        fresh = new_state(model, self.job.optimizer, self.job.key("dropout"))
        self.state = self.state.replace(params=fresh.params, opt_state=fresh.opt_state)

    def plan_round(self) -> bool:
        """Decides what the round trains on. False once the method has ended."""
        job, progress = self.job, self.progress
        if progress.round == 0:
            self.begin_fold()
            progress.steps = (job.finetune.steps or 0) if job.labeled else 0
            return True

        evidence = self.surveyor.evidence(self.model, self.state.method, progress.round)
        evidence = evidence._replace(folds=self.folds, origin=self.origin, hints=self.hints)
        state, params = job.method.review(
            self.state.method, job.task, progress.round, evidence, self.model.params
        )
        key = job.key("plan", progress.round)
        state, plan = job.method.plan(state, job.task, progress.round, evidence.measures, key)
        self.set_method(state)
        if params is not None:
            self.restart(params)
        if plan is None:
            return False
        plan = job.checked(plan)
        self.observer.planned(progress.round, plan, evidence.measures)
        self.ledger = self.ledger.entered(plan, progress.round)
        progress.stats = describe(plan, job.classes)
        feed = job.feed(progress.round, plan, self.mesh)
        progress.steps = plan.steps or plan.epochs * feed.steps_an_epoch
        return True

    def begin_fold(self) -> None:
        """Gives the untrained encoder its first head."""
        job, fold = self.job, self.progress.fold
        if fold and self.origin:
            self.restart(self.origin)
        if job.teacher:
            head, self.hints = self.surveyor.first_head(self.model)
        elif job.labeled and job.probe:
            anchors, rows = self.frozen_anchors, job.training_rows(fold)
            assert job.finetune.probe_c
            head = fit_head(anchors.embeddings[rows], anchors.labels[rows], job.finetune.probe_c)
        else:
            return
        params = {**self.state.params, "head": shard_state(self.mesh, head)}
        self.state = self.state.replace(params=params)

    def finish_fold(self) -> bool:
        """Adds the fold's model to the soup. False after the last, when the soup takes over."""
        progress = self.progress
        assert self.soup
        # Not interruptible, since the fold's training has no checkpoint yet.
        seen = Surveyor(self.job, self.observer.track).fold(self.model)
        soup = self.soup.added(progress.fold, self.state.params, *seen)
        self.soup = shard_state(self.mesh, soup)
        if progress.fold + 1 == self.job.fold_count:
            self.restart(self.soup.params)
            return False
        progress.fold, progress.position, progress.steps = progress.fold + 1, 0, None
        self.pause(has_news=progress.total_steps > 0, milestone=True)
        return True

    def interruptible(self, items: range, label: str) -> Iterator[int]:
        """Passes change nothing, so a signal needs no checkpoint but that of the last round."""
        for count, item in enumerate(self.observer.track(items, label)):
            if _may_poll(count) and (signal_number := hosts.highest(self.received())[0]):
                if self.progress.total_steps and not self.job.checkpoint.every_round:
                    self.save()
                raise hosts.Interrupted(signal_number)
            yield item

    def train_round(self) -> None:
        job, progress = self.job, self.progress
        if not (steps := progress.steps):
            return
        feed = job.feed(progress.round, self.ledger.plan, self.mesh, progress.fold)
        batches = feed.batches(progress.position, steps)
        upcoming = next(batches, None)
        label = f"round {progress.round}: training" if progress.round else "training on the labels"
        if self.in_folds:
            label += f", fold {progress.fold + 1} of {job.fold_count}"
        for position in self.observer.track(range(progress.position, steps), label):
            self.state, metrics = train_step(
                self.state,
                self.base,
                upcoming,
                Step(progress.total_steps, progress.round, position / steps),
                job.rates(progress.round, position, steps),
                self.objective,
            )
            upcoming = next(batches, None)  # Built while the devices work.
            self.count_step({name: float(value) for name, value in jax.device_get(metrics).items()})
            if progress.position < steps and _may_poll(progress.position):
                self.pause(has_news=True, milestone=False)

    def count_step(self, metrics: dict[str, float]) -> None:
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

    def pause(self, has_news: bool, milestone: bool) -> None:
        """Saves if that is due, and stops on a signal. A `milestone` ends a fold or a round."""
        rules = self.job.checkpoint
        overdue = time.monotonic() - self.saved_at >= rules.every_seconds
        signal_number, due = hosts.highest(self.received(), overdue)
        if has_news and (signal_number or due or (milestone and rules.every_round)):
            self.save()
            signal_number = hosts.highest(self.received())[0]
        if signal_number:
            raise hosts.Interrupted(signal_number)

    def save(self) -> None:
        if self.checkpoints:
            self.observer.flush()
            self.checkpoints.save(self.arrays(), dataclasses.asdict(self.progress))
        self.saved_at = time.monotonic()

    def finish_round(self) -> None:
        done = self.progress
        steps = done.position * (done.fold + 1)
        means = {name: total / steps for name, total in done.sums.items()}
        summary = {"round": done.round, "steps": steps, **done.stats, **means}
        self.observer.record({"event": "round", "step": done.total_steps, **summary})
        if advice := self.objective.advice(summary):
            self.observer.say(advice)
        if done.round == 0:
            self.reset_method()
        self.progress = Progress(
            round=done.round + 1,
            total_steps=done.total_steps,
            rounds=[*done.rounds, summary],
            start=done.start,
        )
        self.pause(has_news=steps > 0 or self.job.teacher is not None, milestone=True)


def _may_poll(count: int) -> bool:
    return jax.process_count() == 1 or count % _STEPS_BETWEEN_POLLS == 0
