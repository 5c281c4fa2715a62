"""Times the labeling page's server, reads its peak memory, and kills it while it takes labels.

    python scripts/bench_page.py speed CACHE --rows 6000
    python scripts/bench_page.py kills

CACHE comes from scripts/labeler/embed.py. The pool repeats its 20 classes of `stackoverflow`, with
a number after each text and noise on each embedding. The embeddings are stored beforehand,
as after an earlier start. This script needs Linux.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

import jaxst
from jaxst.data.tokenizing import tokenize_in_memory
from jaxst.features import Encoder
from jaxst.store import stored_embeddings
from jaxst.task.heads import SENTENCE_MODEL
from jaxst.training.embeddings import EmbeddingCache


@contextlib.contextmanager
def served(folder: Path) -> Iterator[tuple[subprocess.Popen, Callable[..., Any]]]:
    command = [sys.executable, "-m", "jaxst", "label", "--out", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = urlsplit(process.stdout.readline().strip())

        def ask(action: str, **arguments: Any) -> Any:
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("POST", f"{address.path}api/{action}", json.dumps(arguments))
            response = connection.getresponse()
            reply = json.loads(response.read())
            assert response.status == 200, reply
            return reply

        try:
            yield process, ask
        finally:
            process.kill()


def label(ask: Callable[..., Any], row: int, name: str) -> Any:
    return ask("label", rows=[row], label=name, seen=[None], new=[name])


def write_session(cache: Path, folder: Path, size: int) -> list[str]:
    """Returns each row's true class. The first 140 rows have their label."""
    stored, encoder = np.load(cache / "stackoverflow.npz"), Encoder(SENTENCE_MODEL)
    tokenizer, rows = encoder.pretrained.tokenizer, np.arange(size) % len(stored["labels"])
    titles = [
        tokenizer.decode(ids[3:-1]) for ids in np.split(stored["ids"], stored["offsets"][1:-1])
    ]
    texts = [f"{titles[row]} {number}" for number, row in enumerate(rows)]
    truth, real = [f"class {number}" for number in stored["labels"][rows]], stored["embeddings"]
    noise = np.random.default_rng(0).standard_normal((size, real.shape[1]), np.float32)
    vectors, kept = real[rows] + 0.5 * real.std(axis=0) * noise, EmbeddingCache()
    corpus = tokenize_in_memory(texts, tokenizer, encoder.wording)
    kept.embeddings(corpus, np.arange(size), vectors.__getitem__)
    with jaxst.Session(texts, out=folder, model=SENTENCE_MODEL) as session:
        session.label(dict(enumerate(truth[:140])))
    digest = stored_embeddings.encoder_digest(encoder.pretrained, "float32")
    file = folder / stored_embeddings.EMBEDDINGS_FILE
    file.write_bytes(stored_embeddings.to_bytes(kept.entries(), digest))
    return truth


def speed(cache: Path, folder: Path, size: int, clicks: int) -> None:
    truth, seconds = write_session(cache, folder, size), {}

    def wait_until(is_met: Callable[[dict], bool], pause: float) -> None:
        while not is_met(state := ask("state")):
            assert not state["error"], state["error"]
            time.sleep(pause)

    with served(folder) as (process, ask):
        wait_until(lambda state: state["embedded"] == size and state["is_current"], 1)
        for _ in range(2):  # The labeler is compiled for the whole working set meanwhile.
            label(ask, row := ask("next")["row"], truth[row])
            wait_until(lambda state: state["is_current"], 0.2)
        for _ in range(clicks):
            row, began = ask("next")["row"], time.perf_counter()
            label(ask, row, truth[row])
            times = {"acknowledged": time.perf_counter()}
            ask("next")
            times["next text"] = time.perf_counter()
            wait_until(lambda state: state["is_current"], 0.03)
            for name, end in (times | {"refitted": time.perf_counter()}).items():
                seconds.setdefault(name, []).append(end - began)
        ask("groups")
        ask("search", query="sort a list", by="meaning", n=30)
        status = Path(f"/proc/{process.pid}/status").read_text()
    for name, values in seconds.items():
        print(f"{name}: median {np.median(values):.3f} s, most {max(values):.3f} s")
    print(f"peak memory: {int(re.search(r'VmHWM:[^0-9]+([0-9]+)', status)[1]) * 1024 / 1e9:.2f} GB")


def kills(folder: Path, count: int) -> None:
    """Two clients label without a pause, and the server is killed at a random moment."""
    jaxst.Session([f"text {n}" for n in range(20_000)], out=folder, model=SENTENCE_MODEL).close()
    rows, acknowledged = itertools.count(), {}

    def label_on(ask: Callable[..., Any]) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            for row in rows:
                label(ask, row, name := f"class {row % 5}")
                acknowledged[row] = name

    for kill in range(1, count + 1):
        before = len(acknowledged)
        with served(folder) as (_, ask):
            clients = [threading.Thread(target=label_on, args=[ask]) for _ in range(2)]
            for client in clients:
                client.start()
            while len(acknowledged) == before:
                time.sleep(0.01)
            time.sleep(random.uniform(0.1, 1))
        for client in clients:
            client.join()
        with jaxst.Session(out=folder) as session:
            lost = len(acknowledged.items() - session.labels.items())
        print(f"kill {kill}: {len(acknowledged)} acknowledged, {lost} lost", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["speed", "kills"])
    parser.add_argument("cache", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--times", type=int, default=20, help="labels to time, or kills")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.task == "speed":
            speed(args.cache, Path(folder), args.rows, args.times)
        else:
            kills(Path(folder), args.times)


if __name__ == "__main__":
    main()
