"""Runs the methods of docs/results.md on one set, and prints its table.

    python scripts/accuracy.py agnews DATA runs/accuracy

Finished runs are reused, so the command can be interrupted and repeated.
"""

import argparse
import statistics
from pathlib import Path

from make_split import write_split

import jaxst

# Each method starts from the baseline's model, so its score is the runs' "start".
SETS = {
    "agnews": {"per_class": 30, "config": None, "baseline": "supervised", "methods": ["nest"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=SETS)
    parser.add_argument("data", type=Path, help="a folder with a folder for each set")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    chosen = SETS[args.name]

    table = {name: {} for name in (chosen["baseline"], *chosen["methods"])}
    for seed in args.seeds:
        split = args.out / f"{args.name}-{seed}"
        write_split(args.data / args.name, split, seed, chosen["per_class"], pool=4000, test=2000)
        for method in chosen["methods"]:
            metrics = jaxst.train(
                chosen["config"],
                method=method,
                labeled=split / "labeled.jsonl" if chosen["per_class"] else None,
                unlabeled=split / "unlabeled.jsonl",
                test=split / "test.jsonl",
                seed=seed,
                out=split / method,
            ).metrics
            table[chosen["baseline"]][seed] = 100 * metrics["start"]["accuracy"]
            table[method][seed] = 100 * metrics["test"]["accuracy"]

    print("| method |", *(f"seed {seed} |" for seed in args.seeds), "mean |")
    print("| --- " * (len(args.seeds) + 2) + "|")
    for name, scores in table.items():
        cells = [*scores.values(), statistics.mean(scores.values())]
        print(f"| `{name}` |", *(f"{cell:.1f} |" for cell in cells))


if __name__ == "__main__":
    main()
