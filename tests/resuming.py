"""Stopping a run at a step, and checking that it ends as if it never had."""

import json
import signal

import numpy as np
import pytest

import jaxst
from tests import toy


def at_step(step, action):
    return lambda event: action() if (event["event"], event["step"]) == ("step", step) else None


def interrupt(config, out, step, **settings):
    stop = at_step(step, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt, match="Run the same command again"):
        jaxst.train(config, **settings, out=out, callback=stop)


def assert_unbroken(folder, reference, resumed_from):
    np.testing.assert_array_equal(toy.weights(folder), toy.weights(reference))
    assert (folder / "log.jsonl").read_text() == (reference / "log.jsonl").read_text()
    ours, theirs = (json.loads((f / "metrics.json").read_text()) for f in (folder, reference))
    assert (ours["resumed_from_step"], ours["rounds"]) == (resumed_from, theirs["rounds"])
