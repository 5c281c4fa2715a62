"""Measures what NeST's selection and GNC's weights add to the default method's round on the pool.

    python scripts/bench_rounds.py DATA runs/rounds

Each variant goes on from the same checkpoint, after the round on the labels, and is scored on the
pool's true labels. No test row is read, so the results may be tuned on. Finished sets are kept.
"""

import argparse
import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np
from make_split import read, write_split
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score

from jaxst.engine.loop import self_train
from jaxst.runs.monitor import Monitor
from jaxst.runs.pipeline import dry_run
from jaxst.training import allocator
from jaxst.training.checkpoints import Checkpoints

SETS = (
    *("atis", "amazon_cf", "cr", "sst5", "suggestions", "subjectivity"),
    *("unfair_clauses", "stackoverflow"),
)
VARIANTS = {
    "quick": {"rounds": 0},
    "neither": {"selection": "random", "robust_cost": "none"},
    "GNC's weights": {"selection": "random", "robust_cost": "gm"},
    "NeST's divergence": {"selection": "divergence", "robust_cost": "none"},
    "confidence and GNC's weights": {"selection": "confidence", "robust_cost": "gm"},
}


def scores(split: Path, seed: int) -> dict[str, float]:
    """The mean of accuracy and macro-F1 for each variant, in percent."""
    files = {role: split / f"{role}.jsonl" for role in ("labeled", "unlabeled")}
    setup, found = dry_run(files | {"seed": seed, "checkpoint.keep": 2}), {}
    truth = [row["label"] for row in read(split / "pool_gold.jsonl")[0]]
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, options) in enumerate(VARIANTS.items()):
            if number > 1:
                shutil.copytree(Path(scratch, "1", "1"), Path(scratch, str(number), "1"))
            method = dataclasses.replace(setup.job.method, **options)
            checkpoints = Checkpoints(Path(scratch, str(number)), setup.job.checkpoint)
            job, model = dataclasses.replace(setup.job, method=method), setup.model(jax.devices())
            findings = self_train(job, model, Monitor(verbose=False), checkpoints).findings
            checkpoints.close()
            answers = np.array(setup.spec.classes)[findings.pool.logits.argmax(axis=1)]
            both = accuracy_score(truth, answers), f1_score(truth, answers, average="macro")
            found[name] = 100 * float(np.mean(both))
            print(split.name, name, f"{found[name]:.1f}", findings.stopped or "", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a folder for each set")
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10])
    parser.add_argument("--pool", type=int, default=600)
    args, runs = parser.parse_args(), []
    allocator.tune_process()
    for split, name, seed in ((args.out / f"{n}-{s}", n, s) for s in args.seeds for n in args.sets):
        if not (file := split / "scores.json").exists():
            write_split(args.data / name, split, seed, 8, args.pool, 1)
            file.write_text(json.dumps(scores(split, seed)))
        runs.append(json.loads(file.read_text()))

    print("| variant | score | gain over neither, with its 95% interval |\n| --- | --- | --- |")
    for name in VARIANTS:
        own, base = (np.array([run[key] for run in runs]) for key in (name, "neither"))
        gain = ""
        if name != "neither":
            low, high = stats.ttest_rel(own, base).confidence_interval()
            gain = f"{np.mean(own - base):+.1f} ({low:+.1f} to {high:+.1f})"
        print(f"| {name} | {own.mean():.1f} | {gain} |")


if __name__ == "__main__":
    main()
