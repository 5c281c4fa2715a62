"""Runs the default method, and its peers, on fixed splits with test rows, and prints a table.

    python scripts/compare.py DATA runs/compare
    python scripts/compare.py DATA runs/compare agnews --seeds 0 --systems jaxst setfit

Each run is a process of its own, timed from its start to its test scores, with nothing compiled
beforehand. With --reuse, runs share their embeddings of a set, and are not timed. Finished runs are
kept, so the command can be interrupted and repeated.
"""

import argparse
import collections
import dataclasses
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from make_split import Row, read, write_rows, write_split

NEWS = "World=world news,Sports=sports,Business=business,Sci/Tech=science and technology"
SYSTEMS = ("jaxst", "scikit-learn", "setfit", "setfit-mpnet")
WEAK, NONE = ("--weak-labels", "weak"), ("--none-class", "none")
FIGURES = ("accuracy", "micro_f1", "macro_f1", "matthews")

Files = dict[str, list[Row]]


@dataclasses.dataclass(frozen=True)
class Case:
    """Without labels, jaxst gets `classes`, or else the set's own class names.

    `split` has further arguments of `write_split`, and `rewrite` changes the rows after the draw.
    """

    source: str
    per_class: int
    labels: bool = True
    classes: str | None = None
    flags: tuple[str, ...] = ()
    pool: int = 4000
    test: int = 2000
    split: dict[str, int] = dataclasses.field(default_factory=dict)
    rewrite: Callable[[Files, int], Files] | None = None


def skewed(files: Files, seed: int) -> Files:
    """All rows of one class, and a seventh as many of each other. The seed picks the class."""

    def cut(rows: list[Row]) -> list[Row]:
        classes = sorted({row["label"] for row in rows})
        common = classes[seed % len(classes)]
        size = sum(row["label"] == common for row in rows)
        room = {name: size if name == common else size // 7 for name in classes}
        kept = []
        for row in rows:
            room[row["label"]] -= 1
            kept += [row] * (room[row["label"]] >= 0)
        return kept

    return {name: cut(files[name]) for name in ("pool_gold", "test")}


def mislabeled(files: Files, seed: int) -> Files:
    rows, draw = files["labeled"], random.Random(seed)
    classes = sorted({row["label"] for row in rows})
    for row in draw.sample(rows, round(0.1 * len(rows))):
        row["label"] = draw.choice([name for name in classes if name != row["label"]])
    return {}


def known_test(files: Files, seed: int) -> Files:
    return {"test": [row for row in files["test"] if row["label"] != "none"]}


def known_only(files: Files, seed: int) -> Files:
    return {name: [row for row in rows if row["label"] != "none"] for name, rows in files.items()}


def majority(files: Files, seed: int) -> Files:
    for row in files["labeled"] + files["pool_gold"]:
        row["weak"] = collections.Counter(filter(None, row["weak"])).most_common(1)[0][0]
    return {}


def trusting(files: Files, seed: int) -> Files:
    """Takes the weak labels for the truth, and leaves the rows without one in the pool."""
    if isinstance(files["pool_gold"][0]["weak"], list):
        majority(files, seed)
    voted = [row | {"label": row["weak"]} for row in files["pool_gold"] if row["weak"]]
    return {"labeled": files["labeled"] + voted}


KNOWN = {"known": 100}
CASES = {
    "agnews": Case("agnews", 30),
    "banking77": Case("banking77", 5),
    "chemprot": Case("chemprot", 30),
    **{name: Case(name, 8) for name in ("cr", "sst5", "amazon_cf", "thucnews_zh")},
    "sst2-named": Case("sst2", 0, False),
    "agnews-described": Case("agnews", 30, False, NEWS),
    "agnews-skewed": Case("agnews", 30, rewrite=skewed),
    "agnews-skewed-described": Case("agnews", 30, False, NEWS, rewrite=skewed),
    "agnews-wrong-labels": Case("agnews", 30, rewrite=mislabeled),
    "agnews-whole": Case("agnews", 30, pool=20_000),
    "agnews-none": Case("agnews", 30, flags=NONE),
    "clinc150": Case("clinc150", 5, flags=NONE, split=KNOWN),
    "clinc150-examples": Case("clinc150", 5, flags=NONE, split=KNOWN | {"none_examples": 10}),
    "clinc150-no-flag": Case("clinc150", 5, split=KNOWN, rewrite=known_test),
    "clinc150-closed": Case("clinc150", 5, split=KNOWN, rewrite=known_only),
    "nlupp_banking": Case("nlupp_banking", 0, split={"labeled": 200}),
    "goemotions": Case("goemotions", 0, split={"labeled": 300}),
    "bbc": Case("bbc", 8, pool=200, test=300),
    "bbc-cut": Case("bbc", 8, flags=("--max-length", "128"), pool=200, test=300),
    "agnews_votes-majority": Case("agnews_votes", 3, flags=WEAK, rewrite=majority),
}
for name in ("agnews_crowd", "agnews_rules", "mr_llm", "agnews_votes"):
    CASES[name], CASES[f"{name}-ignored"] = Case(name, 3, flags=WEAK), Case(name, 3)
    CASES[f"{name}-trusted"] = Case(name, 3, flags=("--method", "supervised"), rewrite=trusting)
SMALL = (
    *("agnews", "amazon_cf", "atis", "banking77", "chemprot", "cr", "developer_tone", "fomc"),
    *("hwu64", "issue_type", "medical", "sms_spam", "sst5", "stackoverflow", "subjectivity"),
    *("suggestions", "unfair_clauses"),
)
for name in SMALL:
    per_class = 5 if name in ("banking77", "hwu64") else 8
    CASES[f"{name}-small"] = Case(name, per_class, pool=1000, test=500)
CASES["clinc150-small"] = Case("clinc150", 5, flags=NONE, pool=1500, test=1000, split=KNOWN)
CASES["cr-named-small"] = Case(
    "cr", 0, False, flags=("--teacher.tokens", "30000"), pool=1000, test=500
)


def prepare(case: Case, data: Path, split: Path, seed: int) -> None:
    write_split(data / case.source, split, seed, case.per_class, case.pool, case.test, **case.split)
    files = {name: read(split / f"{name}.jsonl")[0] for name in ("labeled", "pool_gold", "test")}
    write_rows(split, files | (case.rewrite(files, seed) if case.rewrite else {}))


def command(system: str, case: Case, split: Path, seed: int, flags: list[str]) -> list[str]:
    if system != "jaxst":
        peers = Path(__file__).with_name("peers.py")
        return [sys.executable, str(peers), system, str(split), "--seed", str(seed)]
    given = ["--labeled", split / "labeled.jsonl"]
    if not case.labels:
        names = sorted({row["label"] for row in read(split / "pool_gold.jsonl")[0]})
        given = ["--classes", case.classes or ",".join(names)]
    files = ["--unlabeled", split / "unlabeled.jsonl", "--test", split / "test.jsonl"]
    words = [*given, *files, *case.flags, *flags, "--seed", seed, "--out", split / "jaxst"]
    return [sys.executable, "-m", "jaxst", "train", *map(str, words)]


def result(system: str, case: Case, split: Path, seed: int, args: argparse.Namespace) -> dict:
    file, shared = split / f"{system}.json", args.out / "embeddings" / case.source
    if not file.exists():
        prepare(case, args.data, split, seed)
        shutil.rmtree(split / system, ignore_errors=True)  # Resuming would shorten the time.
        flags = args.flags.split() + ["--embeddings_from", str(shared)] * args.reuse
        began, cold = time.perf_counter(), {"JAX_ENABLE_COMPILATION_CACHE": str(args.reuse)}
        printed = subprocess.check_output(
            command(system, case, split, seed, flags), env=os.environ | cold
        )
        found = json.loads(printed) | {"wall": None if args.reuse else time.perf_counter() - began}
        if system == "jaxst":
            found["test"] |= matthews(json.loads((split / system / "metrics.json").read_text()))
        if (embeddings := split / system / "embeddings.npz").exists():
            shared.mkdir(parents=True, exist_ok=True)
            embeddings.replace(shared / embeddings.name)
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def matthews(metrics: dict) -> dict[str, float]:
    """With two classes, the correlation follows from their precisions and recalls."""
    if len(classes := metrics["by_class"].values()) != 2:
        return {}
    informed, marked = (sum(c[key] or 0 for c in classes) - 1 for key in ("recall", "precision"))
    return {"matthews": math.copysign(math.sqrt(max(informed * marked, 0)), informed)}


def line(name: str, system: str, runs: list[dict]) -> str:
    def cell(values: list[float | None], scale: float = 100, digits: int = 1) -> str:
        if not (known := [scale * value for value in values if value is not None]):
            return ""
        each = ", ".join(f"{value:.{digits}f}" for value in known)
        return f"{statistics.mean(known):.{digits}f}" + f" ({each})" * (len(known) > 1)

    main = "micro_f1" if "micro_f1" in runs[0]["test"] else "accuracy"
    cells = [cell([run.get("start", {}).get(main) for run in runs])]
    cells += [cell([run["test"].get(key) for run in runs]) for key in FIGURES]
    cells += [cell([run["test"].get("calibration_error") for run in runs], 1, 3)]
    cells += [cell([run["wall"] for run in runs], 1, 0)]
    return f"| {' | '.join([f'`{name}`', system, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a folder for each set")
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(["small", *CASES]))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["jaxst"])
    parser.add_argument("--flags", default="", help="for jaxst, as in --flags='--auto.rounds 0'")
    parser.add_argument("--reuse", action="store_true", help="share embeddings between runs")
    args = parser.parse_args()
    if "small" in args.cases:
        args.cases = [c for c in args.cases if c != "small"] + [f"{name}-small" for name in SMALL]
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")

    print(f"| case | system | start | {' | '.join(FIGURES)} | calibration error | seconds |")
    print("| --- " * 9 + "|")
    for name in args.cases or CASES:
        case, flags = CASES[name], args.flags.split()
        for system in (s for s in args.systems if case.labels or s == "jaxst"):
            splits = {seed: args.out / "_".join([f"{name}-{seed}", *flags]) for seed in args.seeds}
            runs = [result(system, case, splits[s], s, args) for s in splits]
            print(line(name, system, runs), flush=True)


if __name__ == "__main__":
    main()
