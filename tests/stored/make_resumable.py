"""Writes an archive of interrupted runs, with the probabilities that each gave when uninterrupted.

python -m tests.stored.make_resumable tests/stored/format-N-resumable.tar.xz
"""

import contextlib
import json
import signal
import sys
from pathlib import Path

import jaxst
from tests import toy
from tests.stored.make import PROBES, pack

# name: (settings, the step after which the run is stopped)
RUNS = {
    "in-a-fold": ({"method": "nest", "finetune": {"folds": 2}}, 8),
    "in-a-round": ({"method": "nest"}, 13),
    "gnc": ({"method": "gnc", "gnc": {"factor": 30}}, 16),
}


def stop_at(step):
    def callback(event):
        if (event["event"], event["step"]) == ("step", step):
            signal.raise_signal(signal.SIGTERM)

    return callback


def write_all():
    config = toy.write_task(Path(), toy.task(toy.write_model("sentence", "sentence")))["config"]
    expected = {}
    for name, (settings, step) in RUNS.items():
        expected[name] = jaxst.train(config, **settings).model.predict_proba(PROBES).tolist()
        with contextlib.suppress(KeyboardInterrupt):
            jaxst.train(config, **settings, out=name, callback=stop_at(step))
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    pack(write_all, sys.argv[1])
