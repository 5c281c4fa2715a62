"""Runs the default recipe, and its peers, on the cases of docs/results.md, and prints a table.

    python scripts/compare.py DATA runs/compare
    python scripts/compare.py DATA runs/compare agnews --seeds 0 --systems jaxst setfit

Each run is a process of its own, timed from its start to its test scores, with nothing compiled
beforehand. Finished runs are reused, so the command can be interrupted and repeated.
"""

import argparse
import dataclasses
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from make_split import Row, read, write_rows, write_split

NEWS = "World=world news,Sports=sports,Business=business,Sci/Tech=science and technology"
SYSTEMS = ("jaxst", "scikit-learn", "setfit")


@dataclasses.dataclass(frozen=True)
class Case:
    """Without labels, jaxst gets `classes`, or else the set's own class names."""

    source: str
    per_class: int
    labels: bool = True
    classes: str | None = None
    flags: tuple[str, ...] = ()
    pool: int = 4000
    skewed: bool = False
    wrong_share: float = 0.0


CASES = {
    "agnews": Case("agnews", 30),
    "banking77": Case("banking77", 5),
    "chemprot": Case("chemprot", 30),
    "agnews-described-uniform": Case("agnews", 30, False, NEWS, ("--class-prior", "uniform")),
    "agnews-described": Case("agnews", 30, False, NEWS),
    "agnews-skewed": Case("agnews", 30, skewed=True),
    "agnews-skewed-described": Case("agnews", 30, False, NEWS, skewed=True),
    "agnews-wrong-labels": Case("agnews", 30, wrong_share=0.1),
    "agnews-whole": Case("agnews", 30, pool=20_000),
    "banking77-whole-named": Case("banking77", 0, False, pool=20_000),
}


def skewed(rows: list[Row], seed: int) -> list[Row]:
    """All rows of one class, and a seventh as many of each other. The seed picks the class."""
    classes = sorted({row["label"] for row in rows})
    common = classes[seed % len(classes)]
    size = sum(row["label"] == common for row in rows)
    room = {name: size if name == common else size // 7 for name in classes}
    kept = []
    for row in rows:
        room[row["label"]] -= 1
        kept += [row] * (room[row["label"]] >= 0)
    return kept


def mislabeled(rows: list[Row], share: float, seed: int) -> list[Row]:
    draw, classes = random.Random(seed), sorted({row["label"] for row in rows})
    for row in draw.sample(rows, round(share * len(rows))):
        row["label"] = draw.choice([name for name in classes if name != row["label"]])
    return rows


def prepare(case: Case, data: Path, split: Path, seed: int) -> None:
    write_split(data / case.source, split, seed, case.per_class, case.pool, test=2000)
    files = {name: read(split / f"{name}.jsonl")[0] for name in ("labeled", "pool_gold", "test")}
    files["labeled"] = mislabeled(files["labeled"], case.wrong_share, seed)
    if case.skewed:
        files |= {name: skewed(files[name], seed) for name in ("pool_gold", "test")}
    write_rows(split, files)


def command(system: str, case: Case, split: Path, seed: int, flags: list[str]) -> list[str]:
    if system != "jaxst":
        peers = Path(__file__).with_name("peers.py")
        return [sys.executable, str(peers), system, str(split), "--seed", str(seed)]
    names = sorted({row["label"] for row in read(split / "pool_gold.jsonl")[0]})
    given = ["--labeled", split / "labeled.jsonl"]
    if not case.labels:
        given = ["--classes", case.classes or ",".join(names)]
    files = ["--unlabeled", split / "unlabeled.jsonl", "--test", split / "test.jsonl"]
    words = [*given, *files, *case.flags, *flags, "--seed", seed, "--out", split / "jaxst"]
    return [sys.executable, "-m", "jaxst", "train", *map(str, words)]


def result(system: str, case: Case, data: Path, split: Path, seed: int, flags: list[str]) -> dict:
    file = split / f"{system}.json"
    if not file.exists():
        prepare(case, data, split, seed)
        shutil.rmtree(split / system, ignore_errors=True)  # Resuming would shorten the time.
        began, cold = time.perf_counter(), {"JAX_ENABLE_COMPILATION_CACHE": "false"} | os.environ
        printed = subprocess.check_output(command(system, case, split, seed, flags), env=cold)
        file.write_text(json.dumps(json.loads(printed) | {"wall": time.perf_counter() - began}))
    return json.loads(file.read_text())


def line(name: str, system: str, runs: list[dict]) -> str:
    def mean(part: str, key: str, scale: float = 100, digits: int = 1) -> str:
        values = [scale * run[part][key] for run in runs if key in run.get(part, {})]
        return f"{statistics.mean(values):.{digits}f}" if values else ""

    def each(part: str) -> str:
        values = [f"{100 * run[part]['accuracy']:.1f}" for run in runs if part in run]
        return mean(part, "accuracy") + (f" ({', '.join(values)})" if values[1:] else "")

    cells = [each("start"), each("test"), mean("test", "macro_f1")]
    cells += [mean("test", "calibration_error", 1, 3)]
    cells += [f"{statistics.mean(run['wall'] for run in runs):.0f}"]
    return f"| {' | '.join([f'`{name}`', system, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a folder for each set")
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["jaxst"])
    parser.add_argument("--flags", default="", help="for jaxst, as in --flags='--auto.rounds 0'")
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")

    print("| case | system | start | accuracy | macro-F1 | calibration error | seconds |")
    print("| --- " * 7 + "|")
    for name in args.cases or CASES:
        case, flags = CASES[name], args.flags.split()
        for system in (s for s in args.systems if case.labels or s == "jaxst"):
            splits = {seed: args.out / "_".join([f"{name}-{seed}", *flags]) for seed in args.seeds}
            runs = [result(system, case, args.data, splits[s], s, flags) for s in splits]
            print(line(name, system, runs), flush=True)


if __name__ == "__main__":
    main()
