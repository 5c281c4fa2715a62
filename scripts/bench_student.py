"""Compares a static student with its teacher, in accuracy and in texts for a second of CPU time.

    python scripts/bench_student.py SPLIT... --rows 100000

Each SPLIT is a folder that `compare.py` wrote, with the teacher in it. The teacher's probabilities
for the pool are kept in its own folder, for a second run and for `bench_student_peers.py`.
"""

import argparse
import copy
import csv
import dataclasses
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from jaxst.data import tables
from jaxst.serving.distilling import distill
from jaxst.serving.predictor import Predictor, open_model

# A child's `ru_maxrss` starts at its parent's, so the child reads its own peak.
MEASURED = "from jaxst.cli import main; assert not main(); print(open('/proc/self/status').read())"


class Remembering(Predictor):
    """A teacher whose probabilities for some texts are `known` already."""

    def __init__(self, saved, known):
        super().__init__(saved)
        self.known = known

    def compute(self, texts, track):
        logits = np.log([self.known[text] + 1e-30 for text in texts])
        return logits, np.zeros((len(texts), self.width)), 0


def timed(model, texts) -> tuple[np.ndarray, float]:
    """The model's answers, and its rate without start-up, reading and writing."""
    start = time.process_time()
    answers = model.probabilities(texts).argmax(axis=1)
    return answers, len(texts) / (time.process_time() - start)


def through_the_command(student: Path, texts: list[str], rows: int) -> str:
    """From a CSV file to a CSV file, start-up included."""
    source, out = student.with_name("in.csv"), student.with_name(f"{rows}.csv")
    with source.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(zip(itertools.islice(itertools.cycle(texts), rows)))
    command = ["predict", student, source, "--header", "no", "--out", out]
    before = os.times()
    status = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    peak = int(status.partition("VmHWM:")[2].split()[0]) // 1024
    return f"the command, on {rows:,} rows: {rows / seconds:,.0f} a second, {peak} MB at its peak"


def compare(split: Path, pool_file: str, sizes: list[int]) -> None:
    teacher, kept = Predictor(open_model(split / "jaxst")), split / "jaxst" / f"{pool_file}.npy"
    pool, test = tables.read(split / pool_file), tables.read(split / "test.jsonl")
    if not kept.exists():
        np.save(kept, teacher.probabilities(pool.texts()))
    remembering = Remembering(teacher.saved, dict(zip(pool.texts(), np.load(kept), strict=True)))
    helped = distill(remembering, pool, 0.98, len(pool), lambda notes: None)
    alone = copy.copy(helped)
    alone.spec, alone.teacher = dataclasses.replace(helped.spec, least_margin=None), None
    helped.teacher = teacher

    texts, truth = test.texts(), np.array([teacher.spec.classes.index(n) for n in test.labels()])
    teacher.warm_up()
    results = [timed(model, texts) for model in (teacher, helped, alone)]
    cells = [f"{np.mean(answers == truth):.1%}, {rate:,.0f}/s" for answers, rate in results]
    agreement = np.mean(results[0][0] == results[1][0])
    cells += [f"{helped.handed_over / len(texts):.0%}", f"{agreement:.1%}"]
    print(f"| {split.name} | {' | '.join(cells)} |", flush=True)
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            alone.write(Path(folder, "student"), with_examples=False)
            print(through_the_command(Path(folder, "student"), texts, rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path, nargs="+")
    parser.add_argument("--pool", default="unlabeled.jsonl", help="a file in each split")
    parser.add_argument("--rows", type=int, nargs="*", default=[], help="of files for the command")
    args = parser.parse_args()
    print("| split | teacher | with the hand-over | alone | handed over | agreement |")
    print("| --- " * 6 + "|")
    for split in args.splits:
        compare(split, args.pool, args.rows)


if __name__ == "__main__":
    main()
