"""Draws the few-label split that docs/results.md describes.

    python scripts/make_split.py DATA/agnews splits/agnews-0 --per-class 30 --seed 0

The source folder holds train.jsonl, and test.jsonl or dev.jsonl, with `text` (or `text_a` and
`text_b`) and `label`. The rows are those that `jaxst experiment` draws.
"""

import argparse
import collections
import hashlib
import json
from pathlib import Path
from typing import Any

from jaxst.experiments import draws

Row = dict[str, Any]


def read(file: Path) -> tuple[list[Row], list[str]]:
    """Reads a JSON Lines file. Returns its rows, and the `draws.content` of each."""
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    texts = (row["text"] if "text" in row else (row["text_a"], row["text_b"]) for row in rows)
    return rows, list(map(draws.content, texts))


def write_split(
    source: Path,
    out: Path,
    seed: int,
    per_class: int,
    pool: int,
    test: int,
    labeled: int | None = None,
    known: int | None = None,
    none_examples: int = 0,
) -> None:
    """Draws the rows for `seed` from the files in `source`, and writes them to `out`.

    `labeled` draws that many rows whatever their classes. With `known`, only that many classes keep
    their names, and the others become "none".
    """
    scored, held_out = read(
        next(f for f in (source / "test.jsonl", source / "dev.jsonl") if f.exists())
    )
    train, contents = read(source / "train.jsonl")
    if known:
        names = {row["label"] for row in train} - {"oos"}
        kept = sorted(names, key=lambda name: hashlib.sha256(f"{seed}{name}".encode()).digest())[
            :known
        ]
        for row in scored + train:
            row["label"] = row["label"] if row["label"] in kept else "none"
    room = collections.defaultdict(
        lambda: labeled or per_class, {"none": none_examples} if known else {}
    )
    files: dict[str, list[Row]] = {"labeled": [], "pool_gold": []}
    for number in draws.draw_training(
        contents, [""] * len(train), held_out, seed, 0, len(train)
    ).pool:
        group = "" if labeled else train[number]["label"]
        room[group] -= 1
        files["labeled" if room[group] >= 0 else "pool_gold"].append(train[number])
    tested = [without("weak", scored[number]) for number in draws.draw_test(held_out, test)]
    write_rows(out, files | {"pool_gold": files["pool_gold"][:pool], "test": tested})


def without(key: str, row: Row) -> Row:
    return {name: value for name, value in row.items() if name != key}


def write_rows(out: Path, files: dict[str, list[Row]]) -> None:
    """Writes NAME.jsonl for each entry, and unlabeled.jsonl, which is pool_gold without labels."""
    unlabeled = [without("label", row) for row in files["pool_gold"]]
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in (files | {"unlabeled": unlabeled}).items():
        with (out / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-class", type=int, default=30)
    parser.add_argument("--pool", type=int, default=4000)
    parser.add_argument("--test", type=int, default=2000)
    parser.add_argument("--labeled", type=int)
    parser.add_argument("--known", type=int)
    parser.add_argument("--none-examples", type=int, default=0)
    write_split(**vars(parser.parse_args()))
