"""A three-class task that a tiny random model can learn, and helpers for comparing runs."""

import csv
import hashlib
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import load_file

from tests import tiny

TOPICS = {
    "fruit": ["apple", "pear", "plum", "grape", "lemon", "mango"],
    "sport": ["tennis", "rugby", "golf", "chess", "rowing", "judo"],
    "weather": ["rain", "snow", "wind", "fog", "hail", "frost"],
}
FILLERS = [f"w{i}" for i in range(40)]
TEMPLATE_WORDS = ["this", "example", "is", "about", "the", "movie", "good"]
WORDS = [*TOPICS, *(word for words in TOPICS.values() for word in words), *FILLERS, *TEMPLATE_WORDS]


def write_model(folder, kind, layers=1, seed=0):
    return str(tiny.write_checkpoint(folder, kind, words=WORDS, seed=seed, layers=layers))


def rows(count, seed, topical=3):
    """(text, label) pairs with the classes in turn, and texts of several lengths."""
    rng = np.random.default_rng(seed)
    made = []
    for i in range(count):
        label = list(TOPICS)[i % len(TOPICS)]
        words = [*rng.choice(TOPICS[label], topical), *rng.choice(FILLERS, rng.integers(1, 9))]
        made.append((" ".join(rng.permutation(words)), label))
    return made


def tagged(count, seed):
    """(text, labels) pairs, in which each topic occurs with a probability of 0.4."""
    rng = np.random.default_rng(seed)
    made = []
    for _ in range(count):
        labels = [name for name in TOPICS if rng.random() < 0.4]
        words = [word for name in labels for word in rng.choice(TOPICS[name], 4)]
        made.append((" ".join(rng.permutation([*words, *rng.choice(FILLERS, 4)])), labels))
    return made


def texts(pairs):
    return [text for text, _ in pairs]


def task(model):
    # No size divides by 2 or 4, so the device tests cover ragged shares.
    data = {"labeled": rows(21, 0), "unlabeled": texts(rows(101, 1)), "test": rows(59, 2)}
    config = {
        "method": "nest",
        "model": model,
        "finetune": {"steps": 6, "batch_size": 7},
        "optimizer": {"learning_rate": 1e-3},
        "nest": {"rounds": 2, "c": 2, "gamma": 0.5, "batch_size": 9, "labeled_batch_size": 5},
        "log": {"progress": False},
    }
    return {"config": config, "rows": data}


def write_csv(path, table, header=("text", "label")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *table])
    return str(path)


def write_task(folder, task):
    data = task["rows"]
    files = {
        "labeled": write_csv(folder / "labeled.csv", data["labeled"]),
        "unlabeled": write_csv(folder / "pool.csv", [[t] for t in data["unlabeled"]], ["text"]),
        "test": write_csv(folder / "test.csv", data["test"]),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(task["config"] | files))
    return {"config": str(folder / "config.yaml"), **files}


def weights(run_folder):
    """Every saved parameter of a run, as one vector."""
    files = sorted(Path(run_folder, "model").rglob("*.safetensors"))
    tensors = [tensor for file in files for _, tensor in sorted(load_file(file).items())]
    return np.concatenate([tensor.ravel() for tensor in tensors])


def snapshot(folder):
    """What would show any change to a folder's files."""
    files = [file for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock"]
    return {f: (hashlib.sha256(f.read_bytes()).digest(), f.stat().st_mtime_ns) for f in files}
