"""Times requests to a saved model beside sentence-transformers, and tests its explanations.

    python scripts/bench_serving.py RUN SPLIT

RUN is a finished run on a sentence encoder, and SPLIT comes from make_split.py. Both libraries load
RUN/model, each in a process of its own, and take turns on the same requests. A request's texts are
test rows cut to a random number of words, so their lengths are mixed. Needs the `bench` extra.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

WORDS_DELETED = 3
served: dict[str, Callable] = {}  # Each worker fills in its own.
compilations: list[str] = []


def start_jaxst(run: Path) -> None:
    import jax

    import jaxst

    model = jaxst.load(run)
    model.warm_up()
    served.update(predict=model.predict_proba, explain=model.explain)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: compilations.extend([event] if "backend_compile" in event else [])
    )


def start_peer(run: Path) -> None:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(run / "model"), device="cpu")
    served["predict"] = lambda texts: model.encode(texts, convert_to_tensor=True).softmax(-1)
    served["predict"](["A first text warms up PyTorch."] * 16)


def seconds_for(requests: list[list[str]]) -> list[float]:
    times = []
    for texts in requests:
        began = time.perf_counter()
        served["predict"](texts)
        times.append(time.perf_counter() - began)
    return times


def count_compilations() -> int:
    return len(compilations)


def probability_drops(texts: list[str]) -> tuple[float, float]:
    """The mean fall of the answer's probability without its top words, and without random ones."""
    from jaxst.evaluation.explaining import WORD, without

    rng, drops = np.random.default_rng(0), []
    for text, explanation in zip(texts, served["explain"](texts), strict=True):
        top = [entry["word"] for entry in explanation["words"][:WORDS_DELETED]]
        random = rng.choice(sorted({*WORD.findall(text)}), len(top), replace=False)
        versions = [text, text, text]
        for place, words in enumerate((top, random), 1):
            for word in words:
                versions[place] = without(versions[place], word.casefold())
        whole, *cut = served["predict"]([version or "." for version in versions])
        drops.append([(whole - row)[whole.argmax()] for row in cut])
    return tuple(np.mean(drops, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("split", type=Path)
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--explained", type=int, default=50)
    args = parser.parse_args()
    lines = (args.split / "test.jsonl").read_bytes().splitlines()
    texts, rng = [json.loads(line)["text"] for line in lines], np.random.default_rng(0)

    def request(size: int) -> list[str]:
        chosen = [texts[row].split() for row in rng.choice(len(texts), size)]
        return [" ".join(words[: rng.integers(3, 2 * len(words))]) for words in chosen]

    spawn = multiprocessing.get_context("spawn")
    starts = {"jaxst": start_jaxst, "sentence-transformers": start_peer}
    workers = {side: ProcessPoolExecutor(1, spawn) for side in starts}
    singles, groups, start_up = ({side: [] for side in starts} for _ in range(3))
    for side, start in starts.items():
        began = time.perf_counter()
        workers[side].submit(start, args.run).result()
        start_up[side] = time.perf_counter() - began
    sizes = list(range(2, 17))
    for _ in range(args.turns):
        for times, requests in (
            (singles, [*map(request, [1] * 50)]),
            (groups, [*map(request, sizes)]),
        ):
            for side, worker in workers.items():
                times[side] += worker.submit(seconds_for, requests).result()

    grouped = args.turns * sum(sizes)
    rows = {
        "loading and warming up, s": start_up.get,
        "one text, median, ms": lambda side: 1e3 * np.median(singles[side]),
        "one text, 95th percentile, ms": lambda side: 1e3 * np.quantile(singles[side], 0.95),
        "one text, mean, ms": lambda side: 1e3 * np.mean(singles[side]),
        "requests of 2 to 16 texts, total, s": lambda side: sum(groups[side]),
        "the same, ms for each text": lambda side: 1e3 * sum(groups[side]) / grouped,
    }
    print("| | jaxst | sentence-transformers | ratio |\n| --- | --- | --- | --- |")
    for name, figure in rows.items():
        ours, theirs = map(figure, starts)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")
    top, random = workers["jaxst"].submit(probability_drops, texts[: args.explained]).result()
    print(
        f"\nDeleting {WORDS_DELETED} words costs {top:.3f} if top-ranked, {random:.3f} if random."
    )
    print(f"Compilations after the warm-up: {workers['jaxst'].submit(count_compilations).result()}")


if __name__ == "__main__":
    main()
