"""Labels the rows of label_next.csv round after round, beside as many random rows.

    python scripts/labeling_loop.py SPLIT runs/loop

SPLIT comes from make_split.py, and its true labels stand in for the person who labels. Each round
is one `jaxst train --update` at `--effort quick`, timed from the start of its process.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import time
from pathlib import Path

from make_split import read


def train(out: Path, *flags: object) -> str:
    began, command = time.perf_counter(), [sys.executable, "-m", "jaxst", "train", "--out", out]
    test = json.loads(subprocess.check_output(list(map(str, [*command, *flags]))))["test"]
    seconds = time.perf_counter() - began
    return f"{100 * test['accuracy']:.1f} | {test['calibration_error']:.3f} | {seconds:.0f} |"


def suggested(run: Path) -> list[str]:
    with (run / "label_next.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row["id"] for row in csv.DictReader(file) if not row["label"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=50, help="labeled in each round")
    args, shuffle = parser.parse_args(), random.Random(0).sample
    gold = read(args.split / "pool_gold.jsonl")[0]
    by_chance = shuffle(gold, len(gold))
    files = [f"--{name}={args.split / name}.jsonl" for name in ("labeled", "unlabeled", "test")]
    runs = dict.fromkeys(("suggested", "random"), args.out / "first")
    first = train(args.out / "first", *files, "--effort=quick", f"--report.label_next={args.rows}")
    print("| round |", *(f"{name} rows | calibration error | seconds |" for name in runs))
    print("| --- " * 7 + f"|\n| 0 | {first} {first}", flush=True)
    for round in range(1, args.rounds + 1):
        new = {
            "suggested": [gold[int(number) - 1] for number in suggested(runs["suggested"])],
            "random": by_chance[(round - 1) * args.rows : round * args.rows],
        }
        cells = []
        for name, rows in new.items():
            out, file = args.out / f"{name}-{round}", args.out / f"{name}-{round}.jsonl"
            file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
            cells.append(train(out, "--update", runs[name], "--labeled", file))
            runs[name] = out
        print(f"| {round} |", *cells, flush=True)


if __name__ == "__main__":
    main()
