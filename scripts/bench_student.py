"""Compares a static student with its teacher, in accuracy and in texts for a second of CPU time.

    python scripts/bench_student.py RUN SPLIT

SPLIT comes from `make_split.py`. The teacher's probabilities are kept in it, as `unlabeled.npy` and
`test.npy`, for a second run.
"""

import argparse
import csv
import dataclasses
import itertools
import json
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


def scored(teacher: Predictor, file: Path) -> tuple[tables.Rows, np.ndarray]:
    rows, kept = tables.read(file), file.with_suffix(".npy")
    if not kept.exists():
        np.save(kept, teacher.probabilities(rows.texts()))
    found = np.load(kept)
    return rows.take(np.arange(len(found))), found


def rate(model, texts) -> float:
    """Without start-up, compilation, reading and writing."""
    model.probabilities(texts)
    start = time.process_time()
    model.probabilities(texts)
    return len(texts) / (time.process_time() - start)


def through_the_command(student: Path, texts: list[str], rows: int) -> dict[str, float]:
    """From a CSV file to a CSV file, start-up included."""
    source = student.with_name("in.csv")
    with source.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            zip(itertools.islice(itertools.cycle(texts), rows)),
        )
    command = [
        "predict",
        student,
        source,
        "--header",
        "no",
        "--out",
        source.with_name(f"{rows}.csv"),
    ]
    before = os.times()
    status = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    peak = int(status.partition("VmHWM:")[2].split()[0]) // 1024
    return {"rows": rows, "rate": round(rows / seconds), "peak MB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("split", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000], help="of the timed files")
    parser.add_argument("--timed", type=int, default=200, help="texts that the teacher is timed on")
    parser.add_argument("--out", type=Path, help="keeps the student that stands alone")
    args = parser.parse_args()

    teacher = Predictor(open_model(args.run))
    (pool, taught), (test, expected) = (
        scored(teacher, args.split / f"{name}.jsonl") for name in ("unlabeled", "test")
    )
    texts, truth = test.texts(), np.array([teacher.spec.classes.index(n) for n in test.labels()])
    known = dict(zip(pool.texts() + texts, np.vstack([taught, expected]), strict=True))
    remembering = Remembering(teacher.saved, known)
    student = distill(remembering, pool, 0.98, len(pool), lambda notes: print(*notes))

    def show(name, model, **more):
        found = model.probabilities(texts)
        hits, same = found.argmax(1) == truth, found.argmax(1) == expected.argmax(1)
        error = model.spec.space.reliability(truth, found).error
        figures = {"accuracy": hits.mean(), "agreement": same.mean(), "calibration error": error}
        print(
            name, json.dumps({k: round(float(v), 4) for k, v in figures.items()} | more), flush=True
        )

    print(student.spec.figures)
    show("teacher", remembering, rate=rate(teacher, texts[: args.timed]))
    student.probabilities(texts)
    handed_over, student.teacher = student.handed_over / len(texts), teacher
    timed = rate(student, texts[: 4 * args.timed])
    student.teacher = remembering
    show("with the hand-over", student, handed_over=handed_over, rate=timed)
    student.teacher, student.spec = None, dataclasses.replace(student.spec, least_margin=None)
    show("alone", student, rate=rate(student, texts))
    with tempfile.TemporaryDirectory() as folder:
        for place in filter(None, (Path(folder, "student"), args.out)):
            student.write(place, with_examples=False)
        for rows in args.rows:
            print(
                "the command", through_the_command(Path(folder, "student"), texts, rows), flush=True
            )


if __name__ == "__main__":
    main()
