"""Embeds a sample of each set's training rows once, for `episodes.py` to draw from.

    python scripts/labeler/embed.py DATA CACHE

It takes about twenty minutes on two cores, a third of which goes to the zero-shot teacher.
"""

import argparse
import dataclasses
import hashlib
import json
from pathlib import Path

import jax
import numpy as np
from episodes import MAIN_SETS, SETS

from jaxst.data.templates import describe
from jaxst.features import Encoder
from jaxst.runs.pipeline import dry_run
from jaxst.task.heads import SENTENCE_MODEL
from jaxst.training.embeddings import EmbeddingCache
from jaxst.training.probe import head_logits

USUAL_ROWS, TEACHER_TOKENS = 1600, 30_000
# Sets of many classes get more rows, and sets of long texts fewer.
ROWS = {"clinc150": 3000, "banking77": 2600, "hwu64": 2400, "chemprot": 1400}
ROWS |= {"medical": 1000, "issue_type": 1000, "agnews_rules": 1500, "agnews_crowd": 1500}


def sample(file: Path, count: int) -> list[dict]:
    distinct: dict[str, dict] = {}
    for row in map(json.loads, file.read_bytes().splitlines()):
        distinct.setdefault(row["text"].lower(), row)
    rows = distinct.values()
    return sorted(rows, key=lambda row: hashlib.sha256(f"{row['text']}episodes".encode()).digest())[
        :count
    ]


def as_list(cell: object) -> list:
    return cell if isinstance(cell, list) else [cell]


def teacher(file: Path, classes: list[str], cache: EmbeddingCache) -> tuple[dict, np.ndarray]:
    """The zero-shot head and the entailment model's logits, as a run on `file` would make them."""
    setup = dry_run({"unlabeled": file, "classes": classes, "teacher.tokens": TEACHER_TOKENS})
    job, model = setup.job, setup.model(jax.devices())
    rows = job.pool, job.descriptions
    return job.teacher.first_head(model, *rows, job.compute, job.key("teacher"), iter, cache)


def store(encoder: Encoder, name: str, data: Path, out: Path) -> None:
    rows, cache = sample(data / name / "train.jsonl", ROWS.get(name, USUAL_ROWS)), EmbeddingCache()
    classes = sorted({label for row in rows for label in as_list(row["label"])})
    embeddings, tokens = encoder.encode([row["text"] for row in rows], cache)
    names = encoder.encode([*describe(dict.fromkeys(classes)), "other"], cache).embeddings
    masks = np.array([np.isin(classes, row["label"]) for row in rows])
    arrays = {
        "embeddings": embeddings,
        "ids": np.concatenate(tokens),
        "offsets": np.cumsum([0, *map(len, tokens)]),
        "labels": masks if isinstance(rows[0]["label"], list) else masks.argmax(axis=1),
        "names": names[:-1],
        "other": names[-1:],
    }
    if "weak" in rows[0]:
        votes = [[[vote == c for c in classes] for vote in as_list(row["weak"])] for row in rows]
        arrays["votes"] = np.array(votes, np.uint8)
    if name in MAIN_SETS:
        file = out / f"{name}.jsonl"
        file.write_text("".join(json.dumps({"text": row["text"]}) + "\n" for row in rows))
        head, hints = teacher(file, classes, EmbeddingCache(cache.entries()))
        arrays |= {"zero_shot": head_logits(head, embeddings), "entailment": hints}
    np.savez(out / f"{name}.npz", **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    args, encoder = parser.parse_args(), Encoder(SENTENCE_MODEL)
    encoder.wording = dataclasses.replace(encoder.wording, windows=1)  # It saves half the time.
    args.cache.mkdir(parents=True, exist_ok=True)
    for name in args.sets:
        store(encoder, name, args.data, args.cache)


if __name__ == "__main__":
    main()
