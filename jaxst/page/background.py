"""The work that goes on behind the page: embedding, refitting and training."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxst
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


def in_words(error: Exception) -> str:
    if isinstance(error, JaxstError):
        return str(error)
    logging.getLogger(__name__).error("A step failed.", exc_info=error)
    return f"jaxst failed with {type(error).__name__}: {error}. The terminal has the details."
