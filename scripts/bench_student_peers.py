"""Trains TF-IDF and model2vec's classifier on a teacher's answers, after `bench_student.py`.

    pip install 'model2vec[distill,train]'
    python scripts/bench_student_peers.py SPLIT...

Both get the whole pool. model2vec's token vectors are distilled from the teacher's encoder.
"""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline


def column(file: Path, name: str) -> list[str]:
    return [json.loads(line)[name] for line in file.read_bytes().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path, nargs="+")
    parser.add_argument("--pool", default="unlabeled.jsonl", help="a file in each split")
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    args = parser.parse_args()

    vectors = distill(args.encoder)
    for split in args.splits:
        classes = np.array(json.loads((split / "jaxst.json").read_bytes())["classes"])
        answers = classes[np.load(split / "jaxst" / f"{args.pool}.npy").argmax(axis=1)].tolist()
        texts, truth = (column(split / "test.jsonl", name) for name in ("text", "label"))
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
        peers = {
            "TF-IDF": make_pipeline(words, RidgeClassifier()),
            "model2vec": StaticModelForClassification.from_static_model(model=vectors),
        }
        for name, peer in peers.items():
            with contextlib.redirect_stdout(sys.stderr):
                peer.fit(column(split / args.pool, "text"), answers)
            start = time.process_time()
            found = np.array(peer.predict(texts))
            rate = len(texts) / (time.process_time() - start)
            print(f"{split.name}, {name}: {np.mean(found == truth):.1%}, {rate:,.0f}/s", flush=True)


if __name__ == "__main__":
    main()
