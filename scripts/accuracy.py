"""Runs NeST with 30 labels a class, and prints its table in docs/results-nest.md.

    python scripts/accuracy.py data/agnews runs/accuracy

Finished runs are reused, so the command can be interrupted and repeated.
"""

import argparse
import statistics
from pathlib import Path

from make_split import write_split

import jaxst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()

    table: dict[str, list[float]] = {"supervised": [], "nest": []}
    for seed in args.seeds:
        split = args.out / f"{args.source.name}-{seed}"
        write_split(args.source, split, seed, per_class=30, pool=4000, test=2000)
        rows = {role: split / f"{role}.jsonl" for role in ("labeled", "unlabeled", "test")}
        metrics = jaxst.train(method="nest", **rows, seed=seed, out=split / "nest").metrics
        table["supervised"].append(100 * metrics["start"]["accuracy"])
        table["nest"].append(100 * metrics["test"]["accuracy"])

    print("| method |", *(f"seed {seed} |" for seed in args.seeds), "mean |")
    print("| --- " * (len(args.seeds) + 2) + "|")
    for name, scores in table.items():
        print(f"| `{name}` |", *(f"{cell:.1f} |" for cell in [*scores, statistics.mean(scores)]))


if __name__ == "__main__":
    main()
