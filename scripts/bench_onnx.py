"""Compares `jaxst export`, in float32 and int8, with sentence-transformers on the same model.

    python scripts/bench_onnx.py runs/agnews/model splits/agnews-0/test.jsonl

The model must have begun as a sentence-transformers model. Accuracy is on every row of the file.
Throughput is from texts to probabilities, on its first rows: the contestants take turns, and each
one's best round counts. Needs the `bench` and `onnx` extras.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

from jaxst.export.folder import export_onnx
from jaxst.export.standalone import OnnxClassifier
from jaxst.serving.predictor import Predictor, open_model

Contestant = Callable[[list[str]], np.ndarray]


def peer(model: SentenceTransformer, batch: int) -> Contestant:
    def predict(texts: list[str]) -> np.ndarray:
        return model.encode(texts, batch_size=batch, convert_to_tensor=True).softmax(-1).numpy()

    return predict


def texts_a_second(contestants: dict[str, Contestant], texts: list[str], rounds: int) -> dict:
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, predict in contestants.items():
            start = time.perf_counter()
            predict(texts)
            seconds[name].append(time.perf_counter() - start)
    return {name: round(len(texts) / min(times), 1) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path, help="a run's model folder")
    parser.add_argument("file", type=Path, help="JSON Lines with `text` and `label`")
    parser.add_argument("--timed", type=int, default=256, help="how many rows to time")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.file.read_bytes().splitlines()]
    texts, saved = [row["text"] for row in rows], open_model(args.model)
    truth = np.array([saved.spec.classes.index(row["label"]) for row in rows])

    exported, megabytes = {}, {}
    for name in ("float32", "int8"):
        with tempfile.TemporaryDirectory() as folder:
            export_onnx(saved, folder, int8=name == "int8")
            exported[name] = OnnxClassifier(folder).predict_proba
            megabytes[name] = round(Path(folder, "model.onnx").stat().st_size / 1e6)
    model = SentenceTransformer(str(args.model), device="cpu")
    peers = {f"sentence-transformers, batch {n}": peer(model, n) for n in (8, 32)}
    speeds = texts_a_second(exported | peers, texts[: args.timed], args.rounds)
    fastest_peer = max(speeds[name] for name in peers)
    print(json.dumps({"cores": len(os.sched_getaffinity(0)), "texts_a_second": speeds}), flush=True)

    expected = Predictor(saved).probabilities(texts)
    result = {"rows": len(rows), "jax_accuracy": np.mean(expected.argmax(axis=1) == truth)}
    for name, predict in exported.items():
        found = predict(texts)
        result[name] = {
            "accuracy": np.mean(found.argmax(axis=1) == truth),
            "same_class": np.mean(found.argmax(axis=1) == expected.argmax(axis=1)),
            "largest_difference": float(abs(found - expected).max()),
            "speed_over_peer": round(speeds[name] / fastest_peer, 2),
            "megabytes": megabytes[name],
        }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
