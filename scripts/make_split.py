"""Draws the few-label split behind the figures in docs/results.md.

    python scripts/make_split.py DATA/agnews splits/agnews-0 --per-class 30 --seed 0

The source folder holds train.jsonl, and test.jsonl or dev.jsonl, with `text` (or `text_a` and
`text_b`) and `label`. The rows are those that `jaxst experiment` draws.
"""

import argparse
import json
from pathlib import Path

from jaxst.experiments import draws

Row = dict[str, str]


def read(file: Path) -> tuple[list[Row], list[str]]:
    """Reads a JSON Lines file. Returns its rows, and the `draws.content` of each."""
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    texts = (row["text"] if "text" in row else (row["text_a"], row["text_b"]) for row in rows)
    return rows, list(map(draws.content, texts))


def write_split(source: Path, out: Path, seed: int, per_class: int, pool: int, test: int) -> None:
    """Draws the rows for `seed` from the files in `source`, and writes them to `out`."""
    scored, held_out = read(
        next(f for f in (source / "test.jsonl", source / "dev.jsonl") if f.exists())
    )
    train, contents = read(source / "train.jsonl")
    labels = [row["label"] for row in train]
    draw = draws.draw_training(contents, labels, held_out, seed, per_class, pool)
    files = {
        "labeled": [train[number] for number in draw.labeled],
        "pool_gold": [train[number] for number in draw.pool],
        "test": [scored[number] for number in draws.draw_test(held_out, test)],
    }
    write_rows(out, files)


def write_rows(out: Path, files: dict[str, list[Row]]) -> None:
    """Writes NAME.jsonl for each entry, and unlabeled.jsonl, which is pool_gold without labels."""
    unlabeled = [{k: row[k] for k in row if k != "label"} for row in files["pool_gold"]]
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
    write_split(**vars(parser.parse_args()))
