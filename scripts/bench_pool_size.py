"""Measures a whole `jaxst train` on growing pools, and prints its time and memory.

    python scripts/bench_pool_size.py

A pool row is two of the demo's messages, joined. The run is one round of NeST on BERT-tiny.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jaxst.cli.demo import example_split

MODEL = "google/bert_uncased_L-2_H-128_A-2"


def measure(folder: Path, size: int) -> tuple[float, float]:
    """Seconds, and peak resident MiB, which counts the touched pages of mapped files too."""
    labeled, messages, _ = example_split()
    draw = random.Random(0)
    files = {
        "labeled": ({"text": text, "label": label} for text, label in labeled),
        "unlabeled": ({"text": " ".join(draw.sample(messages, 2))} for _ in range(size)),
    }
    command = [sys.executable, "-m", "jaxst", "train", "--model", MODEL, "--method", "nest"]
    command += [
        "--nest.rounds",
        "1",
        "--finetune.steps",
        "20",
        "--out",
        str(folder / f"run-{size}"),
    ]
    for role, rows in files.items():
        with (folder / f"{role}.jsonl").open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        command += [f"--{role}", str(folder / f"{role}.jsonl")]

    began = time.perf_counter()
    uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=uncached)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The run on {size} rows failed.")
    return time.perf_counter() - began, usage.ru_maxrss / 2**10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", type=int, nargs="*", default=[20_000, 100_000, 200_000])
    with tempfile.TemporaryDirectory() as folder:
        results = {size: measure(Path(folder), size) for size in parser.parse_args().sizes}
    print("| pool rows | seconds | peak memory |\n| --- | --- | --- |")
    for size, (seconds, mebibytes) in results.items():
        print(f"| {size:,} | {seconds:.0f} | {mebibytes:,.0f} MiB |")


if __name__ == "__main__":
    main()
