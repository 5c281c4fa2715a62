"""Writes an archive of everything that jaxst stores, for later releases to open.

    python -m tests.stored.make tests/stored/format-N.tar.xz

Add an archive when a format's number rises. Never rewrite one that was released.
"""

import contextlib
import json
import pickle
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

import jaxst
from jaxst import cli
from tests import toy

PROBES = toy.texts(toy.rows(6, seed=9))
NLI = [("rain", "snow", "entailment"), ("golf", "plum", "contradiction")]


def stop_in_round_one(event):
    if event["event"] == "step" and event["round"] == 1:
        signal.raise_signal(signal.SIGTERM)


def write_all():
    """Into the working folder, with relative paths only."""
    task = toy.task(toy.write_model("sentence", "sentence"))
    task["config"] |= {"method": "auto", "auto": {"batch_size": 9, "drawn_rows": 60}}
    del task["config"]["finetune"]
    files, teacher = toy.write_task(Path(), task), toy.write_model("teacher", "bert-nli")
    with contextlib.suppress(KeyboardInterrupt):
        jaxst.train(files["config"], out="interrupted", callback=stop_in_round_one)
    finished = jaxst.train(files["config"], out="finished").model
    shutil.rmtree("finished/checkpoints")

    pretrained = jaxst.train(method="suppositions", model=teacher, labeled=NLI).model
    pretrained.save("pretrained")
    entailment = jaxst.train(method="zero-shot", model="pretrained", template="sst2").model
    entailment.save("entailment")
    estimator = jaxst.TextClassifier("zero-shot", "entailment").fit(PROBES)
    Path("estimator.pickle").write_bytes(pickle.dumps(estimator))
    expected = {
        "estimator": estimator.predict_proba(PROBES).tolist(),
        "finished": finished.predict_proba(PROBES).tolist(),
        "entailment": entailment.predict_proba(PROBES).tolist(),
        "pretrained": pretrained.predict_proba([row[:2] for row in NLI]).tolist(),
    }
    Path("expected.json").write_text(json.dumps(expected))

    rows = {"train": files["labeled"], "test": files["test"], "pool": 8}
    design = {"seeds": 1, "settings": {"model": teacher}, "methods": ["gnc"], "tasks": {"a": rows}}
    Path("design.yaml").write_text(yaml.safe_dump(design))
    assert cli.main(["experiment", "design.yaml", "--out", "experiment"]) == 0


def ownerless(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(write, archive):
    archive = Path(archive).absolute()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write()
        with tarfile.open(archive, "x:xz") as packed:
            packed.add(".", filter=ownerless)


if __name__ == "__main__":
    pack(write_all, sys.argv[1])
