"""The work that goes on behind the page: embedding, refitting, training and asking an LLM."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxst
from jaxst.data.messages import counted
from jaxst.errors import JaxstError, explaining_exhaustion
from jaxst.session.session import Session
from jaxst.store.folder import RunFolder

_IDLE_SECONDS = 0.5


class Worker:
    """Repeats `step` on a thread while it returns True. After an `error`, it waits for `wake`."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self.error: str | None = None
        self._step, self._woken, self._is_stopped = step, threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_stopped:
            self._woken.clear()
            try:
                with explaining_exhaustion():
                    has_more, self.error = self._step(), None
            except Exception as error:
                has_more, self.error = False, in_words(error)
            if not has_more and not self._is_stopped:
                self._woken.wait(None if self.error else _IDLE_SECONDS)


class Learning:
    """Runs a session's learner, so that none of the session's methods waits for it."""

    def __init__(self, session: Session) -> None:
        self._session, session.waits = session, False
        self._workers = Worker(session.learner.embed), Worker(self._learn)

    @property
    def error(self) -> str | None:
        return next((worker.error for worker in self._workers if worker.error), None)

    def wake(self) -> None:
        for worker in self._workers:
            worker.wake()

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()
        if vectors := self._session.learner.vectors:
            vectors.save()

    def _learn(self) -> bool:
        """One fold follows each refit, so that quick labeling does not starve the estimate."""
        learner = self._session.learner
        has_more = learner.refit() | learner.assess()
        self._session.record_estimate()
        return has_more


class _Stopped(Exception):
    pass


class Training:
    """The run in progress, if any, and the last finished `run`."""

    def __init__(self, session: Session) -> None:
        self._session, self._lock, self._is_stopped = session, threading.Lock(), False
        self._thread: threading.Thread | None = None
        self._progress: dict[str, Any] | None = None
        self._error: str | None = None
        self._model: tuple[Path, jaxst.Classifier] | None = None
        runs = (f.parent for f in session.folder.glob("runs/*/metrics.json"))
        self.run = max(
            (r for r in runs if r.name.isdecimal()), key=lambda r: int(r.name), default=None
        )

    def state(self) -> dict[str, Any]:
        metrics = self.run and RunFolder(self.run).metrics()
        run = metrics and {
            "folder": str(self.run),
            "summary": metrics["summary"],
            "labels": metrics["rows"].get("labeled", 0),
        }
        return {"progress": self._progress, "error": self._error, "run": run}

    def start(self, effort: str) -> None:
        with self._lock:
            if self._progress:
                raise JaxstError("A model is being trained. Wait for it, or stop it.")
            self._error, self._is_stopped = None, False
            self._progress = {"step": "reading the labels", "done": 0, "total": 0}
            self._thread = threading.Thread(target=self._train, args=[effort], daemon=True)
            self._thread.start()

    def stop(self, wait: bool = False) -> None:
        self._is_stopped = True
        if wait and self._thread:
            self._thread.join()

    def model(self) -> jaxst.Classifier:
        with self._lock:
            if not (run := self.run):
                raise JaxstError("Train a model first.")
            if not self._model or self._model[0] != run:
                self._model = run, jaxst.load(run)
            return self._model[1]

    def _train(self, effort: str) -> None:
        def show(step: str, done: int, total: int) -> None:
            if self._is_stopped:
                raise _Stopped
            self._progress = {"step": step, "done": done, "total": total}

        try:
            out = self._session.next_run()
            self._session.train(out, effort=effort, on_progress=show, log={"progress": False})
            self.run = out
        except _Stopped:
            pass
        except Exception as error:
            self._error = in_words(error)
        finally:
            self._progress = None


class Asking:
    """The request to the LLM that is under way, if any, and what came of the last one."""

    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._outcome: dict[str, Any] = {"is_busy": False}

    def state(self) -> dict[str, Any] | None:
        outcome = self._outcome  # Read first, so that an ended request comes with all its answers.
        status = self._session.assistant.status()
        return status and status | outcome

    def propose(self, rows: list[int], suggested: int) -> None:
        def ask() -> dict[str, Any]:
            if not (found := self._session.propose(rows, suggested=suggested)):
                raise JaxstError("There is no text to ask about now. Label a few, and try again.")
            made = sum(row["proposal"] is not None for row in found)
            left = sum(row["proposal"] is None and row["label"] is None for row in found)
            lacking = f" {counted(left, 'text')} got none." if left else ""
            return {"note": f"The LLM proposed labels for {counted(made, 'text')}.{lacking}"}

        self._start(ask)

    def name_group(self, rows: list[int]) -> None:
        self._start(lambda: {"name": self._session.name_group(rows), "rows": rows})

    def _start(self, ask: Callable[[], dict[str, Any]]) -> None:
        def run() -> None:
            try:
                outcome = ask()
            except Exception as error:
                outcome = {"error": in_words(error)}
            self._outcome = outcome | {"is_busy": False}

        with self._lock:
            if not self.state():
                raise JaxstError("This page has no LLM. Start it again with --llm MODEL.")
            if self._outcome["is_busy"]:
                raise JaxstError("The LLM is still answering. Wait for it, or stop it.")
            self._outcome = {"is_busy": True}
            threading.Thread(target=run, daemon=True).start()


def in_words(error: Exception) -> str:
    if isinstance(error, JaxstError):
        return str(error)
    logging.getLogger(__name__).error("A step failed.", exc_info=error)
    return f"jaxst failed with {type(error).__name__}: {error}. The terminal has the details."
