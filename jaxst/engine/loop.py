"""The self-training loop. Each round scores the pool, plans, and trains."""

from typing import Any, NamedTuple

from jaxst.engine.job import Job
from jaxst.engine.ledger import Ledger, plan_stats
from jaxst.engine.scoring import PoolScorer
from jaxst.engine.trainer import Observer, Trainer
from jaxst.engine.warm_start import Assess, Start, blank_arrays, warm_start
from jaxst.methods import Findings
from jaxst.training import agreement, hosts
from jaxst.training.checkpoints import Checkpoints
from jaxst.training.mesh import to_host
from jaxst.training.model import Model


class Outcome(NamedTuple):
    """The trained model and its history. `rounds` has a summary of each, the warm start first."""

    model: Model
    start: Start
    rounds: list[dict[str, Any]]
    steps: int
    resumed_from_step: int
    ledger: Ledger
    findings: Findings


def self_train(
    job: Job,
    model: Model,
    observer: Observer,
    checkpoints: Checkpoints | None = None,
    assess_start: Assess = lambda model, thresholds: {},
) -> Outcome:
    """Runs `job` from `model`, or from the last checkpoint. `model.params` are donated."""
    method, origin = job.method, to_host(model.params) if job.fold_count > 1 else None
    with hosts.deferred_signals() as received:
        trainer = Trainer(job, model, blank_arrays(job, model), observer, checkpoints, received)
        resumed_from_step = trainer.progress.total_steps
        observer.begin(resumed_from_step, trainer.progress.round)
        for summary in trainer.progress.rounds:  # A resumed run still reports earlier warnings.
            trainer.advise(summary)
        start = warm_start(trainer, origin, assess_start)
        # A run that resumes in the middle of a round already has its plan.
        while trainer.progress.steps is not None or _plan_round(trainer, start):
            trainer.train(method, f"round {trainer.progress.round}: training")
            trainer.finish_round()
        trainer.wait_for_checkpoint()
    if job.cache and job.cache.frozen:  # No later pass is repeated.
        job.cache.frozen.stop_keeping()

    model, state, progress = trainer.model, trainer.state.method, trainer.progress
    findings = method.findings(to_host(state))
    if findings.stopped:
        observer.warn(findings.stopped)
    model = model.replace(params=method.final_params(state, model.params))
    history = progress.rounds, progress.total_steps, resumed_from_step, trainer.ledger
    return Outcome(model, start, *history, findings)


def _plan_round(trainer: Trainer, start: Start) -> bool:
    """Has the method plan the next round. Returns False if it ends the run instead."""
    job, progress, model = trainer.job, trainer.progress, trainer.model
    state, round = trainer.state.method, progress.round
    evidence = PoolScorer(job, trainer.interruptible).survey(model, state, round)
    evidence = evidence._replace(folds=start.folds, origin=start.origin, hints=start.hints)
    state, params = job.method.review(state, job.task, round, evidence, model.params)
    state, plan = job.method.plan(state, job.task, round, evidence.measures, job.key("plan", round))
    trainer.set_method_state(state)
    if params is not None:
        trainer.restart(params)
    plan = agreement.from_leader(plan and job.checked(plan), "the plan")
    if plan is None:
        return False
    trainer.observer.planned(round, plan, evidence.measures)
    trainer.ledger = trainer.ledger.updated(plan, round)
    progress.stats = plan_stats(plan, job.classes)
    progress.steps = plan.steps or plan.epochs * job.feed(round, plan, trainer.mesh).steps_an_epoch
    return True
