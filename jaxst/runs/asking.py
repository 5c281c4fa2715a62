"""The stage of a run that asks an LLM. It fills in the last source of the run's votes."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from tqdm import tqdm

from jaxst import labeler
from jaxst.config import Config
from jaxst.data import journal as labeling_journal
from jaxst.data.tables import label_key
from jaxst.data.templates import Text
from jaxst.engine.scoring import PoolScorer
from jaxst.errors import located
from jaxst.evaluation.label_spaces import label_space, scores
from jaxst.labeler.sources import SIGNIFICANT
from jaxst.methods import Auto
from jaxst.methods.auto.inputs import distinct_rows, gather, stacked
from jaxst.report.llm import Asked
from jaxst.runs.monitor import Monitor
from jaxst.runs.setup import Setup, prepare
from jaxst.runs.updating import Update
from jaxst.store.folder import RunFolder
from jaxst.task.checking import CheckedTask, check_task
from jaxst.teachers import estimates, rounds
from jaxst.teachers.client import Client
from jaxst.teachers.journal import JOURNAL_FILE, PROPOSAL, Journal, digest
from jaxst.teachers.llm import LLM
from jaxst.teachers.options import LLMConfig
from jaxst.teachers.prompt import Classes, Question, choose_examples
from jaxst.training import hosts, passes
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.model import Model
from jaxst.training.seen import outputs
from jaxst.training.sigmoid_probe import best_thresholds, fit_sigmoid_head

# This share of the budget, at most, measures the LLM on trusted rows.
_MEASURING_SHARE = 0.1
_FEWEST_FOR_AN_ESTIMATE = 20


class _Rows(NamedTuple):
    """The trusted rows and then the distinct pool rows, and the `test` rows' embeddings."""

    problem: rounds.Problem
    texts: list[Text]
    embeddings: np.ndarray
    labels: np.ndarray
    test: np.ndarray | None


def ask_llm(
    task: CheckedTask,
    setup: Setup,
    model: Model,
    monitor: Monitor,
    update: Update | None,
    folder: RunFolder | None,
    may_send: bool,
) -> tuple[CheckedTask, Setup, Asked]:
    """Every host embeds the rows, and the first one asks.

    A resumed run goes through the same rounds again, with the answers that are in its journal.
    Unless it `may_send`, it has only those.
    """
    assert task.votes
    file = folder.path / JOURNAL_FILE if folder else None
    if may_send:  # A wrong key or address should not wait until the pool is embedded.
        hosts.on_leader(lambda: _check(task.config.llm, Journal(file)))
    rows, found = _embedded(task, setup, model, monitor), None
    with hosts.deferred_signals() as received, hosts.failing_together():

        def track(calls: range) -> Iterator[int]:
            for call in monitor.track(calls, "asking the LLM"):
                if received():
                    raise hosts.Interrupted(received())
                yield call

        if hosts.is_leader():
            config = task.config.llm if may_send else dataclasses.replace(task.config.llm, budget=0)
            journal = Journal(file)
            announce = functools.partial(tqdm.write, file=sys.stderr)  # also without log.progress
            question, others = _question(task, rows)
            with (
                contextlib.closing(LLM(config, question, journal, announce, track)) as llm,
                contextlib.suppress(hosts.Interrupted),  # Every host raises it below.
            ):
                if update:
                    _inherit(llm, update)
                if may_send:
                    _inherit_proposals(llm, task.config)
                found = _ask(task, setup, rows, llm, others, monitor.say)
    if signal_number := hosts.highest(received())[0]:
        raise hosts.Interrupted(signal_number)
    answers, asked = hosts.gather(found)[0]
    asked = Asked(*asked)
    if not may_send:
        monitor.say(f"Using the {len(answers)} answers of {task.config.llm.model} in the journal.")
    for warning in asked.warnings():
        monitor.warn(warning)
    if not asked.is_used:
        return (*_without_llm(task, setup), asked)
    both = np.concatenate([task.votes.labeled, task.votes.pool])
    both[[row for row, _ in answers], -1] = rounds.masks(dict(answers), setup.job.classes)
    labeled, pool = np.split(both, [len(rows.labels)])
    votes = task.votes._replace(labeled=labeled, pool=pool)
    job = dataclasses.replace(setup.job, votes=votes.for_training(setup.sample))
    return dataclasses.replace(task, votes=votes), dataclasses.replace(setup, job=job), asked


def _check(config: LLMConfig, journal: Journal) -> None:
    with contextlib.closing(Client(config)) as client:
        if len(journal.calls) < config.budget:  # Otherwise the run needs no server.
            client.check()


def _embedded(task: CheckedTask, setup: Setup, model: Model, monitor: Monitor) -> _Rows:
    """The job's cache keeps the embeddings, so that training does not compute them again."""
    job, labeled, pool = setup.job, task.inputs.labeled, task.inputs.pool
    auto = task.method
    assert isinstance(auto, Auto)
    assert pool
    scorer, test = PoolScorer(job, monitor.track), None
    distinct, seen = distinct_rows(job.task, scorer.survey(model, None, 1))
    texts = [*(labeled.each_text() if labeled else ()), *pool.take(setup.sample[distinct]).texts()]
    if setup.test:
        track = scorer.tracker("embedding the test rows")
        test = passes.run_pass(
            model, setup.test.corpus, outputs, job.compute, track=track, cache=job.cache
        )["embeddings"]
    ids = np.unique(list(map(digest, texts)), return_inverse=True)[1]
    inputs = gather(auto, job.task, seen, distinct)
    problem = rounds.Problem(*inputs, ids, job.multi_label, auto.constants, auto.refinements)
    labels = task.labels.get("labeled", np.zeros(0, int))
    return _Rows(problem, texts, stacked(seen, distinct), labels, test)


def _question(task: CheckedTask, rows: _Rows) -> tuple[Question, list[int]]:
    """Makes one trusted row of each class an example. Returns the other trusted rows too."""
    config, ids, evidence = task.config, rows.problem.text_ids, rows.problem.evidence
    labels = [tuple(np.flatnonzero(mask).tolist()) for mask in evidence.labels[: len(rows.labels)]]
    examples = choose_examples(labels)
    shown = [(rows.texts[row], labels[row]) for row in examples]
    question = Question(
        config.classes or {}, task.none_class, config.multi_label, shown, config.llm.instructions
    )
    order = np.random.default_rng(config.seed).permutation(len(labels)).tolist()
    return question, [r for r in order if ids[r] not in ids[examples] and not evidence.is_picked[r]]


def _inherit(llm: LLM, update: Update) -> None:
    earlier = Journal(update.earlier.folder.path / JOURNAL_FILE)
    llm.inherit(earlier.calls.values(), lambda name: update.renamed.get(label_key(name)) or name)


def _inherit_proposals(llm: LLM, config: Config) -> None:
    """Takes over the labels that the LLM proposed in a session, if their classes still exist."""
    if file := labeling_journal.find(config.labeled or config.unlabeled):
        calls = Journal(epath.Path(file.parent / JOURNAL_FILE)).calls.values()
        proposals = [call for call in calls if call.question.startswith(PROPOSAL)]
        known = set(config.classes or ())
        llm.inherit([call for call in proposals if known.issuperset(call.labels or ())], str)


def _ask(
    task: CheckedTask,
    setup: Setup,
    rows: _Rows,
    llm: LLM,
    measurable: list[int],
    say: Callable[[str], None],
) -> tuple[list[tuple[int, Classes | None]], Asked]:
    """Returns the answers, by their row among all the labeled and pool rows, and the figures."""

    def ask(chosen: list[int]) -> rounds.Answers:
        return {chosen[at]: found for at, found in llm.ask([rows.texts[r] for r in chosen]).items()}

    config, known = task.config.llm, llm.recall(rows.texts, only_inherited=True)
    budget = max(config.budget - llm.journal.figures()["inherited"], 0)
    measured = ask(
        [row for row in measurable if row not in known][: int(_MEASURING_SHARE * budget)]
    )
    rng, curve = np.random.default_rng(task.config.seed), []
    for last in rounds.ask_in_rounds(
        rows.problem, ask, {**known, **measured}, budget - len(measured), rng
    ):
        score, estimate = _judged(setup, rows, last)
        curve.append({"calls": len(last.answers), "score": score, "changed": last.changed})
        if stopped_early := last.is_settled and config.stop_early:
            say(f"The last answers changed almost nothing, so {config.model} is asked no more.")
            break
    # These include answers on rows that the rounds left out as repeats.
    parts = filter(None, (task.inputs.labeled, task.inputs.pool))
    answers = llm.recall(text for part in parts for text in part.each_text())
    figures = {
        "model": config.model,
        "budget": config.budget,
        **llm.journal.figures(),
        "stopped_early": stopped_early and len(llm.journal.calls) < config.budget,
        "curve": curve,
    }
    labels = np.asarray(rows.problem.evidence.labels)[: len(rows.labels)]
    checked = estimates.on_trusted_rows(labels, last.answers)
    # The labeler learns a useless LLM's favourite answer, so their agreement is no estimate.
    is_used = last.significance > SIGNIFICANT
    asked = Asked(figures, checked, list(estimate) if estimate and is_used else None, is_used)
    return list(answers.items()), asked


def _judged(setup: Setup, rows: _Rows, round: rounds.Round) -> tuple[float | None, Any]:
    """The score of the round's labeler, and an `Estimate`. Neither decides what is asked."""
    job, score = setup.job, None
    if setup.test and setup.test.labels is not None and rows.test is not None:
        head, thresholds = _head(rows, round)
        space = label_space(job.none_class, thresholds)
        found = space.probabilities((rows.test @ head["kernel"] + head["bias"])[:, : job.classes])
        figures = scores(space, setup.test.labels, found)
        score = figures.get("micro_f1", figures["accuracy"])
    votes = sum(map(bool, round.answers.values()))
    if job.multi_label or votes < _FEWEST_FOR_AN_ESTIMATE:
        return score, None
    estimate = estimates.estimate(round.logits, rows.labels, round.answers)
    return float(np.mean(estimate.chances)) if score is None else score, estimate


def _head(rows: _Rows, round: rounds.Round) -> tuple[Any, np.ndarray | None]:
    """A linear head for new texts, and its thresholds if a text has several labels."""
    problem, (count, classes) = rows.problem, round.logits.shape
    if not problem.multi_label:
        return jax.device_get(
            labeler.fit_head(problem.constants, problem.geometry, *round.posterior)
        ), None
    targets, weights = jax.device_get(round.posterior)
    head, unseen = fit_sigmoid_head(rows.embeddings, targets[:count, :classes], weights[:count])
    return head, best_thresholds(unseen)


def _without_llm(task: CheckedTask, setup: Setup) -> tuple[CheckedTask, Setup]:
    """The same run on its other evidence. With only class names, that has a teacher."""
    config = dataclasses.replace(setup.config, llm=LLMConfig())
    with located(f"The answers of {task.config.llm.model} cannot be used, and without them"):
        plain = check_task(config, task.method, task.inputs)
        new = prepare(plain, picked=setup.job.picked)
    old = setup.job.cache
    cache = old and EmbeddingCache(old.entries(), old.lengths, old.frozen)
    return plain, dataclasses.replace(new, job=dataclasses.replace(new.job, cache=cache))
