"""Writes an archive of the default method's runs on special tasks, finished and interrupted.

python -m tests.stored.make_tasks tests/stored/format-N-tasks.tar.xz
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import yaml

import jaxst
from tests import toy
from tests.stored.make import PROBES, pack, stop_in_round_one

NAMES = ("weak", "none", "several")


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def tasks():
    def labeled(rows):
        return [{"text": text, "label": label} for text, label in rows]

    classes, pool = list(toy.TOPICS), toy.rows(90, 1, topical=8)
    votes = [classes[classes.index(label) - (row % 5 == 0)] for row, (_, label) in enumerate(pool)]
    strays = [" ".join(toy.FILLERS[row : row + 8]) for row in range(30)]
    few = write_rows("few.jsonl", labeled(toy.rows(21, 0, topical=8)))
    weak = [{"text": text, "llm": vote} for (text, _), vote in zip(pool, votes, strict=True)]
    return {
        "weak": {
            "labeled": few,
            "unlabeled": write_rows("weak.jsonl", weak),
            "weak_labels": "llm",
            "auto.refinements": 4,
        },
        "none": {
            "labeled": few,
            "unlabeled": write_rows("mixed.jsonl", [{"text": t} for t in toy.texts(pool) + strays]),
            "none_class": "other",
        },
        "several": {
            "labeled": write_rows("tagged.jsonl", labeled(toy.tagged(45, 0))),
            "unlabeled": write_rows("pool.jsonl", [{"text": t} for t, _ in toy.tagged(90, 1)]),
        },
    }


def write_all():
    shared = {"model": toy.write_model("sentence", "sentence"), "log.progress": False}
    shared |= {"auto.batch_size": 9, "auto.drawn_rows": 60}
    expected = {}
    for name, settings in tasks().items():
        config = Path(f"{name}.yaml")
        config.write_text(yaml.safe_dump(shared | settings))
        with contextlib.suppress(KeyboardInterrupt):
            jaxst.train(config, out=f"{name}-interrupted", callback=stop_in_round_one)
        model = jaxst.train(config, out=name).model
        shutil.rmtree(f"{name}/checkpoints")
        expected[name] = [model.predict_proba(PROBES).tolist(), model.predict(PROBES)]
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    pack(write_all, sys.argv[1])
