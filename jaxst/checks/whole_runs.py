"""Checks that train a small model from start to finish."""

import functools
import secrets
import signal
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxst.api import Run, train
from jaxst.checks import synthetic
from jaxst.checks.result import Result, judged
from jaxst.store.folder import open_folder
from jaxst.training import agreement, hosts

_WORDS = 12
_LEAST_ACCURACY = 0.8
_LIMIT = 1e-4
# The run is signalled early in a round, which lasts until several hosts have all noticed.
_NEST = {
    "method": "nest",
    "finetune": {"steps": 4},
    "nest": {"rounds": 1, "steps": 48, "gamma": 0.3},
}
_SIGNALLED_STEP = 6


class WholeRuns:
    """`scratch` is this host's own folder. `folder` is where the user wants saving to be tried."""

    def __init__(self, scratch: Path, folder: str | None) -> None:
        self._scratch, self._folder = scratch, folder
        self._test = synthetic.rows(80, seed=2, words=_WORDS)

    def default_method(self) -> Result:
        accuracy = self._train().metrics["test"]["accuracy"]
        summary = f"accuracy {accuracy:.0%} on an easy task (at least {_LEAST_ACCURACY:.0%})"
        return judged(accuracy >= _LEAST_ACCURACY, summary, accuracy=accuracy)

    def resume(self) -> Result:
        """Sends SIGTERM to the first host, resumes the run, and compares it with a whole one."""
        if self._folder is None and jax.process_count() > 1:
            return Result("skipped", "several hosts need a shared --folder")
        name = f"jaxst-check-{hosts.gather(secrets.token_hex(4))[0]}"
        out = open_folder(self._folder or self._scratch) / name
        try:
            try:
                self._train(**_NEST, out=str(out), callback=_signal_at_step)
            except hosts.Interrupted as stop:
                if stop.signal_number != signal.SIGTERM:  # The user pressed Ctrl-C.
                    raise
            resumed = self._train(**_NEST, out=str(out))
            found = self._predict(resumed)
        finally:
            hosts.on_leader(lambda: out.exists() and out.rmtree())
        step, gap = (
            resumed.metrics["resumed_from_step"],
            float(np.abs(found - self._unbroken).max()),
        )
        likeness = f"within {gap:.1e} (limit {_LIMIT:.0e})" if gap else "bit for bit"
        summary = f"resumed at step {step}, and matched an unbroken run {likeness}"
        passed = step >= _SIGNALLED_STEP and gap <= _LIMIT
        return judged(passed, summary, resumed_from_step=step, difference=gap, limit=_LIMIT)

    def hosts_agree(self) -> Result:
        """Each host predicts with its own copy of a model that they trained together."""
        if jax.process_count() == 1:
            return Result("skipped", "there is one host")
        sent = agreement.from_leader(jax.process_index(), "the host's number")
        numbers, predictions = zip(*hosts.gather([sent, self._unbroken.tolist()]), strict=True)
        gap = float(np.ptp(predictions, axis=0).max())
        summary = f"{len(numbers)} hosts' models differ by {gap:.1e} (limit {_LIMIT:.0e})"
        if any(numbers):
            summary += ", and not every host received the first one's broadcast"
        return judged(gap <= _LIMIT and not any(numbers), summary, difference=gap, limit=_LIMIT)

    @functools.cached_property
    def _unbroken(self) -> np.ndarray:
        return self._predict(self._train(**_NEST))

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        folder = self._scratch / "whole runs"
        model = synthetic.write_model(folder / "model", synthetic.SMALL, sentence=True)
        files = synthetic.write_split(folder, pool=200, words=_WORDS)
        return {**files, "model": model, "log": {"progress": False}}

    def _train(self, **settings: Any) -> Run:
        return train(self._settings, test=self._test, **settings)

    def _predict(self, run: Run) -> np.ndarray:
        return run.model.predict_proba([text for text, _ in self._test])


def _signal_at_step(event: dict[str, Any]) -> None:
    if (event["event"], event["step"]) == ("step", _SIGNALLED_STEP):
        signal.raise_signal(signal.SIGTERM)
